{{- if or .Values.project.archive .Values.project.config }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "muster.metadata" (list . "project") | nindent 2 }}
{{- if .Values.project.archive }}
binaryData:
  project.tgz: {{ nospace .Values.project.archive | quote }}
{{- else }}
data:
  muster.toml: {{ toJson .Values.project.config }}
{{- end }}
{{- end }}
