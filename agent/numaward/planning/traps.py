"""Latency traps: settings of a pod that pass every stage, and still slow it down."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from numaward.model.cluster.plan import Admission, Trap
from numaward.model.pod import CPU, ContainerKind
from numaward.model.quantity import Quantity
from numaward.model.settings import KubeletSettings
from numaward.model.wording import some
from numaward.placement.admission import is_pinnable
from numaward.placement.explain.pinning import pin_faults
from numaward.placement.policy import Policy, read_policy
from numaward.placement.releases import DEFAULT_RELEASE, release_of
from numaward.planning.hosts import Host

_ONE_CPU = Quantity.of(1)


def pinning_policies(hosts: Sequence[Host]) -> tuple[Policy, ...]:
    """The different ways in which these nodes' kubelets would pin, if their CPU policy were static."""
    policies = [
        host.kubelet.setup.policy
        if host.kubelet
        else read_policy(KubeletSettings(), release_of(host.node.kubelet_version))
        for host in hosts
    ] or [read_policy(KubeletSettings(), DEFAULT_RELEASE)]
    return tuple(dict.fromkeys(replace(policy, static_cpus=True) for policy in policies))


def traps(admission: Admission, policies: Sequence[Policy]) -> Iterator[Trap]:
    """The pod's traps. `policies` is empty where the cluster is known to pin nothing."""
    pod = admission.pod
    lasting = {each.name: each.resources for each in pod.containers if each.kind is not ContainerKind.INIT}
    imposed = {
        edit.container: edit
        for edit in admission.edits
        if edit.field == "limits.cpu"
        and edit.container in lasting
        and (edit.before is None or edit.after < edit.before)
    }
    if imposed:
        limits = some(f"{name} {lasting[name].limits[CPU]}" for name in imposed if name)
        rule = next(iter(imposed.values())).rule
        yield Trap(
            "injected_limit",
            f"it gets a CPU limit that it did not ask for ({limits}; {rule}), so bursts can be throttled",
        )
    large = [each.requests[CPU] for each in lasting.values() if each.requests.get(CPU, Quantity()) >= _ONE_CPU]
    for policy in policies if large else ():
        faults = pin_faults(pod, policy)
        if len(faults) == 1 and not (is_pinnable(pod, policy) and any(size.is_whole for size in large)):
            yield Trap(
                "nearly_pinned", f"it is one field away from exclusive CPUs: {faults[0].message} ({faults[0].field})"
            )
            return
