# One Job for each message of an Azure queue, handed over as /jobtide/payload. Put in your own account and ids.
# The chart needs dispatch.enabled and podIdentity.enabled.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: invoices
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000001
    azure.workload.identity/tenant-id: 00000000-0000-0000-0000-000000000002
---
apiVersion: jobtide.dev/v1alpha1
kind: ScaledJob
metadata:
  name: invoices
spec:
  maxReplicaCount: 20
  dispatch: {}
  jobTargetRef:
    backoffLimit: 0
    template:
      spec:
        serviceAccountName: invoices
        restartPolicy: Never
        containers:
          - name: worker
            image: jobtide-examples:1  # built from workers/
            command: [python, dispatch_worker.py]
  triggers:
    - type: azure-queue
      metadata:
        accountName: mystorage
        queueName: invoices
      podIdentity:
        provider: azure-workload
