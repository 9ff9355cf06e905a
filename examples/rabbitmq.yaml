# One Job for each message in the queue `thumbnails`. Put in your own broker and image.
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
    backoffLimit: 0
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: worker
            image: registry.example/thumbnails:1  # takes one message, works, exits
            env:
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
        routingKey: thumbnail
