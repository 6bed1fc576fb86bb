{{- if .Values.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "numaward.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "numaward.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  {{- /* As it is: the templates inside are Prometheus's. */}}
  {{- .Files.Get "rules/numaward.yaml" | nindent 2 }}
{{- end }}
