# For `numaward simulate`, on a machine with two NUMA nodes of 8 CPUs or more.
kubelet: "1.34"
config:
  cpuManagerPolicy: static
  reservedSystemCPUs: "0"
  topologyManagerPolicy: single-numa-node
devices:
  - {resource: nvidia.com/gpu, id: gpu0, numa: [0]}
  - {resource: nvidia.com/gpu, id: gpu1, numa: [0]}
  - {resource: nvidia.com/gpu, id: gpu2, numa: [1]}
steps:
  - add:
      kind: Pod
      metadata: {name: inference}
      spec:
        containers:
          - name: model
            resources: {limits: {cpu: 2, memory: 1Gi, nvidia.com/gpu: 1}}
  # Two GPUs are free, but on different nodes.
  - add: &training
      kind: Pod
      metadata: {name: training}
      spec:
        containers:
          - name: trainer
            resources: {limits: {cpu: 4, memory: 2Gi, nvidia.com/gpu: 2}}
  - remove: inference
  - add: *training
