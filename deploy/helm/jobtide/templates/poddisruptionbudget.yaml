{{- if and .Values.podDisruptionBudget.enabled (gt (int (include "jobtide.replicas" .)) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "jobtide.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "jobtide.selectorLabels" . | nindent 6 }}
{{- end }}
