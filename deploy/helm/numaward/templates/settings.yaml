{{- if include "numaward.settings" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "numaward.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "numaward.labels" . | nindent 4 }}
data:
  {{- include "numaward.settings" . | trim | nindent 2 }}
{{- end }}
