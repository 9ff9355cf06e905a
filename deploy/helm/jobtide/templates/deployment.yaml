apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "jobtide.metadata" . | nindent 2 }}
spec:
  replicas: {{ include "jobtide.replicas" . }}
  selector:
    matchLabels:
      {{- include "jobtide.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "jobtide.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "jobtide.serviceAccount" . }}
      automountServiceAccountToken: true
      {{- /* A Service named jobtide would set variables that begin as the flags' do. */}}
      enableServiceLinks: false
      containers:
        - name: jobtide
          image: {{ include "jobtide.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --http=:8080
            - --leader-elect
            - --lease-name={{ include "jobtide.name" . }}
            - --scale-down={{ .Values.scaleDown.enabled }}
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- with .Values.selector }}
            - {{ print "--selector=" . | quote }}
            {{- end }}
            {{- range .Values.allowHosts }}
            - {{ print "--allow-host=" . | quote }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- with .Values.keda.mode }}
            - --keda={{ . }}
            {{- end }}
            {{- with .Values.clusterSecrets.namespace }}
            - --cluster-secrets={{ . }}
            {{- end }}
            {{- range .Values.podIdentity.controllerNamespaces }}
            - {{ print "--controller-identity=" . | quote }}
            {{- end }}
            {{- with .Values.podIdentity.azureTenantId }}
            - {{ print "--azure-tenant-id=" . | quote }}
            {{- end }}
            {{- if .Values.dashboard.enabled }}
            - --dashboard={{ if not .Values.dashboard.hosts }}127.0.0.1{{ end }}:8090
            {{- range .Values.dashboard.hosts }}
            - {{ print "--dashboard-host=" . | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            {{- if regexMatch "(?i)://[^/]*@|[?&][a-z]*password=" . }}
            {{- fail "extraArgs: a URL has a password, which whoever can list pods would see; put it in a Secret, and name that in events.secretName, decisions.secretName or record.secretName" }}
            {{- end }}
            - {{ quote . }}
            {{- end }}
          {{- $env := list }}
          {{- range $flag := list "events" "decisions" "record" }}
          {{- $secret := get $.Values $flag }}
          {{- if $secret.secretName }}
          {{- $source := dict "secretKeyRef" (dict "name" $secret.secretName "key" $secret.key) }}
          {{- $env = append $env (dict "name" (print "JOBTIDE_" (upper $flag)) "valueFrom" $source) }}
          {{- end }}
          {{- end }}
          {{- with concat $env (.Values.extraEnv | default list) }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            {{- if .Values.dashboard.enabled }}
            - {name: dashboard, containerPort: 8090}
            {{- end }}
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
          {{- range $key := list "resources" "securityContext" }}
          {{- with get $.Values $key }}
          {{ $key }}:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
          {{- with .Values.extraVolumeMounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with .Values.extraVolumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "topologySpreadConstraints" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "jobtide.selectorLabels" . | nindent 20 }}
      {{- end }}
