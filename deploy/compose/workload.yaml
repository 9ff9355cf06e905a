# The workload of docker-compose.yml. k3s can't see the images that Compose builds, so the workers are busybox.
apiVersion: v1
kind: Secret
metadata:
  name: rabbitmq
stringData:
  url: amqp://jobtide:jobtide@rabbitmq:5672/
  api: http://jobtide:jobtide@rabbitmq:15672/api
---
# Each worker takes its own message. busybox has no AMQP client, so it asks the management API.
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: thumbnails
spec:
  maxReplicaCount: 10
  successfulJobsHistoryLimit: 10
  jobTargetRef:
    backoffLimit: 0
    template:
      spec:
        restartPolicy: Never
        # Docker's resolver, which knows the name rabbitmq, answers only in the node's own network.
        hostNetwork: true
        dnsPolicy: Default
        containers:
          - name: worker
            image: busybox:1.37
            command:
              - sh
              - -ec
              - |
                wget -q -O - --header 'Content-Type: application/json' \
                  --post-data '{"count": 1, "ackmode": "ack_requeue_false", "encoding": "auto"}' \
                  "$RABBITMQ_API/queues/%2F/thumbnails/get"
                sleep 10
            env:
              - name: RABBITMQ_API
                valueFrom:
                  secretKeyRef: {name: rabbitmq, key: api}
  triggers:
    - type: rabbitmq
      metadata: {queueName: thumbnails, mode: QueueLength, value: "1", exchange: uploads}
      secretTargetRef:
        - {parameter: host, name: rabbitmq, key: url}
---
# jobtide takes the records, so these pods need no way to the broker.
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: reports
spec:
  maxReplicaCount: 5
  successfulJobsHistoryLimit: 10
  dispatch: {}
  jobTargetRef:
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: worker
            image: busybox:1.37
            command: [sh, -ec, "cat /jobtide/payload; sleep 10"]
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka:19092
        topic: reports
        consumerGroup: reporters
        offsetResetPolicy: earliest
