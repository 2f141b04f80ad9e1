{{- define "muster.name" -}}
{{- contains "muster" .Release.Name | ternary .Release.Name (printf "%s-muster" .Release.Name) | trunc 34 | trimSuffix "-" -}}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "muster.selector" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "muster.metadata" -}}
name: {{ include "muster.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "muster.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "muster.keys" -}}
{{- .Values.existingSecret | default (printf "%s-keys" (include "muster.name" .)) -}}
{{- end }}

{{- define "muster.tls" -}}
{{- .Values.nats.tlsSecret | default (printf "%s-nats-tls" (include "muster.name" .)) -}}
{{- end }}

{{- define "muster.natsDomain" -}}
{{ include "muster.name" . }}-nats.{{ .Release.Namespace }}.svc
{{- end }}

{{/* The three servers' addresses, with commas between. Takes the root, what goes before a host, and a port. */}}
{{- define "muster.natsUrls" -}}
{{- $root := first . -}}
{{- range $number := until 3 -}}
{{ if $number }},{{ end }}{{ index $ 1 }}{{ include "muster.name" $root }}-nats-{{ $number }}.{{ include "muster.natsDomain" $root }}:{{ last $ }}
{{- end -}}
{{- end }}

{{/* Each pool with its defaults filled in, as YAML. */}}
{{- define "muster.pools" -}}
{{- $pools := dict -}}
{{- range $name, $own := .Values.pools -}}
{{- $pool := mergeOverwrite (deepCopy $.Values.poolDefaults) $own -}}
{{- $_ := set $pool "serves" ($pool.serves | default (list $name)) -}}
{{- $_ := set $pool "image" ($pool.image | default $.Values.image) -}}
{{- $_ := set $pools $name $pool -}}
{{- end -}}
{{- toYaml $pools -}}
{{- end }}
