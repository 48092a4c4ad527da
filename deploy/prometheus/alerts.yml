# Alerts for what a device cannot heal by itself. They expect the scrape job to be named "edgeguard".
groups:
  - name: edgeguard
    rules:
      - alert: EdgeguardUnreachable
        expr: up{job="edgeguard"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so it may not be inspecting."

      - alert: EdgeguardStuck
        expr: edgeguard_update_age_seconds > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The supervisor on {{ $labels.device }} has stopped updating its status."

      - alert: EdgeguardNotInspecting
        expr: edgeguard_state{state="not_inspecting"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} is not inspecting."

      - alert: EdgeguardCameraDown
        expr: edgeguard_camera_up == 0 and on (device) edgeguard_state{state="degraded"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Camera {{ $labels.camera }} on {{ $labels.device }} is not being inspected."

      - alert: EdgeguardStillStarting
        expr: edgeguard_state{state="starting"} == 1
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} has been starting for 20 minutes."

      - alert: EdgeguardMissingFrames
        expr: |
          sum by (device) (rate(edgeguard_frames_missed_total{reason!="skipped"}[5m]))
            > 0.01 * sum by (device) (rate(edgeguard_frames_inspected_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} misses more than one frame for every hundred it inspects."

      - alert: EdgeguardLighterModel
        expr: edgeguard_model_rung > 0 or on (device) max by (device) (edgeguard_camera_model_rung) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} has been on a lighter model for 15 minutes."

      - alert: EdgeguardSlow
        expr: |
          histogram_quantile(0.95, sum by (device, le) (rate(edgeguard_latency_seconds_bucket[5m])))
            > on (device) edgeguard_latency_limit_seconds
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "P95 latency on {{ $labels.device }} stays above its limit."

      - alert: EdgeguardRestartingOften
        expr: sum by (device) (increase(edgeguard_events_total{kind="worker_restarted"}[1h])) > 3.5
        labels: {severity: warning}
        annotations:
          summary: "The worker on {{ $labels.device }} was restarted more than three times in an hour."

      - alert: EdgeguardAlarm
        expr: |
          sum by (device) (edgeguard_standing_alarms{severity="critical"}) > 0
            or sum by (device) (increase(edgeguard_events_total{kind="alarm", severity="critical"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} raised an alarm. Its events say why."

      - alert: EdgeguardAnomaly
        expr: edgeguard_open_anomalies > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "An anomaly on {{ $labels.device }} has not cleared in 30 minutes."

      # The wait is longer than the rate's window, so that one changeover does not raise it.
      - alert: EdgeguardPartsNotInspected
        expr: |
          sum by (device) (rate(edgeguard_parts_total{verdict="not_inspected"}[5m]))
            > 0.01 * sum by (device) (rate(edgeguard_parts_total[5m]))
        for: 6m
        labels: {severity: warning}
        annotations:
          summary: "More than 1% of the parts on {{ $labels.device }} are not inspected."

      # Set the share to what your process allows. A few parts say little, so it needs 50.
      - alert: EdgeguardManyPartsFail
        expr: |
          sum by (device, product) (increase(edgeguard_parts_total{verdict="fail"}[15m]))
            > 0.1 * (sum by (device, product) (increase(edgeguard_parts_total[15m])) >= 50)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "More than 10% of the parts on {{ $labels.device }} fail."

      - alert: EdgeguardPictureFault
        expr: edgeguard_picture_fault == 1 unless on (device) edgeguard_state{state="idle"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The picture from camera {{ $labels.camera }} on {{ $labels.device }} is unlike its reference."

      - alert: EdgeguardDiskLow
        expr: edgeguard_disk_free_bytes < 1e9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} has less than 1 GB of disk left."
