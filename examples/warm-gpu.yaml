# Two idle GPU Jobs, their model loaded, wait on top of those at work. Put in your own broker.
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
  name: renders
spec:
  minReplicaCount: 2
  minReplicaMode: buffer
  maxReplicaCount: 8
  claimedWhen: Ready  # The probe below passes once the worker has its message.
  workDeadline: 20m  # from then, however long it has waited; below RabbitMQ's consumer_timeout of 30m
  claimTimeout: 10m  # above the time that the model takes to load
  jobTargetRef:
    backoffLimit: 0
    template:
      spec:
        restartPolicy: Never
        tolerations:
          - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        containers:
          - name: worker
            image: jobtide-examples:1  # built from workers/
            command: [python, warm_worker.py, /tmp/claimed]
            env:
              - {name: QUEUE, value: renders}
              - name: RABBITMQ_URL
                valueFrom:
                  secretKeyRef: {name: rabbitmq, key: url}
            readinessProbe:
              exec:
                command: [test, -e, /tmp/claimed]
              periodSeconds: 1
            resources:
              limits:
                nvidia.com/gpu: 1  # The example's worker uses none: without this it runs on any node.
  triggers:
    - type: rabbitmq
      metadata:
        hostFromEnv: RABBITMQ_URL
        queueName: renders
        mode: QueueLength
        value: "1"
