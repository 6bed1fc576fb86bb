{{- $host := include "numaward.hostView" . | fromYaml }}
{{- $settings := include "numaward.settings" . }}
{{- $privileged := and .Values.nvidia.enabled (.Values.nvidia.privileged | default false) }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- if $settings }}
{{- $_ := set $annotations "checksum/settings" (sha256sum $settings) }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "numaward.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "numaward.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "numaward.selector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0 # a node has one ledger, so the old agent goes first
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "numaward.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "numaward.name" . }}
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named numaward would set NUMAWARD_* variables
      {{- if .Values.privileges.hostPID }}
      hostPID: true
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if and .Values.nvidia.enabled .Values.nvidia.runtimeClassName }}
      runtimeClassName: {{ quote .Values.nvidia.runtimeClassName }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector:
        {{- merge (dict "kubernetes.io/os" "linux") (.Values.nodeSelector | default dict) | toYaml | nindent 8 }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsUser: 0 # the kubelet's socket lets nobody else in
        runAsGroup: 65534 # group 0 would open other root containers' /proc/PID/root and environ
        {{- with .Values.privileges.supplementalGroups }}
        supplementalGroups: {{ toJson . }}
        {{- end }}
        {{- with .Values.privileges.seLinuxOptions }}
        seLinuxOptions: {{ toJson . }}
        {{- end }}
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: {{ include "numaward.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            {{- range $name, $value := include "numaward.environment" . | fromYaml }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
            - {name: NUMAWARD_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- if include "numaward.asksKubelet" . }}
            - {name: NUMAWARD_KUBELET_HOST, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            {{- end }}
            {{- range .Values.agent.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- if (.Values.onCall | default dict).enabled }}
            - {name: query, containerPort: {{ .Values.onCall.port }}} # on loopback; the name is for kubectl numaward
            {{- end }}
          # Patient, since the agent matters most on a node that is short of CPU.
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            privileged: {{ $privileged }}
            allowPrivilegeEscalation: {{ $privileged }}
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /var/lib/numaward}
            - {name: sockets, mountPath: /run/numaward}
            {{- if $settings }}
            - {name: settings, mountPath: /etc/numaward, readOnly: true}
            {{- end }}
            {{- if include "numaward.asksKubelet" . }}
            - {name: token, mountPath: /run/secrets/numaward, readOnly: true}
            {{- end }}
            {{- range $host.mounts }}
            - name: {{ .name }}
              mountPath: {{ print "/host" (.at | default .path) | quote }}
              readOnly: true
              {{- if semverCompare ">=1.31-0" $.Capabilities.KubeVersion.Version }}
              recursiveReadOnly: IfPossible
              {{- end }}
            {{- end }}
            {{- range $host.covers }}
            - {name: cover, mountPath: {{ print "/host" . | quote }}, readOnly: true}
            {{- end }}
      volumes:
        - name: state
          hostPath: {path: {{ quote .Values.agent.stateDir }}, type: DirectoryOrCreate}
        - name: sockets
          hostPath: {path: {{ quote .Values.agent.socketDir }}, type: DirectoryOrCreate}
        {{- if $settings }}
        - name: settings
          configMap: {name: {{ include "numaward.name" . }}}
        {{- end }}
        {{- if include "numaward.asksKubelet" . }}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3600}
              {{- if .Values.kubelet.api.verifyCertificate }}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              {{- end }}
        {{- end }}
        {{- range $host.mounts }}
        - name: {{ .name }}
          hostPath: {path: {{ quote .path }}, type: {{ hasKey . "type" | ternary .type "Directory" | quote }}}
        {{- end }}
        - name: cover
          emptyDir: {}
