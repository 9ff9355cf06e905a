# One Job for each row that no worker has claimed. Put in your own database and worker.
apiVersion: v1
kind: Secret
metadata:
  name: database
stringData:
  url: postgresql://jobtide:change-me@postgres.default.svc:5432/work?sslmode=require
---
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: tasks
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
    - type: postgresql
      metadata:
        query: SELECT count(*) FROM tasks WHERE state = 'waiting'
        targetQueryValue: "1"
        listenChannel: tasks  # Optional: a trigger on the table runs NOTIFY tasks.
      secretTargetRef:
        - {parameter: connection, name: database, key: url}
