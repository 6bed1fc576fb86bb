apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "numaward.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "numaward.labels" . | nindent 4 }}
automountServiceAccountToken: false
{{- if include "numaward.asksKubelet" . }}
{{- $name := print (include "numaward.name" .) ":" .Release.Namespace ":kubelet-settings" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "numaward.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes/configz, nodes/metrics] # the kubelet's settings, and its version
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "numaward.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "numaward.name" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
