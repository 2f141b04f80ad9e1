{{- define "muster.nats.conf" -}}
server_name: $POD_NAME
listen: "0.0.0.0:4222"
http: "0.0.0.0:8222"
lame_duck_grace_period: 5s
lame_duck_duration: 30s
jetstream { store_dir: "/data", sync_interval: always }
tls { cert_file: "/tls/tls.crt", key_file: "/tls/tls.key" }
cluster {
  name: muster
  listen: "0.0.0.0:6222"
  # Pods' addresses are not in the certificate.
  no_advertise: true
  routes: {{ include "muster.natsUrls" (list . "tls://" 6222) | splitList "," | toJson }}
  tls {
    cert_file: "/tls/tls.crt"
    key_file: "/tls/tls.key"
    ca_file: "/tls/ca.crt"
    verify_cert_and_check_known_urls: true
  }
}
authorization {
  users: [
    {{- range $user, $_ := include "muster.nats.users" . | fromYaml }}
    {
      user: "{{ $user }}"
      password: $PASSWORD_{{ replace "-" "_" $user }}
      permissions {
        include "../rights/{{ $user }}.conf"
      }
    }
    {{- end }}
  ]
}
{{- end }}

{{/* Each user, with the flags that make `muster permissions` print its rights. */}}
{{- define "muster.nats.users" -}}
coordinator: ""
{{- range $name, $pool := include "muster.pools" . | fromYaml }}
pool-{{ $name }}: --pool={{ join "," $pool.serves }}
{{- end }}
{{- end }}

{{- if not .Values.nats.external.coordinatorSecret }}
{{- $self := list . "nats" }}
{{- $users := include "muster.nats.users" . | fromYaml }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "muster.metadata" $self | nindent 2 }}
data:
  nats.conf: |
    {{- include "muster.nats.conf" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "muster.metadata" $self | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "muster.selector" $self | nindent 4 }}
  ports:
    - { name: clients, port: 4222 }
    - { name: routes, port: 6222 }
    - { name: monitor, port: 8222 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "muster.metadata" $self | nindent 2 }}
spec:
  replicas: 3
  serviceName: {{ include "muster.name" . }}-nats
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "muster.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "muster.selector" $self | nindent 8 }}
      annotations:
        checksum/config: {{ include "muster.nats.conf" . | sha256sum }}
    spec:
      {{- include "muster.pod" (list . "nats" .Values.nats) | nindent 6 }}
      terminationGracePeriodSeconds: 60
      initContainers:
        - name: rights
          image: {{ .Values.image | quote }}
          command:
            - sh
            - -ec
            - |
              {{- range $user, $flags := $users }}
              muster permissions --namespace={{ $.Values.namespace }} {{ $flags }} >/settings/rights/{{ $user }}.conf
              {{- end }}
          resources: {{ toJson .Values.nats.resources }}
          {{- include "muster.confined" . | nindent 10 }}
          volumeMounts: [{ name: rights, mountPath: /settings/rights }]
      containers:
        - name: nats
          image: {{ .Values.nats.image | quote }}
          command: [nats-server, --config, /settings/config/nats.conf]
          env:
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            {{- range $user, $_ := $users }}
            - name: PASSWORD_{{ replace "-" "_" $user }}
              valueFrom: { secretKeyRef: { name: {{ include "muster.keys" $ }}, key: nats-{{ $user }} } }
            {{- end }}
          ports:
            - { name: clients, containerPort: 4222 }
            - { name: routes, containerPort: 6222 }
            - { name: monitor, containerPort: 8222 }
          # The next server is restarted only when this one's streams have caught up.
          startupProbe: { httpGet: { path: /healthz, port: monitor }, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 360 }
          readinessProbe: { httpGet: { path: "/healthz?js-server-only=true", port: monitor }, timeoutSeconds: 5 }
          livenessProbe: { httpGet: { path: "/healthz?js-enabled-only=true", port: monitor }, periodSeconds: 30, timeoutSeconds: 5 }
          lifecycle:
            preStop: { exec: { command: [sh, -c, "kill -USR2 1 && sleep 10"] } }
          resources: {{ toJson .Values.nats.resources }}
          {{- include "muster.confined" . | nindent 10 }}
          volumeMounts:
            - { name: config, mountPath: /settings/config }
            - { name: rights, mountPath: /settings/rights, readOnly: true }
            - { name: tls, mountPath: /tls, readOnly: true }
            - { name: data, mountPath: /data }
      volumes:
        - { name: config, configMap: { name: {{ include "muster.name" . }}-nats } }
        - { name: rights, emptyDir: {} }
        - { name: tls, secret: { secretName: {{ include "muster.tls" . | quote }} } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.nats.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: { requests: { storage: {{ quote .Values.nats.storage }} } }
---
{{ include "muster.budget" $self }}
{{- end }}
