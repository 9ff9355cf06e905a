# One Job for each message that a JetStream consumer has yet to deliver. Put in your own server and worker.
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: jetstream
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
    - type: nats-jetstream
      metadata:
        natsServerMonitoringEndpoint: nats.default.svc:8222
        account: $G
        stream: videos
        consumer: workers
        lagThreshold: "1"
