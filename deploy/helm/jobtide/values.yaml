# docs/deploying.md explains each value. Those that turn a feature on also grant its rights.

# No image is published: build deploy/Dockerfile, and give its name here.
image:
  repository: jobtide
  tag: ""  # the chart's appVersion; give one of digits alone in quotes, or with --set-string
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

crds:
  install: true  # An uninstall never removes them.

# What is served. With namespaces, the rights are Roles in those and no ClusterRole.
namespaces: []
selector: ""
allowHosts: []
dryRun: false

scaleDown:
  enabled: false
  deleteNodes: true  # for removal: DeleteNode
  clusterAPI: false  # for removal: ClusterAPI
  webhookSecret: ""  # for removal: Webhook: the name of its Secret, in the release's namespace
dispatch:
  enabled: false
keda:
  mode: ""  # shadow or takeover
clusterSecrets:
  namespace: ""
podIdentity:
  enabled: false  # tokens for the ServiceAccounts of Jobs
  controllerNamespaces: []  # whose ScaledJobs may use the controller's own identity
  azureTenantId: ""

# Broker URLs hold passwords, so each comes from a Secret in the release's namespace.
events: {secretName: "", key: url}
decisions: {secretName: "", key: url}
record: {secretName: "", key: url}

dashboard:
  enabled: false
  # It has no login. With no hosts it listens on the pod's loopback, for kubectl port-forward.
  # With hosts it is on the Service, and needs replicas: 1.
  hosts: []

log:
  level: info
  format: json

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  rules: ""  # --set-file prometheusRule.rules=deploy/monitoring/alerts.yaml
  labels: {}
grafana:
  dashboard: ""  # --set-file grafana.dashboard=deploy/monitoring/grafana-dashboard.json
  labels:
    grafana_dashboard: "1"

serviceAccount:
  create: true
  name: ""  # as the Deployment
  annotations: {}
rbac:
  create: true

replicas: 2  # One leads, and the others stand by.
podDisruptionBudget:
  enabled: true
# No CPU limit: throttling would delay Jobs, and the renewal of the Lease.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}  # Empty prefers a different node for each replica.
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
