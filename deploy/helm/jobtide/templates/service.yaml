apiVersion: v1
kind: Service
metadata:
  {{- include "jobtide.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "jobtide.selectorLabels" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
    {{- if and .Values.dashboard.enabled .Values.dashboard.hosts }}
    {{- if gt (int (include "jobtide.replicas" .)) 1 }}
    {{- fail "dashboard.hosts needs replicas=1: the Service would send browsers to a standby, which shows nothing" }}
    {{- end }}
    - {name: dashboard, port: 8090, targetPort: dashboard}
    {{- end }}
