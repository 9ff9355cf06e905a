# A small cluster for `jobtide plan -f examples/cluster-dump.yaml`, cut down to the fields that matter.
apiVersion: v1
kind: List
items:
- apiVersion: jobtide.dev/v1alpha1
  kind: ScaleDownPolicy
  metadata: {name: workers}
  spec:
    nodeSelector:
      matchLabels: {pool: workers}
- apiVersion: v1
  kind: Node
  metadata:
    name: idle
    labels: {pool: workers, kubernetes.io/hostname: idle}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: web
    labels: {pool: workers, kubernetes.io/hostname: web}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: busy
    labels: {pool: workers, kubernetes.io/hostname: busy}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: db
    labels: {pool: workers, kubernetes.io/hostname: db}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: batch
    labels: {pool: workers, kubernetes.io/hostname: batch}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: cache
    labels: {pool: workers, kubernetes.io/hostname: cache}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: gpu
    labels: {pool: workers, kubernetes.io/hostname: gpu}
  status:
    allocatable: {cpu: "4", memory: 16Gi, pods: "110", nvidia.com/gpu: "1"}
- apiVersion: v1
  kind: Pod
  metadata:
    name: logs-x7k2p
    namespace: shop
    labels: {app: logs}
    ownerReferences: [{kind: DaemonSet, name: logs, controller: true}]
  spec:
    nodeName: idle
    containers:
    - {name: main, resources: {requests: {cpu: 200m, memory: 1Gi}}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-4fj9d
    namespace: shop
    labels: {app: web}
    ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]
  spec:
    nodeName: web
    containers:
    - {name: main, resources: {requests: {cpu: 500m, memory: 1Gi}}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-zq81m
    namespace: shop
    labels: {app: web}
    ownerReferences: [{kind: ReplicaSet, name: web, controller: true}]
  spec:
    nodeName: busy
    containers:
    - {name: main, resources: {requests: {cpu: 2500m, memory: 1Gi}}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: db-0
    namespace: shop
    labels: {app: db}
    ownerReferences: [{kind: StatefulSet, name: db, controller: true}]
  spec:
    nodeName: db
    containers:
    - {name: main, resources: {requests: {cpu: "1", memory: 1Gi}}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: report-h2l6s
    namespace: shop
    labels: {app: report}
    ownerReferences: [{kind: Job, name: report, controller: true}]
  spec:
    nodeName: batch
    containers:
    - {name: main, resources: {requests: {cpu: "1", memory: 1Gi}}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: cache-8wn3c
    namespace: shop
    labels: {app: cache}
    ownerReferences: [{kind: ReplicaSet, name: cache, controller: true}]
  spec:
    nodeName: cache
    containers:
    - {name: main, resources: {requests: {cpu: 500m, memory: 1Gi}}}
    volumes:
    - {name: data, emptyDir: {}}
- {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: logs, namespace: shop}}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web, namespace: shop}}
- {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: cache, namespace: shop}}
- {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: shop}}
- {apiVersion: batch/v1, kind: Job, metadata: {name: report, namespace: shop}}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: db, namespace: shop}
  spec:
    minAvailable: 1
    selector:
      matchLabels: {app: db}
  status: {disruptionsAllowed: 0}
- apiVersion: v1
  kind: PodTemplate
  metadata: {name: training, namespace: shop}
  template:
    spec:
      containers:
      - {name: main, resources: {limits: {nvidia.com/gpu: "1"}}}
- apiVersion: autoscaling.x-k8s.io/v1
  kind: ProvisioningRequest
  metadata: {name: training, namespace: shop}
  spec:
    provisioningClassName: check-capacity.autoscaling.x-k8s.io
    podSets:
    - {podTemplateRef: {name: training}, count: 1}
  status:
    conditions:
    - {type: Provisioned, status: "True"}
