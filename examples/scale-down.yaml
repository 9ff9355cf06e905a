# Gives back the idle nodes of one pool. Try it first: jobtide plan --policy examples/scale-down.yaml
apiVersion: jobtide.dev/v1alpha1
kind: ScaleDownPolicy
metadata:
  name: workers
spec:
  nodeSelector:
    matchLabels:
      pool: workers
  minNodes: 1
  unneededTime: 5m
  removal: HandOff
