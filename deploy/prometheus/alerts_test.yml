# promtool test rules alerts_test.yml
# In each test device "a" must raise the alert, and "b" must not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: one missed scrape is not an outage
    interval: 1m
    input_series:
      - {series: 'up{job="edgeguard", instance="a:9464"}', values: 1 1 0x10}
      - {series: 'up{job="edgeguard", instance="b:9464"}', values: 1 1 0 1x10}
      - {series: 'up{job="other", instance="c:9100"}', values: 0x12}
    alert_rule_test:
      - alertname: EdgeguardUnreachable
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: edgeguard, instance: "a:9464", severity: critical}
            exp_annotations: {summary: "a:9464 does not answer, so it may not be inspecting."}

  - name: a supervisor that is scraped but no longer runs its loop
    interval: 1m
    input_series:
      - {series: 'edgeguard_update_age_seconds{device="a"}', values: 1+60x10}
      - {series: 'edgeguard_update_age_seconds{device="b"}', values: 1x10}
    alert_rule_test:
      - alertname: EdgeguardStuck
        eval_time: 3m
        exp_alerts:
          - exp_labels: {device: a, severity: critical}
            exp_annotations: {summary: "The supervisor on a has stopped updating its status."}

  - name: a line that was declared stopped is not blind
    interval: 1m
    input_series:
      - {series: 'edgeguard_state{device="a", state="not_inspecting"}', values: 0 1x10}
      - {series: 'edgeguard_state{device="b", state="not_inspecting"}', values: 0x10}
      - {series: 'edgeguard_state{device="b", state="idle"}', values: 1x10}
    alert_rule_test:
      - alertname: EdgeguardNotInspecting
        eval_time: 3m
        exp_alerts:
          - exp_labels: {device: a, state: not_inspecting, severity: critical}
            exp_annotations: {summary: "a is not inspecting."}

  - name: one camera of two; a line with none has its own alert
    interval: 1m
    input_series:
      - {series: 'edgeguard_camera_up{device="a", camera="top"}', values: 0x10}
      - {series: 'edgeguard_camera_up{device="a", camera="side"}', values: 1x10}
      - {series: 'edgeguard_state{device="a", state="degraded"}', values: 1x10}
      - {series: 'edgeguard_camera_up{device="b", camera="top"}', values: 0x10}
      - {series: 'edgeguard_state{device="b", state="degraded"}', values: 0x10}
    alert_rule_test:
      - alertname: EdgeguardCameraDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {device: a, camera: top, severity: critical}
            exp_annotations: {summary: "Camera top on a is not being inspected."}

  - name: a TensorRT build may take ten minutes
    interval: 1m
    input_series:
      - {series: 'edgeguard_state{device="a", state="starting"}', values: 1x30}
      - {series: 'edgeguard_state{device="b", state="starting"}', values: 0x10 1x20}
    alert_rule_test:
      - alertname: EdgeguardStillStarting
        eval_time: 22m
        exp_alerts:
          - exp_labels: {device: a, state: starting, severity: critical}
            exp_annotations: {summary: "a has been starting for 20 minutes."}

  - name: frames skipped by design do not count
    interval: 1m
    input_series:
      - {series: 'edgeguard_frames_missed_total{device="a", reason="overload"}', values: 0+60x20}
      - {series: 'edgeguard_frames_inspected_total{device="a"}', values: 0+1800x20}
      - {series: 'edgeguard_frames_missed_total{device="b", reason="overload"}', values: 0+6x20}
      - {series: 'edgeguard_frames_missed_total{device="b", reason="skipped"}', values: 0+900x20}
      - {series: 'edgeguard_frames_inspected_total{device="b"}', values: 0+900x20}
    alert_rule_test:
      - alertname: EdgeguardMissingFrames
        eval_time: 10m
        exp_alerts:
          - exp_labels: {device: a, severity: warning}
            exp_annotations: {summary: "a misses more than one frame for every hundred it inspects."}

  - name: a line that recovers by itself needs nobody
    interval: 1m
    input_series:
      - {series: 'edgeguard_model_rung{device="a"}', values: 0 1x30}
      - {series: 'edgeguard_model_rung{device="b"}', values: 1x10 0x20}
    alert_rule_test:
      - alertname: EdgeguardLighterModel
        eval_time: 17m
        exp_alerts:
          - exp_labels: {device: a, severity: warning}
            exp_annotations: {summary: "a has been on a lighter model for 15 minutes."}

  - name: P95 is held against the device's own limit
    interval: 1m
    input_series:
      - {series: 'edgeguard_latency_seconds_bucket{device="a", le="0.06"}', values: 0+50x20}
      - {series: 'edgeguard_latency_seconds_bucket{device="a", le="0.1"}', values: 0+100x20}
      - {series: 'edgeguard_latency_seconds_bucket{device="a", le="+Inf"}', values: 0+100x20}
      - {series: 'edgeguard_latency_seconds_bucket{device="b", le="0.06"}', values: 0+97x20}
      - {series: 'edgeguard_latency_seconds_bucket{device="b", le="0.1"}', values: 0+100x20}
      - {series: 'edgeguard_latency_seconds_bucket{device="b", le="+Inf"}', values: 0+100x20}
      - {series: 'edgeguard_latency_limit_seconds{device="a"}', values: 0.06x20}
      - {series: 'edgeguard_latency_limit_seconds{device="b"}', values: 0.06x20}
    alert_rule_test:
      - alertname: EdgeguardSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {device: a, severity: warning}
            exp_annotations: {summary: "P95 latency on a stays above its limit."}

  - name: four restarts in an hour, but not three
    interval: 1m
    input_series:
      - {series: 'edgeguard_events_total{device="a", kind="worker_restarted"}', values: 0x60 1 2 3 4x10}
      - {series: 'edgeguard_events_total{device="b", kind="worker_restarted"}', values: 0x60 1 2 3x10}
    alert_rule_test:
      - alertname: EdgeguardRestartingOften
        eval_time: 66m
        exp_alerts:
          - exp_labels: {device: a, severity: warning}
            exp_annotations: {summary: "The worker on a was restarted more than three times in an hour."}

  - name: a new alarm, but not an old one
    interval: 1m
    input_series:
      - {series: 'edgeguard_events_total{device="a", kind="alarm", severity="critical"}', values: 0x20 1x10}
      - {series: 'edgeguard_events_total{device="b", kind="alarm", severity="critical"}', values: 0 1x30}
    alert_rule_test:
      - alertname: EdgeguardAlarm
        eval_time: 23m
        exp_alerts:
          - exp_labels: {device: a, severity: critical}
            exp_annotations: {summary: "a raised an alarm. Its events say why."}

  - name: an anomaly that stays open
    interval: 1m
    input_series:
      - {series: 'edgeguard_open_anomalies{device="a"}', values: 1x40}
      - {series: 'edgeguard_open_anomalies{device="b"}', values: 1x20 0x20}
    alert_rule_test:
      - alertname: EdgeguardAnomaly
        eval_time: 32m
        exp_alerts:
          - exp_labels: {device: a, severity: warning}
            exp_annotations: {summary: "An anomaly on a has not cleared in 30 minutes."}

  - name: the disk is nearly full
    interval: 1m
    input_series:
      - {series: 'edgeguard_disk_free_bytes{device="a"}', values: 500000000x20}
      - {series: 'edgeguard_disk_free_bytes{device="b"}', values: 5000000000x20}
    alert_rule_test:
      - alertname: EdgeguardDiskLow
        eval_time: 12m
        exp_alerts:
          - exp_labels: {device: a, severity: warning}
            exp_annotations: {summary: "a has less than 1 GB of disk left."}

  - name: an alarm that still stands, but not one that has ended
    interval: 1m
    input_series:
      - {series: 'edgeguard_standing_alarms{device="a", severity="critical"}', values: 1x60}
      - {series: 'edgeguard_standing_alarms{device="b", severity="critical"}', values: 1x30 0x30}
    alert_rule_test:
      - alertname: EdgeguardAlarm
        eval_time: 50m
        exp_alerts:
          - exp_labels: {device: a, severity: critical}
            exp_annotations: {summary: "a raised an alarm. Its events say why."}

  - name: a lighter model on a camera of the second pipeline
    interval: 1m
    input_series:
      - {series: 'edgeguard_model_rung{device="a"}', values: 0x20}
      - {series: 'edgeguard_camera_model_rung{device="a", camera="side", model="light"}', values: 1x20}
      - {series: 'edgeguard_camera_model_rung{device="b", camera="side", model="heavy"}', values: 0x20}
    alert_rule_test:
      - alertname: EdgeguardLighterModel
        eval_time: 17m
        exp_alerts:
          - exp_labels: {device: a, severity: warning}
            exp_annotations: {summary: "a has been on a lighter model for 15 minutes."}

  - name: parts go uninspected all the time, and not only in one changeover
    interval: 1m
    input_series:
      - {series: 'edgeguard_parts_total{device="a", verdict="pass"}', values: 0+300x20}
      - {series: 'edgeguard_parts_total{device="a", verdict="not_inspected"}', values: 0+6x20}
      - {series: 'edgeguard_parts_total{device="b", verdict="pass"}', values: 0+300x20}
      - {series: 'edgeguard_parts_total{device="b", verdict="not_inspected"}', values: 0x8 50x12}
    alert_rule_test:
      - alertname: EdgeguardPartsNotInspected
        eval_time: 13m
        exp_alerts:
          - exp_labels: {device: a, severity: warning}
            exp_annotations: {summary: "More than 1% of the parts on a are not inspected."}

  - name: many parts fail, out of enough to tell
    interval: 1m
    input_series:
      - {series: 'edgeguard_parts_total{device="a", product="p", verdict="pass"}', values: 0+80x30}
      - {series: 'edgeguard_parts_total{device="a", product="p", verdict="fail"}', values: 0+20x30}
      - {series: 'edgeguard_parts_total{device="b", product="p", verdict="pass"}', values: 0+1x30}
      - {series: 'edgeguard_parts_total{device="b", product="p", verdict="fail"}', values: 0+1x30}
      - {series: 'edgeguard_parts_total{device="b", product="q", verdict="pass"}', values: 0+95x30}
      - {series: 'edgeguard_parts_total{device="b", product="q", verdict="fail"}', values: 0+5x30}
    alert_rule_test:
      - alertname: EdgeguardManyPartsFail
        eval_time: 25m
        exp_alerts:
          - exp_labels: {device: a, product: p, severity: warning}
            exp_annotations: {summary: "More than 10% of the parts on a fail."}

  - name: a bad picture, but not while someone cleans the lens in maintenance
    interval: 1m
    input_series:
      - {series: 'edgeguard_picture_fault{device="a", camera="top"}', values: 1x10}
      - {series: 'edgeguard_picture_fault{device="b", camera="top"}', values: 1x10}
      - {series: 'edgeguard_state{device="b", state="idle"}', values: 1x10}
    alert_rule_test:
      - alertname: EdgeguardPictureFault
        eval_time: 7m
        exp_alerts:
          - exp_labels: {device: a, camera: top, severity: warning}
            exp_annotations: {summary: "The picture from camera top on a is unlike its reference."}
