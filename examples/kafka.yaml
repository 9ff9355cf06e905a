# One Job for each record of the topic `reports`. Put in your own broker.
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: reports
spec:
  maxReplicaCount: 20
  jobTargetRef:
    backoffLimit: 0
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: worker
            image: jobtide-examples:1  # built from workers/
            command: [python, kafka_worker.py]
            env:
              - {name: KAFKA_SERVERS, value: "kafka.default.svc:9092"}
              - {name: TOPIC, value: reports}
              - {name: GROUP, value: reporters}
  triggers:
    - type: kafka
      metadata:
        bootstrapServersFromEnv: KAFKA_SERVERS
        topicFromEnv: TOPIC
        consumerGroupFromEnv: GROUP
        lagThreshold: "1"
        offsetResetPolicy: earliest  # as in the worker
        allowIdleConsumers: "true"  # It leaves the group before it works, so partitions don't bound the Jobs.
