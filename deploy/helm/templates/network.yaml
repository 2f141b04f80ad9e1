{{- if .Values.networkPolicy.enabled }}
# Nothing reaches a pod of the release but what the others below allow. Tools decide where workers must connect to.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "muster.metadata" (list . "closed") | nindent 2 }}
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: muster, app.kubernetes.io/instance: {{ quote .Release.Name }} }
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "muster.metadata" (list . "coordinator") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "muster.selector" (list . "coordinator") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 7420 }]
      from: {{ prepend .Values.networkPolicy.apiFrom (dict "podSelector" dict) | toJson }}
{{- if not .Values.nats.external.coordinatorSecret }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "muster.metadata" (list . "nats") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "muster.selector" (list . "nats") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 4222 }]
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: muster, app.kubernetes.io/instance: {{ quote .Release.Name }} }
    - ports: [{ port: 6222 }]
      from:
        - podSelector:
            matchLabels: {{- include "muster.selector" (list . "nats") | nindent 14 }}
    # The monitor asks for no password, and shows subjects.
    - ports: [{ port: 8222 }]
      from:
        - podSelector:
            matchLabels: {{- include "muster.selector" (list . "coordinator") | nindent 14 }}
{{- end }}
{{- end }}
