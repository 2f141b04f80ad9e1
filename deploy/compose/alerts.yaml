groups:
  - name: muster
    rules:
      - alert: MusterCoordinatorDown
        expr: up{job="muster"} == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "A coordinator does not answer. Read its log, and run muster doctor." }
      - alert: MusterCannotReadNats
        expr: absent(muster_queue_depth) and on () max(up{job="muster"}) == 1
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Coordinators run, but cannot read the queues. Look at the quorum and disk of NATS." }
      - alert: MusterBacklogStays
        expr: sum by (pool) (muster_queue_depth) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The pool {{ $labels.pool }} has too few workers, or none." }
      - alert: MusterRunsFail
        expr: >-
          sum(rate(muster_run_duration_seconds_count{outcome="error"}[10m]))
          / sum(rate(muster_run_duration_seconds_count[10m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Over a tenth of runs end in an error." }
      - alert: MusterModelFails
        expr: >-
          sum by (gen_ai_request_model) (rate(gen_ai_client_operation_duration_seconds_count{error_type!=""}[5m]))
          / sum by (gen_ai_request_model) (rate(gen_ai_client_operation_duration_seconds_count[5m])) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Over a quarter of the calls to {{ $labels.gen_ai_request_model }} fail." }
      - alert: MusterPeopleAreAwaited
        expr: sum(muster_requests_open) > 0
        for: 4h
        labels: { severity: info }
        annotations: { summary: "The inbox has not been empty for four hours." }
