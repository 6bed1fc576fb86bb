{{- if .Values.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "numaward.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "numaward.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  {{- /* Replaced as text, since the templates inside are Prometheus's. */}}
  {{- $rules := .Files.Get "rules/numaward.yaml" }}
  {{- $rules = replace "kubectl -n numaward " (print "kubectl -n " .Release.Namespace " ") $rules }}
  {{- if ne .Release.Namespace "numaward" }}
  {{- $rules = replace "kubectl numaward diagnose " (print "kubectl numaward diagnose --agent-namespace " .Release.Namespace " ") $rules }}
  {{- end }}
  {{- with .Values.prometheusRule.grafanaUrl }}
  {{- $rules = replace "dashboard_url: /" (print "dashboard_url: " (trimSuffix "/" .) "/") $rules }}
  {{- end }}
  {{- with .Values.prometheusRule.runbookUrl }}
  {{- $rules = replace "runbook_url: docs/runbook.md" (print "runbook_url: " .) $rules }}
  {{- end }}
  {{- $rules | nindent 2 }}
{{- end }}
