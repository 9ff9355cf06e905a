# One Job for each message of an SQS queue, handed over as /jobtide/payload. Put in your own queue and role.
# The chart needs dispatch.enabled and podIdentity.enabled.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: thumbnails
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/thumbnails
---
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: thumbnails
spec:
  maxReplicaCount: 20
  dispatch: {}
  jobTargetRef:
    backoffLimit: 0
    template:
      spec:
        serviceAccountName: thumbnails
        restartPolicy: Never
        containers:
          - name: worker
            image: jobtide-examples:1  # built from workers/
            command: [python, dispatch_worker.py]
  triggers:
    - type: aws-sqs-queue
      metadata:
        queueURL: https://sqs.eu-west-1.amazonaws.com/123456789012/thumbnails
      podIdentity:
        provider: aws
