{{/* The rules of each role in rbac.yaml. docs/deploying.md says what each is for. */}}

{{- define "jobtide.rules.jobs" -}}
- {apiGroups: [jobtide.dev], resources: [scaledjobs], verbs: [get, list, watch]}
- {apiGroups: [jobtide.dev], resources: [scaledjobs/status], verbs: [patch]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
- {apiGroups: [""], resources: [events], verbs: [list, create, patch]}
- {apiGroups: [""], resources: [secrets, configmaps], verbs: [get]}
- {apiGroups: [keda.sh], resources: [triggerauthentications], verbs: [get]}
{{- if .Values.dispatch.enabled }}
- {apiGroups: [""], resources: [secrets], verbs: [create, patch]}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}
{{- if .Values.podIdentity.enabled }}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
- {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
{{- end }}
{{- if .Values.keda.mode }}
- {apiGroups: [keda.sh], resources: [scaledjobs], verbs: [list, watch]}
{{- end }}
{{- if eq .Values.keda.mode "takeover" }}
- {apiGroups: [keda.sh], resources: [scaledjobs], verbs: [get]}
- {apiGroups: [keda.sh], resources: [scaledjobs/status], verbs: [patch]}
{{- end }}
{{- end }}

{{/* RBAC can't limit a create to one name. */}}
{{- define "jobtide.rules.lease" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "jobtide.name" . }}], verbs: [get, update]}
{{- end }}

{{- define "jobtide.rules.cluster-authentications" -}}
- {apiGroups: [keda.sh], resources: [clustertriggerauthentications], verbs: [get]}
{{- end }}

{{- define "jobtide.rules.cluster-secrets" -}}
- {apiGroups: [""], resources: [secrets, configmaps], verbs: [get]}
{{- end }}

{{- define "jobtide.rules.scale-down" -}}
- {apiGroups: [jobtide.dev], resources: [scaledownpolicies], verbs: [get, list, watch]}
- {apiGroups: [jobtide.dev], resources: [scaledjobs], verbs: [list, watch]}
- {apiGroups: [jobtide.dev], resources: [scaledownpolicies/status], verbs: [patch]}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- apiGroups: [""]
  resources: [pods, namespaces, podtemplates, replicationcontrollers, persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch]
- {apiGroups: [apps], resources: [replicasets, statefulsets, daemonsets], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, volumeattachments], verbs: [list, watch]}
- {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list, watch]}
- {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch]}
{{- if .Values.scaleDown.deleteNodes }}
- {apiGroups: [""], resources: [nodes], verbs: [delete]}
{{- end }}
{{- if .Values.scaleDown.clusterAPI }}
- {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list, watch, patch, delete]}
- {apiGroups: [cluster.x-k8s.io], resources: [machinesets, machinedeployments, machinepools], verbs: [get, list, watch, patch]}
{{- end }}
{{- end }}

{{- define "jobtide.rules.webhook" -}}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ .Values.scaleDown.webhookSecret | quote }}], verbs: [get]}
{{- end }}

{{/* Takes the text of some rules. Asking for a token stores nothing, and a dry run needs one to read a queue. */}}
{{- define "jobtide.withoutWrites" -}}
{{- $reading := list }}
{{- range $rule := fromYamlArray . }}
{{- with ternary $rule.verbs (without $rule.verbs "create" "update" "patch" "delete") (has "serviceaccounts/token" $rule.resources) }}
{{- $reading = append $reading (set $rule "verbs" .) }}
{{- end }}
{{- end }}
{{- toYaml $reading }}
{{- end }}
