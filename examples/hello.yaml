# One Job for each item of the Redis list `hello`. The worker is three lines of shell.
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: hello
spec:
  maxReplicaCount: 10
  triggers:
    - type: redis
      metadata: {address: "redis.default.svc:6379", listName: hello, listLength: "1"}
  jobTargetRef:
    backoffLimit: 0
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: worker
            image: redis:7
            env:
              - {name: REDIS_URL, value: "redis://redis.default.svc:6379"}
            command:
              - sh
              - -ec
              - |
                name=$(redis-cli -e -u "$REDIS_URL" LPOP hello)
                [ -n "$name" ] || exit 0
                echo "Hello, $name"
