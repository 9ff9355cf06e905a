# A Prometheus rule file. What to do about each alert is in docs/observing.md, under its name.
# Scrape with honor_labels, or a ScaledJob's namespace gives way to the pod's.
groups:
  - name: jobtide
    rules:
      - alert: JobtideNoLeader
        expr: |
          max by (job, namespace, service) (max_over_time(jobtide_leader[1h]))
            unless max by (job, namespace, service) (jobtide_leader == 1)
          or absent_over_time(jobtide_leader[1h])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No jobtide process is leading, so no Job is being created.
      - alert: JobtideNotReady
        expr: jobtide_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "jobtide at {{ $labels.instance }} can't watch the cluster; /readyz says why."
      - alert: JobtideApiErrors
        expr: |
          sum by (command, reason) (
            rate(jobtide_command_errors_total{reason!~"Changed|Gone|Paused|NameTaken|Leaving|DisruptionBudget"}[5m])
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.command }} keeps failing with {{ $labels.reason }}."
      - alert: JobtideSlowCreates
        expr: histogram_quantile(0.5, sum by (job, le) (rate(jobtide_create_latency_seconds_bucket[5m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most Jobs take more than 5 s to create.
      - alert: JobtideStreamDown
        expr: jobtide_stream_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.stream }} stream {{ $labels.topic }} is failing."

  - name: jobtide-scaledjobs
    rules:
      - alert: JobtideScaledJobNotReady
        # The second series leaves out the objects that are only shadowed.
        expr: max by (namespace, scaledjob) (jobtide_scaledjob_ready and jobtide_jobs_unclaimed) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Not Ready. Run: jobtide explain {{ $labels.namespace }}/{{ $labels.scaledjob }}"
      - alert: JobtideBacklogUnserved
        expr: |
          max by (namespace, scaledjob) (jobtide_messages_waiting) > 0
          and on (namespace, scaledjob) jobtide_jobs{state="running"} == 0
          unless on (namespace, scaledjob) jobtide_scaledjob_activity{reason=~"Paused|BelowActivation"}
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Messages wait and no Job runs. Run: jobtide explain {{ $labels.namespace }}/{{ $labels.scaledjob }}"
      - alert: JobtideJobsFailing
        expr: max by (namespace, scaledjob) (max_over_time(jobtide_scaledjob_activity{reason="BackingOff"}[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The Jobs of {{ $labels.namespace }}/{{ $labels.scaledjob }} keep failing, or ending without work."
      - alert: JobtideDispatchStopped
        expr: max by (namespace, scaledjob) (jobtide_dispatch_stopped) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Every message fails. Run: jobtide explain {{ $labels.namespace }}/{{ $labels.scaledjob }}"
      - alert: JobtideDeadLetters
        expr: sum by (namespace, scaledjob) (increase(jobtide_dispatch_messages_total{outcome="dead_lettered"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages of {{ $labels.namespace }}/{{ $labels.scaledjob }} have gone to the dead letters."
      - alert: JobtideAtMaximum
        expr: max by (namespace, scaledjob) (max_over_time(jobtide_scaledjob_activity{reason="AtMaximum"}[5m]))
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "maxReplicaCount has held {{ $labels.namespace }}/{{ $labels.scaledjob }} back for an hour."

  - name: jobtide-scale-down
    rules:
      - alert: JobtidePolicyNotReady
        expr: max by (policy) (jobtide_policy_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The ScaleDownPolicy {{ $labels.policy }} isn't Ready. Run: jobtide status"
      - alert: JobtideDrainsCalledOff
        expr: |
          sum(increase(jobtide_drains_total{outcome="reopened"}[1h])) > 2.5
          and sum(increase(jobtide_drains_total{outcome!="reopened"}[1h])) == 0
        labels: {severity: warning}
        annotations:
          summary: Three or more drains were called off within an hour, and none was completed.
      - alert: JobtideDrainStuck
        expr: |
          sum by (policy) (jobtide_nodes{state=~"settling|evicting|removing|asking"}) > 0
          and on () sum(increase(jobtide_drains_total[5m])) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A drain under {{ $labels.policy }} has gone on for over 30 minutes."
      - alert: JobtideNodesUncollected
        expr: max by (policy) (jobtide_nodes{state="released"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Drained nodes of {{ $labels.policy }} are still in the cluster, and still cost money."
