{{- define "jobtide.name" -}}
{{- ternary .Release.Name (printf "%s-jobtide" .Release.Name) (contains "jobtide" .Release.Name) }}
{{- end }}

{{- define "jobtide.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "jobtide.name" .) }}
{{- end }}

{{- define "jobtide.image" -}}
{{- with .Values.image }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}{{ end }}
{{- end }}

{{- define "jobtide.selectorLabels" -}}
app.kubernetes.io/name: jobtide
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "jobtide.labels" -}}
{{ include "jobtide.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Ends with the labels, so that more can follow. */}}
{{- define "jobtide.metadata" -}}
name: {{ include "jobtide.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "jobtide.labels" . | nindent 2 }}
{{- end }}

{{/* Helm refuses an object that kubectl or another release made, so such a CRD is left to its maker. */}}
{{- define "jobtide.crdIsForeign" -}}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" .name }}
{{- $marks := .metadata.annotations | default dict }}
{{- $owner := list (get $marks "meta.helm.sh/release-namespace") (get $marks "meta.helm.sh/release-name") }}
{{- if not (deepEqual $owner (list $.release.Namespace $.release.Name)) }}true{{ end }}
{{- end }}
{{- end }}

{{/* A dry run elects no leader, so a second replica would announce everything twice. */}}
{{- define "jobtide.replicas" -}}
{{- ternary (min .Values.replicas 1) (int .Values.replicas) .Values.dryRun }}
{{- end }}
