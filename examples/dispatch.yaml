# jobtide takes each message of the queue `videos`, and gives it to a Job as a file. Put in your own broker.
# Under the chart it needs dispatch.enabled=true.
apiVersion: v1
kind: Secret
metadata:
  name: rabbitmq
stringData:
  url: amqp://user:password@rabbitmq.default.svc:5672/
---
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: videos
spec:
  maxReplicaCount: 20
  dispatch:
    deadLetter: videos.failed  # gets each message whose last attempt has failed
    retry: {attempts: 3, delay: 30s}
  jobTargetRef:
    template:
      spec:
        containers:
          - name: worker
            image: jobtide-examples:1  # built from workers/
            command: [python, dispatch_worker.py, /jobtide/payload]
  triggers:
    - type: rabbitmq
      metadata:
        queueName: videos
      secretTargetRef:
        - {parameter: host, name: rabbitmq, key: url}
