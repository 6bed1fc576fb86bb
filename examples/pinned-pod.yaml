# Whole CPUs, and requests equal to limits in every container: the static policy gives this pod CPUs of its own.
apiVersion: v1
kind: Pod
metadata:
  name: pinned
spec:
  containers:
    - name: server
      image: nginx:1.27
      resources:
        limits: # requests default to these
          cpu: 1
          memory: 256Mi
