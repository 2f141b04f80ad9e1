{{/* What every pod has. Takes the root, a component and its values. */}}
{{- define "muster.pod" -}}
{{- $root := first . -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson $root.Values.imagePullSecrets }}
nodeSelector: {{ toJson (last .).nodeSelector }}
tolerations: {{ toJson (last .).tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "muster.selector" (list $root (index $ 1)) | nindent 8 }}
  {{- end }}
{{- end }}

{{- define "muster.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{- define "muster.budget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "muster.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
{{- end }}

{{/*
The pods of coordinators, or of a pool. Takes a dictionary: `root`, `component`, its `own` values, `image`, the Secret
for an `external` NATS, more `env`, and more of the `container`.
*/}}
{{- define "muster.process" -}}
{{- $root := .root -}}
{{- $values := $root.Values -}}
{{- $isShipped := or $values.project.archive $values.project.config -}}
{{- $isExternal := $values.nats.external.coordinatorSecret -}}
{{- $files := $isExternal | empty | ternary (list "ca.crt") $values.nats.external.files -}}
{{- $variables := dict "ca.crt" "CA" "tls.crt" "CERT" "tls.key" "KEY" "user.creds" "CREDS" "user.nk" "NKEY" -}}
selector:
  matchLabels: {{- include "muster.selector" (list $root .component) | nindent 4 }}
strategy:
  rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
template:
  metadata:
    labels: {{- include "muster.selector" (list $root .component) | nindent 6 }}
    annotations:
      checksum/project: {{ toJson $values.project | sha256sum }}
  spec:
    {{- include "muster.pod" (list $root .component .own) | nindent 4 }}
    terminationGracePeriodSeconds: {{ add .own.drainSeconds 15 }}
    {{- if $isShipped }}
    initContainers:
      # A pod keeps the project that it started with.
      - name: project
        image: {{ $values.image | quote }}
        {{- if $values.project.archive }}
        command: [tar, --extract, --gzip, --no-same-owner, --no-overwrite-dir, --file, /shipped/project.tgz, --directory, /project]
        {{- else }}
        command: [cp, /shipped/muster.toml, /project]
        {{- end }}
        resources: {{ toJson .own.resources }}
        {{- include "muster.confined" . | nindent 8 }}
        volumeMounts:
          - { name: shipped, mountPath: /shipped }
          - { name: project, mountPath: /project }
    {{- end }}
    containers:
      - name: muster
        image: {{ .image | quote }}
        workingDir: /project
        {{- .container | nindent 8 }}
        resources: {{ toJson .own.resources }}
        {{- include "muster.confined" . | nindent 8 }}
        {{- with .own.secrets }}
        envFrom:
          {{- range . }}
          - secretRef: { name: {{ quote . }} }
          {{- end }}
        {{- end }}
        env:
          {{- if $isExternal }}
          - name: MUSTER_NATS
            valueFrom: { secretKeyRef: { name: {{ required (printf "nats.external.poolSecrets needs a Secret for %s" .component) .external | quote }}, key: url } }
          {{- else }}
          - name: NATS_PASSWORD
            valueFrom: { secretKeyRef: { name: {{ include "muster.keys" $root }}, key: nats-{{ .component }} } }
          - name: MUSTER_NATS
            value: {{ include "muster.natsUrls" (list $root (printf "tls://%s:$(NATS_PASSWORD)@" .component) 4222) }}
          {{- end }}
          {{- range $files }}
          - { name: MUSTER_NATS_{{ get $variables . }}, value: /nats/{{ . }} }
          {{- end }}
          {{- .env | nindent 10 }}
          {{- $defaults := dict "HOME" "/tmp" "MUSTER_NAMESPACE" $values.namespace "MUSTER_WAIT_FOR_NATS" "5m" "MUSTER_DRAIN_TIMEOUT" (printf "%ds" (int .own.drainSeconds)) }}
          {{- range $name, $value := mergeOverwrite $defaults $values.env .own.env }}
          - { name: {{ quote $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }} }
          {{- end }}
        volumeMounts:
          - { name: tmp, mountPath: /tmp }
          {{- if $files }}
          - { name: nats, mountPath: /nats, readOnly: true }
          {{- end }}
          {{- if $isShipped }}
          - { name: project, mountPath: /project }
          {{- end }}
    volumes:
      - { name: tmp, emptyDir: {} }
      {{- if $files }}
      - name: nats
        secret:
          secretName: {{ $isExternal | empty | ternary (include "muster.tls" $root) .external | quote }}
          items:
            {{- range $files }}
            - { key: {{ . }}, path: {{ . }} }
            {{- end }}
      {{- end }}
      {{- if $isShipped }}
      - { name: project, emptyDir: {} }
      - { name: shipped, configMap: { name: {{ include "muster.name" $root }}-project } }
      {{- end }}
{{- end }}

{{/* A process answers only once it has reached NATS, and a NATS that is down is no reason to restart it. */}}
{{- define "muster.probes" -}}
startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 180 }
livenessProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 }
readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 2, timeoutSeconds: 2 }
ports: [{ name: http, containerPort: 7420 }]
{{- end }}
