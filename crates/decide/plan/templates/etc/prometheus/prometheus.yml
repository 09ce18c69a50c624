global:
  scrape_interval: {{ seconds }}s
  evaluation_interval: {{ seconds }}s
  external_labels: { cluster: '{{ cluster.name }}' }

rule_files:
  - beowright-rules.yml
  - rules/*.yml
{%- if let Some(url) = cluster.alerts.alertmanager %}

alerting:
  # `serve` sends these itself, with the jobs that they hurt.
  alert_relabel_configs:
    - { source_labels: [sent_by], regex: serve, action: drop }
  alertmanagers:
    - scheme: {{ url.scheme }}
      path_prefix: '{{ url.path }}/'
      static_configs:
        - targets: ['{{ url.host }}']
{%- endif %}

scrape_configs:
  - job_name: beowright
{%- if cluster.monitor.tls.is_some() %}
    scheme: https
    # It is this machine, under a name that its certificate need not have.
    tls_config: { insecure_skip_verify: true }
{%- endif %}
{%- if cluster.monitor.token_file.is_some() %}
    bearer_token_file: {{ CREDENTIAL }}
{%- else if cluster.monitor.password_file.is_some() %}
    basic_auth: { username: prometheus, password_file: {{ CREDENTIAL }} }
{%- endif %}
{#- Prometheus asks nobody for a password, and keeps its data after Slurm has made jobs private. So it gets a guest's
    view and no names. Other machines, whose users may have no account here, learn of no single job. #}
    params: { view: [guest] }
    metric_relabel_configs:
{%- if !is_local %}
      - { action: drop, source_labels: [job_id], regex: '.+' }
{%- endif %}
      - { action: labeldrop, regex: 'user|job_name' }
    static_configs:
      - { targets: ['{{ serve }}'], labels: { instance: '{{ name }}' } }
  - job_name: prometheus
    static_configs:
      - { targets: ['{{ prometheus }}'], labels: { instance: '{{ name }}' } }
  - job_name: node
    static_configs:
{%- for node in cluster.nodes %}
      - { targets: ['{{ node.address }}:{{ EXPORTER_PORT }}'], labels: { instance: '{{ node.name }}' } }
{%- endfor %}
  - job_name: site
    file_sd_configs:
      - files: ['targets/*.yml']
