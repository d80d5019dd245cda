# Prometheus alert rules for knnd. They expect a scrape job named knnd.
groups:
  - name: knnd
    rules:
      - alert: KnndDown
        expr: up{job="knnd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. See journalctl -u knnd."

      - alert: KnndNotReady
        expr: knnd_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is running, but not serving."

      # The daemon exits soon after its last device fails, so one sample may be all there is.
      - alert: KnndDeviceFailed
        expr: min_over_time(knnd_device_healthy[10m]) == 0
        labels: {severity: critical}
        annotations:
          summary: "Device {{ $labels.device }} of {{ $labels.instance }} failed or hung."

      - alert: KnndRestarting
        expr: changes(knnd_start_time_seconds[30m]) >= 3
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} started {{ $value }} times in half an hour."

      - alert: KnndStorageFailing
        expr: sum without (kind, outcome) (increase(knnd_requests_total{outcome="storage"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its data folder. Is the disk full?"

      - alert: KnndFilesRefused
        expr: knnd_refused_files > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused {{ $value }} stored files. Its log names them."

      # Only what the daemon is to blame for: a client's mistakes should page nobody.
      - alert: KnndRequestsFailing
        expr: |
          sum without (kind, outcome) (rate(knnd_requests_total{outcome=~"device|no_memory"}[5m]))
            / sum without (kind, outcome) (rate(knnd_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of requests."

      - alert: KnndOverloaded
        expr: |
          sum without (kind, outcome) (rate(knnd_requests_total{outcome="busy"}[5m]))
            / sum without (kind, outcome) (rate(knnd_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is too busy for {{ $value | humanizePercentage }} of requests."

      # The wait for the device, since a request's whole time depends on what it asks.
      - alert: KnndQueueSlow
        expr: histogram_quantile(0.99, rate(knnd_batch_wait_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Queries wait over a second for the device of {{ $labels.instance }}."

      - alert: KnndConnectionsNearLimit
        expr: knnd_connections / knnd_connections_limit > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of max-connections."

      - alert: KnndDeviceMemoryNearLimit
        expr: knnd_device_bytes / knnd_device_limit_bytes > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of device-memory."

      - alert: KnndHostMemoryNearLimit
        expr: knnd_host_bytes / knnd_host_limit_bytes > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of host-memory."

      - alert: KnndClientsDenied
        expr: sum without (reason) (rate(knnd_connections_dismissed_total{reason="denied"}[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing tokens or certificates."

      - alert: KnndReloadFailed
        expr: knnd_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new settings, and would not start with them."

      - alert: KnndCertificateExpiring
        expr: knnd_tls_certificate_expiry_timestamp_seconds - time() < 14 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has under 14 days left."
