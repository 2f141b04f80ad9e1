{{- define "muster.coordinator.container" -}}
args: [coordinator]
{{ include "muster.probes" . }}
# Until the Service has stopped sending it requests.
lifecycle: { preStop: { sleep: { seconds: 5 } } }
{{- end }}

{{- define "muster.coordinator.env" -}}
- { name: MUSTER_LISTEN, value: "0.0.0.0:7420" }
# So that `kubectl exec ... -- muster` finds this server.
- { name: MUSTER_DATA_DIR, value: /tmp/muster }
- { name: MUSTER_TOKEN, valueFrom: { secretKeyRef: { name: {{ include "muster.keys" . }}, key: token } } }
- { name: MUSTER_TOKEN_MONITOR, valueFrom: { secretKeyRef: { name: {{ include "muster.keys" . }}, key: monitor-token } } }
{{- if not .Values.nats.external.coordinatorSecret }}
- { name: MUSTER_NATS_MONITOR, value: {{ include "muster.natsUrls" (list . "http://" 8222) | quote }} }
{{- end }}
{{- end }}

{{- $self := list . "coordinator" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "muster.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .Values.coordinator.replicas }}
  {{- include "muster.process" (dict "root" . "component" "coordinator" "own" .Values.coordinator "image" .Values.image
    "external" .Values.nats.external.coordinatorSecret
    "env" (include "muster.coordinator.env" .) "container" (include "muster.coordinator.container" .)) | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "muster.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "muster.selector" $self | nindent 4 }}
  ports: [{ name: http, port: 7420, targetPort: http }]
---
{{ include "muster.budget" $self }}
