# The trainer gets a GPU, and four CPUs on the GPU's NUMA node. The sidecar's half CPU comes from the shared pool.
apiVersion: v1
kind: Pod
metadata:
  name: trainer
spec:
  initContainers:
    - name: log-shipper
      image: busybox:1.37
      command: [sleep, infinity]
      restartPolicy: Always
      resources:
        limits:
          cpu: 500m
          memory: 128Mi
  containers:
    - name: trainer
      image: python:3.12
      command: [sleep, infinity]
      resources:
        limits:
          cpu: 4
          memory: 8Gi
          nvidia.com/gpu: 1
