# Workers load their model before their message comes, and get it as a file. Put in your own broker.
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
  name: answers
spec:
  targetWait: 2s
  minReplicaCount: 1  # so that the first message after a quiet spell needn't wait either
  minReplicaMode: buffer
  maxReplicaCount: 20
  workDeadline: 10m  # from the hand-over
  dispatch:
    retry: {attempts: 3}
  jobTargetRef:
    template:
      spec:
        containers:
          - name: worker
            image: jobtide-examples:1  # built from workers/
            command: [python, warm_dispatch_worker.py, /jobtide/payload, /tmp/ready]
            readinessProbe:
              exec: {command: [test, -e, /tmp/ready]}
              periodSeconds: 1
  triggers:
    - type: rabbitmq
      metadata:
        queueName: answers
      secretTargetRef:
        - {parameter: host, name: rabbitmq, key: url}
