# One Job for each message in the queue `thumbnails`. Put in your own broker.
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
  name: thumbnails
spec:
  maxReplicaCount: 40
  jobTargetRef:
    backoffLimit: 0  # A failed worker's message goes back to the queue, and gets a new Job.
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: worker
            image: jobtide-examples:1  # built from workers/
            command: [python, rabbitmq_worker.py]
            env:
              - {name: QUEUE, value: thumbnails}
              - name: RABBITMQ_URL
                valueFrom:
                  secretKeyRef: {name: rabbitmq, key: url}
  triggers:
    - type: rabbitmq
      metadata:
        hostFromEnv: RABBITMQ_URL
        queueName: thumbnails
        mode: QueueLength
        value: "1"
        # Optional: where the messages are published, so that jobtide hears each one arrive.
        exchange: uploads
        routingKey: thumbnails
