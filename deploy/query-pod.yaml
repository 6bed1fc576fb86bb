# A pod without root that asks its node's agent for a dry run. Its namespace must allow host mounts.
apiVersion: v1
kind: Pod
metadata:
  name: ask
  namespace: numaward
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    supplementalGroups: [65534] # the socket's group
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: ask
      image: localhost/numaward:0.1.0
      args: [allocate, --cpus=2, --dry-run]
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: query, mountPath: /run/numaward/agent.sock.d, readOnly: true}
  volumes:
    - name: query # the folder, which outlasts the socket; its parent holds the main socket
      hostPath: {path: /run/numaward/agent.sock.d, type: Directory}
