"""The flags that a Linux kubelet has. It exits at once on any other."""

from collections.abc import Iterator, Sequence

from numaward.kubernetes.documents.fields import nearest, shortened
from numaward.kubernetes.kubelet.flags import Flag
from numaward.model.preflight import Concern

_NAMES = """
    address allowed-unsafe-sysctls anonymous-auth application-metrics-count-limit authentication-token-webhook
    authentication-token-webhook-cache-ttl authorization-mode authorization-webhook-cache-authorized-ttl
    authorization-webhook-cache-unauthorized-ttl boot-id-file bootstrap-kubeconfig cert-dir cgroup-driver cgroup-root
    cgroups-per-qos client-ca-file cloud-config cloud-provider cluster-dns cluster-domain config config-dir
    container-hints container-log-max-files container-log-max-size container-runtime-endpoint containerd
    containerd-namespace contention-profiling cpu-cfs-quota cpu-cfs-quota-period cpu-manager-policy
    cpu-manager-policy-options cpu-manager-reconcile-period enable-controller-attach-detach enable-debugging-handlers
    enable-load-reader enable-server enforce-node-allocatable event-burst event-qps event-storage-age-limit
    event-storage-event-limit eviction-hard eviction-max-pod-grace-period eviction-minimum-reclaim
    eviction-pressure-transition-period eviction-soft eviction-soft-grace-period exit-on-lock-contention
    experimental-allocatable-ignore-eviction experimental-mounter-path fail-cgroupv1 fail-swap-on feature-gates
    file-check-frequency global-housekeeping-interval hairpin-mode healthz-bind-address healthz-port help
    hostname-override housekeeping-interval http-check-frequency image-credential-provider-bin-dir
    image-credential-provider-config image-gc-high-threshold image-gc-low-threshold image-service-endpoint
    keep-terminated-pod-volumes kernel-memcg-notification kube-api-burst kube-api-content-type kube-api-qps
    kube-reserved kube-reserved-cgroup kubeconfig kubelet-cgroups local-storage-capacity-isolation lock-file
    log-cadvisor-usage log-flush-frequency log-json-info-buffer-size log-json-split-stream log-text-info-buffer-size
    log-text-split-stream logging-format machine-id-file make-iptables-util-chains manifest-url manifest-url-header
    max-open-files max-pods maximum-dead-containers maximum-dead-containers-per-container memory-manager-policy
    minimum-container-ttl-duration minimum-image-ttl-duration node-ip node-labels node-status-max-images
    node-status-update-frequency oom-score-adj pod-cidr pod-infra-container-image pod-manifest-path pod-max-pids
    pods-per-core port protect-kernel-defaults provider-id qos-reserved read-only-port register-node
    register-schedulable register-with-taints registry-burst registry-qps reserved-cpus reserved-memory resolv-conf
    root-dir rotate-certificates rotate-server-certificates runonce runtime-cgroups runtime-request-timeout
    seccomp-default serialize-image-pulls storage-driver-buffer-duration storage-driver-db storage-driver-host
    storage-driver-password storage-driver-secure storage-driver-table storage-driver-user
    streaming-connection-idle-timeout sync-frequency system-cgroups system-reserved system-reserved-cgroup
    tls-cert-file tls-cipher-suites tls-min-version tls-private-key-file topology-manager-policy
    topology-manager-policy-options topology-manager-scope v version vmodule volume-plugin-dir volume-stats-agg-period
    iptables-drop-bit iptables-masquerade-bit
"""
NAMES = frozenset(_NAMES.split())

# The minor versions that have a flag, where not all from 1.30 do.
_VERSIONS = {
    "fail-cgroupv1": range(31, 1000),
    "keep-terminated-pod-volumes": range(31),
    "iptables-drop-bit": range(31),
    "iptables-masquerade-bit": range(31),
    "cloud-config": range(34),
    "register-schedulable": range(34),
    "pod-infra-container-image": range(35),
}


def unknown_flags(flags: Sequence[Flag], version: str | None = None) -> Iterator[Concern]:
    """A blocker for each flag that this version lacks, or without a version, that all lack."""
    minor = int(version.split(".")[1]) if version else None
    for flag in {flag.name: flag for flag in flags}.values():
        place = f"{flag.source}, --{shortened(flag.name)}"
        if flag.name not in NAMES:
            near = nearest(flag.name, NAMES)
            way_out = f"remove it, or write --{near}" if near else "remove it"
            yield Concern("unknown_flag", f"{place} is no flag of the kubelet, which would not start", way_out)
        elif minor is not None and minor not in _VERSIONS.get(flag.name, [minor]):
            yield Concern("unknown_flag", f"{place} is no flag of kubelet {version}", "remove it")
