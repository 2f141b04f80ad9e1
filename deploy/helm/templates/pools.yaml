{{- define "muster.pool.container" -}}
{{- if .command -}}
command: {{ toJson .command }}
{{- else -}}
args: [worker]
{{ include "muster.probes" . }}
{{- end }}
{{- end }}

{{- define "muster.pool.env" -}}
- { name: MUSTER_POOL, value: {{ join "," .serves | quote }} }
- { name: MUSTER_SLOTS, value: {{ int .slots | quote }} }
- { name: MUSTER_HEALTH_LISTEN, value: "0.0.0.0:7420" }
{{- end }}

{{- range $name, $pool := include "muster.pools" . | fromYaml }}
{{- $component := printf "pool-%s" $name }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "muster.metadata" (list $ $component) | nindent 2 }}
spec:
  {{- if eq $pool.autoscaling.type "none" }}
  replicas: {{ $pool.replicas }}
  {{- end }}
  {{- include "muster.process" (dict "root" $ "component" $component "own" $pool "image" $pool.image
    "external" (get $.Values.nats.external.poolSecrets $name)
    "env" (include "muster.pool.env" $pool) "container" (include "muster.pool.container" $pool)) | nindent 2 }}
---
{{ include "muster.budget" (list $ $component) }}
{{- end }}
