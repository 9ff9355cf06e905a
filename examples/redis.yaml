# One Job for each item of a list, and for each entry of a stream. Put in your own Redis and worker.
apiVersion: v1
kind: Secret
metadata:
  name: redis
stringData:
  password: change-me
---
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: redis-list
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
    - type: redis
      metadata:
        address: redis.default.svc:6379
        listName: thumbnails
        listLength: "1"
      secretTargetRef:
        - {parameter: password, name: redis, key: password}
---
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: redis-stream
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
    - type: redis-sentinel-streams  # or redis-streams with address, or redis-cluster-streams
      metadata:
        addresses: sentinel-0.default.svc:26379,sentinel-1.default.svc:26379
        sentinelMaster: main
        stream: videos
        consumerGroup: workers
        lagCount: "1"
        reclaimAfter: 30m  # for workers that take over, with XAUTOCLAIM, what has been idle for that long
      secretTargetRef:
        - {parameter: password, name: redis, key: password}
