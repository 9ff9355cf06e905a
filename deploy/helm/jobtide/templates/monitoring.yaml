{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "jobtide.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "jobtide.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      {{- /* Or a ScaledJob's namespace would give way to the pod's. */}}
      honorLabels: true
{{- end }}
{{- with .Values.prometheusRule.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "jobtide.metadata" $ | nindent 2 }}
    {{- with $.Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    {{- (fromYaml .).groups | required "prometheusRule.rules must be the text of a rule file: give it with --set-file" | toYaml | nindent 4 }}
{{- end }}
{{- with .Values.grafana.dashboard }}
{{- $_ := (fromJson .).title | required "grafana.dashboard must be the text of a dashboard: give it with --set-file" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "jobtide.metadata" $ | nindent 2 }}
    {{- with $.Values.grafana.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  {{- dict "jobtide.json" . | toYaml | nindent 2 }}
{{- end }}
