# promtool test rules beowright-rules-test.yml
rule_files: [beowright-rules.yml]
tests:
  - name: a monitor that stops answering, but not for a restart
    interval: 1m
    input_series:
      - { series: 'up{job="beowright", instance="head"}', values: 1 0 1 0x5 }
    alert_rule_test:
      - { eval_time: 4m, alertname: MonitorDown }
      - eval_time: 5m
        alertname: MonitorDown
        exp_alerts:
          - exp_labels: { job: beowright, instance: head, severity: critical }
            exp_annotations: { summary: "`serve` on head does not answer" }

  - name: a source and an exporter that keep failing
    interval: 1m
    input_series:
      - { series: 'beowright_source_up{instance="head", source="slurm"}', values: 0x11 }
      - { series: 'beowright_source_up{instance="head", source="alertmanager"}', values: 0x11 }
      - { series: 'beowright_source_up{instance="head", source="gpus"}', values: 1x11 }
      - { series: 'up{job="node", instance="n1"}', values: 0x11 }
    alert_rule_test:
      - { eval_time: 9m, alertname: MonitorSourceFailing }
      - eval_time: 10m
        alertname: MonitorSourceFailing
        exp_alerts:
          - exp_labels: { instance: head, source: slurm, severity: warning, sent_by: serve }
            exp_annotations: { summary: "The source slurm of `serve` on head is failing" }
          - exp_labels: { instance: head, source: alertmanager, severity: warning }
            exp_annotations: { summary: "The source alertmanager of `serve` on head is failing" }
      - eval_time: 10m
        alertname: NodeExporterDown
        exp_alerts:
          - exp_labels: { job: node, instance: n1, severity: warning }
            exp_annotations: { summary: The node exporter on n1 does not answer }

  - name: a disk that fills, and not one that is merely well used
    interval: 1m
    input_series:
      - { series: 'node_filesystem_avail_bytes{instance="n1", mountpoint="/a"}', values: 150-1x60 }
      - { series: 'node_filesystem_size_bytes{instance="n1", mountpoint="/a"}', values: 1000x60 }
      - { series: 'node_filesystem_avail_bytes{instance="n1", mountpoint="/b"}', values: 50x60 }
      - { series: 'node_filesystem_size_bytes{instance="n1", mountpoint="/b"}', values: 1000x60 }
    alert_rule_test:
      - eval_time: 45m
        alertname: DiskFillingUp
        exp_alerts:
          - exp_labels: { instance: n1, mountpoint: /a, severity: warning }
            exp_annotations: { summary: /a on n1 will be full within six hours }

  - name: a sick GPU beside a well one
    interval: 1m
    input_series:
      - { series: 'beowright_gpu_uncorrected_ecc_errors_total{node="n1", gpu="0"}', values: 0x6 }
      - { series: 'beowright_gpu_uncorrected_ecc_errors_total{node="n1", gpu="1"}', values: 2x6 }
      - { series: 'beowright_gpu_temperature_celsius{node="n1", gpu="0"}', values: 80x6 }
      - { series: 'beowright_gpu_temperature_celsius{node="n1", gpu="1"}', values: 93x6 }
    alert_rule_test:
      - eval_time: 6m
        alertname: GpuMemoryErrors
        exp_alerts:
          - exp_labels: { node: n1, gpu: "1", severity: critical, sent_by: serve }
            exp_annotations: { summary: GPU 1 of n1 has uncorrected memory errors }
      - eval_time: 6m
        alertname: GpuHot
        exp_alerts:
          - exp_labels: { node: n1, gpu: "1", severity: warning }
            exp_annotations: { summary: GPU 1 of n1 is at 93 °C }

  - name: memory errors as DCGM's default counters show them
    interval: 1m
    input_series:
      - { series: 'beowright_gpu_uncorrectable_remapped_rows_total{node="n1", gpu="0"}', values: 1x6 }
      - { series: 'beowright_gpu_uncorrectable_remapped_rows_total{node="n1", gpu="1"}', values: 1 1 1 2 2 2 2 }
      - { series: 'beowright_gpu_row_remap_failed{node="n1", gpu="2"}', values: 1x6 }
      - { series: 'beowright_gpu_last_xid{node="n1", gpu="0"}', values: 13x6 }
      - { series: 'beowright_gpu_last_xid{node="n1", gpu="3"}', values: 48x6 }
    alert_rule_test:
      - eval_time: 6m
        alertname: GpuMemoryErrors
        exp_alerts:
          - exp_labels: { node: n1, gpu: "1", severity: critical, sent_by: serve }
            exp_annotations: { summary: GPU 1 of n1 has uncorrected memory errors }
          - exp_labels: { node: n1, gpu: "2", severity: critical, sent_by: serve }
            exp_annotations: { summary: GPU 2 of n1 has uncorrected memory errors }
          - exp_labels: { node: n1, gpu: "3", severity: critical, sent_by: serve }
            exp_annotations: { summary: GPU 3 of n1 has uncorrected memory errors }

  - name: an alert of serve, unless it is silenced there
    interval: 1m
    input_series:
      - { series: 'beowright_alert_firing{kind="link-down", subject="a", silenced="false"}', values: 1 }
      - { series: 'beowright_alert_firing{kind="link-down", subject="b", silenced="true"}', values: 1 }
    alert_rule_test:
      - eval_time: 0m
        alertname: BeowrightAlert
        exp_alerts:
          - exp_labels: { kind: link-down, subject: a, silenced: "false", sent_by: serve }
            exp_annotations: { summary: "link-down: a" }
