# Jobs for a number from Prometheus, an HTTP API and an external scaler. Put in your own servers and worker.
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: from-prometheus
spec:
  maxReplicaCount: 40
  jobTargetRef:
    backoffLimit: 0
    template:
      spec:
        restartPolicy: Never
        containers:
          - {name: worker, image: "your-worker:1"}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: sum(tasks_waiting{queue="videos"})
        threshold: "1"
        maxAge: 15s  # the scrape interval
---
apiVersion: v1
kind: Secret
metadata:
  name: scheduler
stringData:
  token: change-me
---
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: from-an-api
spec:
  maxReplicaCount: 40
  jobTargetRef:
    backoffLimit: 0
    template:
      spec:
        restartPolicy: Never
        containers:
          - {name: worker, image: "your-worker:1"}
  triggers:
    - type: metrics-api
      metadata:
        url: http://scheduler.default.svc/queues/videos
        valueLocation: tasks.waiting
        targetValue: "1"
        authMode: bearer
      secretTargetRef:
        - {parameter: token, name: scheduler, key: token}
---
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: from-a-scaler
spec:
  maxReplicaCount: 40
  jobTargetRef:
    backoffLimit: 0
    template:
      spec:
        restartPolicy: Never
        containers:
          - {name: worker, image: "your-worker:1"}
  triggers:
    - type: external-push  # or external, if the scaler has no StreamIsActive
      metadata:
        scalerAddress: scaler.default.svc:6000
        queue: videos  # Any other key is the scaler's own.
