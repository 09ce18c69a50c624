# Alert rules for the metrics of `beowright serve` and of the node exporter.
groups:
  # What `serve` cannot tell itself.
  - name: beowright-watchdog
    rules:
      - alert: MonitorDown
        expr: up{job="beowright"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "`serve` on {{ $labels.instance }} does not answer"
      - alert: MonitorSourceFailing
        expr: beowright_source_up == 0
        for: 10m
        labels:
          severity: warning
          # `serve` tells of the others itself.
          sent_by: '{{ if ne $labels.source "alertmanager" }}serve{{ end }}'
        annotations:
          summary: "The source {{ $labels.source }} of `serve` on {{ $labels.instance }} is failing"
      - alert: NodeExporterDown
        expr: up{job="node"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The node exporter on {{ $labels.instance }} does not answer"
      - alert: DiskFillingUp
        expr: |
          predict_linear(node_filesystem_avail_bytes{fstype!~"tmpfs|ramfs|nfs.*"}[1h], 6 * 3600) < 0
          and node_filesystem_avail_bytes / node_filesystem_size_bytes < 0.2
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.mountpoint }} on {{ $labels.instance }} will be full within six hours"
      - alert: GpuHot
        expr: beowright_gpu_temperature_celsius >= 90
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} is at {{ $value }} °C"

  # The alerts of `serve`, with its thresholds and silences. Where `serve` sends to Alertmanager itself, drop those
  # with the label `sent_by`.
  - name: beowright-alerts
    rules:
      - alert: BeowrightAlert
        expr: beowright_alert_firing{silenced="false"} == 1
        labels: { sent_by: serve }
        annotations:
          summary: "{{ $labels.kind }}: {{ $labels.subject }}"
      - alert: GpuMemoryErrors
        # With its default counters, DCGM's exporter has all but the first.
        expr: |
          beowright_gpu_uncorrected_ecc_errors_total > 0
          or beowright_gpu_row_remap_failed > 0
          or increase(beowright_gpu_uncorrectable_remapped_rows_total[1h]) > 0
          or beowright_gpu_last_xid == 48
          or beowright_gpu_last_xid == 95
        labels: { severity: critical, sent_by: serve }
        annotations:
          summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} has uncorrected memory errors"
