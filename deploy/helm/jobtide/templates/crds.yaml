{{- /*
Templates, since Helm never upgrades what is in crds/. Kept on uninstall, since deleting a CRD deletes every
ScaledJob, and with them their running Jobs.
*/}}
{{- if .Values.crds.install }}
{{- range $path, $_ := .Files.Glob "files/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if not (include "jobtide.crdIsForeign" (dict "name" $crd.metadata.name "release" $.Release)) }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $_ := set $crd.metadata "annotations" $keep }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
