# Written by scripts/write-manifests. Don't edit.
---
apiVersion: v1
kind: Namespace
metadata:
  name: jobtide
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobtide
  namespace: "jobtide"
  labels:
    app.kubernetes.io/name: jobtide
    app.kubernetes.io/instance: "jobtide"
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: jobtide
      app.kubernetes.io/instance: "jobtide"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobtide
  namespace: "jobtide"
  labels:
    app.kubernetes.io/name: jobtide
    app.kubernetes.io/instance: "jobtide"
    app.kubernetes.io/version: "0.3.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: jobtide
    app.kubernetes.io/name: jobtide
    app.kubernetes.io/version: 0.3.0
  name: jobtide:jobtide:jobs
rules:
  - {apiGroups: [jobtide.dev], resources: [scaledjobs], verbs: [get, list, watch]}
  - {apiGroups: [jobtide.dev], resources: [scaledjobs/status], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list, create, patch]}
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get]}
  - {apiGroups: [keda.sh], resources: [triggerauthentications], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: jobtide
    app.kubernetes.io/name: jobtide
    app.kubernetes.io/version: 0.3.0
  name: jobtide:jobtide:jobs
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: jobtide:jobtide:jobs
subjects:
  - kind: ServiceAccount
    name: jobtide
    namespace: "jobtide"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: jobtide
    app.kubernetes.io/name: jobtide
    app.kubernetes.io/version: 0.3.0
  name: jobtide:jobtide:lease
  namespace: jobtide
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [jobtide], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: jobtide
    app.kubernetes.io/name: jobtide
    app.kubernetes.io/version: 0.3.0
  name: jobtide:jobtide:lease
  namespace: jobtide
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: jobtide:jobtide:lease
subjects:
  - kind: ServiceAccount
    name: jobtide
    namespace: "jobtide"
---
apiVersion: v1
kind: Service
metadata:
  name: jobtide
  namespace: "jobtide"
  labels:
    app.kubernetes.io/name: jobtide
    app.kubernetes.io/instance: "jobtide"
    app.kubernetes.io/version: "0.3.0"
spec:
  selector:
    app.kubernetes.io/name: jobtide
    app.kubernetes.io/instance: "jobtide"
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobtide
  namespace: "jobtide"
  labels:
    app.kubernetes.io/name: jobtide
    app.kubernetes.io/instance: "jobtide"
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: jobtide
      app.kubernetes.io/instance: "jobtide"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: jobtide
        app.kubernetes.io/name: jobtide
        app.kubernetes.io/version: 0.3.0
    spec:
      serviceAccountName: jobtide
      automountServiceAccountToken: true
      enableServiceLinks: false
      containers:
        - name: jobtide
          image: "jobtide:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --http=:8080
            - --leader-elect
            - --lease-name=jobtide
            - --scale-down=false
            - --log-level=info
            - --log-format=json
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: jobtide
                    app.kubernetes.io/instance: "jobtide"
