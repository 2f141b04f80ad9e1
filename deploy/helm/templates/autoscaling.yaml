{{- $release := include "muster.name" . }}
{{- range $name, $pool := include "muster.pools" . | fromYaml }}
{{- $self := list $ (printf "pool-%s" $name) }}
{{- with $pool.autoscaling }}
{{- if eq .type "keda" }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {{- include "muster.metadata" $self | nindent 2 }}
spec:
  secretTargetRef: [{ parameter: token, name: {{ include "muster.keys" $ }}, key: monitor-token }]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "muster.metadata" $self | nindent 2 }}
spec:
  scaleTargetRef: { name: {{ $release }}-pool-{{ $name }} }
  minReplicaCount: {{ .min }}
  maxReplicaCount: {{ .max }}
  pollingInterval: 5
  cooldownPeriod: {{ int .idleSeconds }}
  triggers:
    {{- /* The queue's own length leaves out running tasks, so a busy pool would be taken to zero. */}}
    {{- range $pool.serves }}
    - type: metrics-api
      authenticationRef: { name: {{ $release }}-pool-{{ $name }} }
      metadata:
        url: http://{{ $release }}-coordinator.{{ $.Release.Namespace }}.svc:7420/v1/pools/{{ . }}
        valueLocation: demand
        targetValue: {{ div (mul $pool.slots $pool.autoscaling.targetPercent) 100 | max 1 | quote }}
        authMode: bearer
    {{- end }}
{{- else if eq .type "hpa" }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "muster.metadata" $self | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ $release }}-pool-{{ $name }} }
  minReplicas: {{ max 1 .min }}
  maxReplicas: {{ .max }}
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: {{ .targetPercent }} } }
{{- end }}
{{- end }}
{{- end }}
