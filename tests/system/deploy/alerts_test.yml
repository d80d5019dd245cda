# For `promtool test rules`. Each instance has one fault, except "well", which comes close to all.
rule_files: [../../../deploy/alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="knnd", instance="well"}', values: 1x28 0 0}
      - {series: 'up{job="other", instance="well"}', values: 0x30}
      - {series: 'knnd_ready{instance="well"}', values: 1x22 0x7}
      - {series: 'knnd_device_healthy{instance="well", device="0"}', values: 1x10 0 1x18}
      - {series: 'knnd_start_time_seconds{instance="well"}', values: 1x10 2x10 3x8}
      - {series: 'knnd_refused_files{instance="well"}', values: 0x30}
      - {series: 'knnd_requests_total{instance="well", kind="query", outcome="ok"}', values: 0+600x30}
      - {series: 'knnd_requests_total{instance="well", kind="query", outcome="invalid"}', values: 0+400x30}
      - {series: 'knnd_requests_total{instance="well", kind="query", outcome="busy"}', values: 0+45x30}
      - {series: 'knnd_requests_total{instance="well", kind="commit", outcome="no_memory"}', values: 0+9x30}
      - {series: 'knnd_requests_total{instance="well", kind="commit", outcome="storage"}', values: 0x5 1x24}
      - {series: 'knnd_batch_wait_seconds_bucket{instance="well", le="1"}', values: 0+995x30}
      - {series: 'knnd_batch_wait_seconds_bucket{instance="well", le="10"}', values: 0+1000x30}
      - {series: 'knnd_batch_wait_seconds_bucket{instance="well", le="+Inf"}', values: 0+1000x30}
      - {series: 'knnd_connections{instance="well"}', values: 90x30}
      - {series: 'knnd_connections_limit{instance="well"}', values: 100x30}
      - {series: 'knnd_device_bytes{instance="well"}', values: 90x20 99x9}
      - {series: 'knnd_device_limit_bytes{instance="well"}', values: 100x30}
      - {series: 'knnd_host_bytes{instance="well"}', values: 90x20 99x9}
      - {series: 'knnd_host_limit_bytes{instance="well"}', values: 100x30}
      - {series: 'knnd_connections_dismissed_total{instance="well", reason="denied"}', values: 0+5x30}
      - {series: 'knnd_connections_dismissed_total{instance="well", reason="deadline"}', values: 0+60x30}
      - {series: 'knnd_last_reload_successful{instance="well"}', values: 1x27 0x2}
      - {series: 'knnd_tls_certificate_expiry_timestamp_seconds{instance="well"}', values: 1296000x30}

      - {series: 'up{job="knnd", instance="down"}', values: 1x27 0x2}
      - {series: 'knnd_ready{instance="stuck"}', values: 1x19 0x10}
      - {series: 'knnd_device_healthy{instance="hung", device="0"}', values: 1x24 0 stale _ 1x2}
      - {series: 'knnd_start_time_seconds{instance="looping"}', values: 1x10 2x5 3x5 4x7}
      - {series: 'knnd_requests_total{instance="full", kind="commit", outcome="storage"}', values: 0x25 1x4}
      - {series: 'knnd_refused_files{instance="damaged"}', values: 1x30}
      - {series: 'knnd_requests_total{instance="failing", kind="query", outcome="ok"}', values: 0+980x30}
      - {series: 'knnd_requests_total{instance="failing", kind="query", outcome="device"}', values: 0+20x30}
      - {series: 'knnd_requests_total{instance="busy", kind="query", outcome="ok"}', values: 0+940x30}
      - {series: 'knnd_requests_total{instance="busy", kind="query", outcome="busy"}', values: 0+60x30}
      - {series: 'knnd_batch_wait_seconds_bucket{instance="slow", le="1"}', values: 0+980x30}
      - {series: 'knnd_batch_wait_seconds_bucket{instance="slow", le="10"}', values: 0+1000x30}
      - {series: 'knnd_batch_wait_seconds_bucket{instance="slow", le="+Inf"}', values: 0+1000x30}
      - {series: 'knnd_connections{instance="crowded"}', values: 91x30}
      - {series: 'knnd_connections_limit{instance="crowded"}', values: 100x30}
      - {series: 'knnd_device_bytes{instance="device"}', values: 91x30}
      - {series: 'knnd_device_limit_bytes{instance="device"}', values: 100x30}
      - {series: 'knnd_host_bytes{instance="host"}', values: 91x30}
      - {series: 'knnd_host_limit_bytes{instance="host"}', values: 100x30}
      - {series: 'knnd_connections_dismissed_total{instance="probed", reason="denied"}', values: 0+7x30}
      - {series: 'knnd_last_reload_successful{instance="misspelt"}', values: 1x24 0x5}
      - {series: 'knnd_tls_certificate_expiry_timestamp_seconds{instance="expiring"}', values: 1209600x30}

    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{instance="down", alertname="KnndDown"}'}
          - {value: 1, labels: '{instance="stuck", alertname="KnndNotReady"}'}
          - {value: 1, labels: '{instance="hung", alertname="KnndDeviceFailed"}'}
          - {value: 1, labels: '{instance="looping", alertname="KnndRestarting"}'}
          - {value: 1, labels: '{instance="full", alertname="KnndStorageFailing"}'}
          - {value: 1, labels: '{instance="damaged", alertname="KnndFilesRefused"}'}
          - {value: 1, labels: '{instance="failing", alertname="KnndRequestsFailing"}'}
          - {value: 1, labels: '{instance="busy", alertname="KnndOverloaded"}'}
          - {value: 1, labels: '{instance="slow", alertname="KnndQueueSlow"}'}
          - {value: 1, labels: '{instance="crowded", alertname="KnndConnectionsNearLimit"}'}
          - {value: 1, labels: '{instance="device", alertname="KnndDeviceMemoryNearLimit"}'}
          - {value: 1, labels: '{instance="host", alertname="KnndHostMemoryNearLimit"}'}
          - {value: 1, labels: '{instance="probed", alertname="KnndClientsDenied"}'}
          - {value: 1, labels: '{instance="misspelt", alertname="KnndReloadFailed"}'}
          - {value: 1, labels: '{instance="expiring", alertname="KnndCertificateExpiring"}'}

    alert_rule_test:
      - alertname: KnndOverloaded
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: busy, severity: warning}
            exp_annotations: {summary: busy is too busy for 6% of requests.}
