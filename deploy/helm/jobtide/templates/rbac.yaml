{{- /* Each grant is a set of rules and a namespace. Without a namespace it holds in the whole cluster. */}}
{{- $grants := ternary (list) (list (list "lease" .Release.Namespace)) .Values.dryRun }}
{{- range .Values.namespaces | default (list "") }}
{{- $grants = append $grants (list "jobs" .) }}
{{- end }}
{{- if .Values.scaleDown.enabled }}
{{- $grants = append $grants (list "scale-down" "") }}
{{- if .Values.scaleDown.webhookSecret }}
{{- $grants = append $grants (list "webhook" .Release.Namespace) }}
{{- end }}
{{- else if .Values.scaleDown.clusterAPI }}
{{- fail "scaleDown.clusterAPI needs scaleDown.enabled=true" }}
{{- end }}
{{- with .Values.clusterSecrets.namespace }}
{{- $grants = concat $grants (list (list "cluster-authentications" "") (list "cluster-secrets" .)) }}
{{- end }}

{{- if .Values.rbac.create }}
{{- range $grants }}
{{- $rules := first . }}
{{- $kind := ternary "ClusterRole" "Role" (empty (last .)) }}
{{- /* With the release's namespace, since releases in two namespaces may have one name. */}}
{{- $name := printf "%s:%s:%s" (include "jobtide.name" $) $.Release.Namespace $rules }}
{{- $metadata := dict "name" $name "labels" (include "jobtide.labels" $ | fromYaml) }}
{{- with last . }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- $text := include (print "jobtide.rules." $rules) $ }}
  {{- ternary (include "jobtide.withoutWrites" $text) $text $.Values.dryRun | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "jobtide.serviceAccount" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
