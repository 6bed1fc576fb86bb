# For `numaward serve --policy`, in the kubelet's own format: keep CPU 0 for the system, and each pod on one NUMA node.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cpuManagerPolicy: static
reservedSystemCPUs: "0"
topologyManagerPolicy: single-numa-node
topologyManagerScope: pod
