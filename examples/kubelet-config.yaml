# For `numaward preflight --kubelet-config`: pin whole cores, each pod on one NUMA node.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cpuManagerPolicy: static
cpuManagerPolicyOptions:
  full-pcpus-only: "true"
kubeReserved:
  cpu: "2"
topologyManagerPolicy: single-numa-node
topologyManagerScope: pod
