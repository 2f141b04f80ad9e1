{{- $ownNats := not .Values.nats.external.coordinatorSecret }}
{{- if not .Values.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "muster.keys" .)).data | default dict }}
{{- $keys := list "token" "monitor-token" "nats-coordinator" }}
{{- range $name, $_ := .Values.pools }}
{{- $keys = append $keys (printf "nats-pool-%s" $name) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata: {{- include "muster.metadata" (list . "keys") | nindent 2 }}
data:
  {{- /* NATS would read a password that begins with a digit as a number. */}}
  {{- range $keys }}
  {{ . }}: {{ get $kept . | default (print "m" (randAlphaNum 39) | b64enc) }}
  {{- end }}
{{- end }}
{{- if and $ownNats (not .Values.nats.tlsSecret) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "muster.metadata" (list . "nats-tls") | nindent 2 }}
type: kubernetes.io/tls
{{- with (lookup "v1" "Secret" .Release.Namespace (include "muster.tls" .)).data }}
data: {{ toJson . }}
{{- else }}
{{- $authority := genCA "Muster's NATS" 3650 }}
{{- $names := list (printf "*.%s" (include "muster.natsDomain" .)) "localhost" }}
{{- $server := genSignedCert "nats" nil $names 3650 $authority }}
data:
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $server.Cert }}
  tls.key: {{ b64enc $server.Key }}
{{- end }}
{{- end }}
