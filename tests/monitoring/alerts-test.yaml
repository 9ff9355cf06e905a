# promtool test rules tests/monitoring/alerts-test.yaml
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - name: a fail-over is quiet, and a standby alone is not
    interval: 1m
    input_series:
      - {series: 'jobtide_leader{job="jobtide", instance="a"}', values: 1x4 stale}
      - {series: 'jobtide_leader{job="jobtide", instance="b"}', values: 0x5 1x9 0x9}
    alert_rule_test:
      - {alertname: JobtideNoLeader, eval_time: 8m}
      - alertname: JobtideNoLeader
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: jobtide}
            exp_annotations: &no-leader {summary: "No jobtide process is leading, so no Job is being created."}
  - name: nothing has ever been scraped
    interval: 1m
    alert_rule_test:
      - alertname: JobtideNoLeader
        eval_time: 3m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: *no-leader}]

  - name: the process
    interval: 1m
    input_series:
      - {series: 'jobtide_ready{instance="a"}', values: 0x2 1x9 0x9}
      - {series: 'jobtide_stream_up{stream="events", topic="in"}', values: 0x2 1x9 0x9}
      - {series: 'jobtide_command_errors_total{command="DeleteJob", reason="Changed"}', values: 0+1x40}
      - {series: 'jobtide_command_errors_total{command="CreateJob", reason="Forbidden"}', values: 0 1x19 2+1x20}
      - {series: 'jobtide_create_latency_seconds_bucket{le="5"}', values: 0+9x20 180x30}
      - {series: 'jobtide_create_latency_seconds_bucket{le="10"}', values: 0+10x50}
      - {series: 'jobtide_create_latency_seconds_bucket{le="+Inf"}', values: 0+10x50}
    alert_rule_test:
      - {alertname: JobtideNotReady, eval_time: 6m}
      - {alertname: JobtideStreamDown, eval_time: 6m}
      - {alertname: JobtideApiErrors, eval_time: 15m}
      - {alertname: JobtideSlowCreates, eval_time: 20m}
      - alertname: JobtideNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "jobtide at a can't watch the cluster; /readyz says why."}
      - alertname: JobtideStreamDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, stream: events, topic: in}
            exp_annotations: {summary: The events stream in is failing.}
      - alertname: JobtideApiErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, command: CreateJob, reason: Forbidden}
            exp_annotations: {summary: CreateJob keeps failing with Forbidden.}
      - alertname: JobtideSlowCreates
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Most Jobs take more than 5 s to create.}

  - name: only the ScaledJob that is in trouble
    interval: 1m
    input_series:
      - {series: 'jobtide_scaledjob_ready{namespace="m", scaledjob="bad"}', values: 0x70}
      - {series: 'jobtide_jobs_unclaimed{namespace="m", scaledjob="bad"}', values: 0x70}
      - {series: 'jobtide_messages_waiting{namespace="m", scaledjob="bad"}', values: 3x70}
      - {series: 'jobtide_jobs{namespace="m", scaledjob="bad", state="running"}', values: 0x70}
      - series: 'jobtide_scaledjob_activity{namespace="m", scaledjob="bad", reason="BackingOff"}'
        values: 1x3 stale 1x3 stale 1x60
      - {series: 'jobtide_scaledjob_ready{namespace="m", scaledjob="shadowed", group="keda.sh"}', values: 0x70}
      - {series: 'jobtide_messages_waiting{namespace="m", scaledjob="shadowed", group="keda.sh"}', values: 3x70}
      - {series: 'jobtide_messages_waiting{namespace="m", scaledjob="paused"}', values: 3x70}
      - {series: 'jobtide_jobs{namespace="m", scaledjob="paused", state="running"}', values: 0x70}
      - {series: 'jobtide_scaledjob_activity{namespace="m", scaledjob="paused", reason="Paused"}', values: 1x70}
      - {series: 'jobtide_messages_waiting{namespace="m", scaledjob="busy"}', values: 3x70}
      - {series: 'jobtide_jobs{namespace="m", scaledjob="busy", state="running"}', values: 9x70}
      - {series: 'jobtide_scaledjob_activity{namespace="m", scaledjob="busy", reason="AtMaximum"}', values: 1x70}
    alert_rule_test:
      - {alertname: JobtideScaledJobNotReady, eval_time: 4m}
      - {alertname: JobtideBacklogUnserved, eval_time: 14m}
      - {alertname: JobtideJobsFailing, eval_time: 14m}
      - {alertname: JobtideAtMaximum, eval_time: 59m}
      - alertname: JobtideScaledJobNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: m, scaledjob: bad}
            exp_annotations: {summary: "Not Ready. Run: jobtide explain m/bad"}
      - alertname: JobtideBacklogUnserved
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: m, scaledjob: bad}
            exp_annotations: {summary: "Messages wait and no Job runs. Run: jobtide explain m/bad"}
      - alertname: JobtideJobsFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: m, scaledjob: bad}
            exp_annotations: {summary: "The Jobs of m/bad keep failing, or ending without work."}
      - alertname: JobtideAtMaximum
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: info, namespace: m, scaledjob: busy}
            exp_annotations: {summary: maxReplicaCount has held m/busy back for an hour.}

  - name: a bad release stops dispatch
    interval: 1m
    input_series:
      - {series: 'jobtide_dispatch_stopped{namespace="m", scaledjob="bad"}', values: 0x4 1x10 0x20}
      - {series: 'jobtide_dispatch_messages_total{namespace="m", scaledjob="bad", outcome="dead_lettered"}', values: 0x4 6x30}
    alert_rule_test:
      - {alertname: JobtideDispatchStopped, eval_time: 6m}
      - {alertname: JobtideDeadLetters, eval_time: 30m}
      - alertname: JobtideDispatchStopped
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: m, scaledjob: bad}
            exp_annotations: {summary: "Every message fails. Run: jobtide explain m/bad"}
      - alertname: JobtideDeadLetters
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: m, scaledjob: bad}
            exp_annotations: {summary: Messages of m/bad have gone to the dead letters.}

  - name: drains end for 40 minutes, and then no more
    interval: 1m
    input_series:
      - {series: 'jobtide_policy_ready{policy="p"}', values: 1x39 0x90}
      - {series: 'jobtide_nodes{policy="p", state="evicting"}', values: 1x130}
      - {series: 'jobtide_nodes{policy="p", state="released"}', values: 1x38 0 1x90}
      - {series: 'jobtide_drains_total{outcome="released"}', values: 0+1x40 40x90}
      - {series: 'jobtide_drains_total{outcome="reopened"}', values: 0+1x10 10x99 11 12 13x20}
    alert_rule_test:
      - {alertname: JobtidePolicyNotReady, eval_time: 45m}
      - {alertname: JobtideDrainStuck, eval_time: 45m}
      - {alertname: JobtideDrainsCalledOff, eval_time: 45m}
      - {alertname: JobtideNodesUncollected, eval_time: 70m}
      - alertname: JobtidePolicyNotReady
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, policy: p}
            exp_annotations: {summary: "The ScaleDownPolicy p isn't Ready. Run: jobtide status"}
      - alertname: JobtideDrainStuck
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, policy: p}
            exp_annotations: {summary: A drain under p has gone on for over 30 minutes.}
      - alertname: JobtideDrainsCalledOff
        eval_time: 120m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Three or more drains were called off within an hour, and none was completed."}
      - alertname: JobtideNodesUncollected
        eval_time: 105m
        exp_alerts:
          - exp_labels: {severity: warning, policy: p}
            exp_annotations: {summary: "Drained nodes of p are still in the cluster, and still cost money."}
