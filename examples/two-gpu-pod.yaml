# Two GPUs are free on the node of sick-node.tar.xz, but one on each NUMA node, so this pod is refused there.
apiVersion: v1
kind: Pod
metadata:
  name: fine-tune
  namespace: ml
spec:
  containers:
    - name: trainer
      image: python:3.12
      command: [sleep, infinity]
      resources:
        limits:
          cpu: 8
          memory: 32Gi
          nvidia.com/gpu: 2
