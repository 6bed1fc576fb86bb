# numaward plan -f examples/plan/scheduling.yaml --node examples/sick-node.tar.xz
#
# The node has two GPUs free, so the scheduler sends the Job there. They lie on different NUMA nodes, so the kubelet
# refuses it. The Node gives the snapshot of the same name its labels.
apiVersion: v1
kind: Node
metadata:
  name: sick-node
  labels: {pool: compute}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache}
spec:
  replicas: 2
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      nodeSelector: {pool: compute}
      containers:
        - name: redis
          image: redis:8
          resources: {limits: {cpu: 2, memory: 4Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: fine-tune}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: python:3.12
          resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 2}}
