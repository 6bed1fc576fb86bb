"""The steps from the present configuration to the new one. numaward takes none of them."""

from collections.abc import Sequence

from numaward.model.kubelet import FOLDER
from numaward.model.preflight import RolloutStep
from numaward.model.settings import KubeletSettings
from numaward.placement.policy import CpuOption, StartupRefusal, TopologyPolicy, read_policy
from numaward.placement.state import NodeSetup

UNKNOWN_NODE = "NODE_NAME"
UPGRADE_NEEDS_DRAIN = "Kubernetes does not support a change of the kubelet's minor version under running pods"

_STRICTNESS = {TopologyPolicy.RESTRICTED: 1, TopologyPolicy.SINGLE_NUMA_NODE: 2}


def rollout(
    stale_files: Sequence[str], drain_because: str | None, node_name: str | None, what: str, folder: str = FOLDER
) -> tuple[RolloutStep, ...]:
    install = f"Install {what}"
    if not (stale_files or drain_because):
        restart = ("sudo", "systemctl", "restart", "kubelet")
        return (RolloutStep(f"{install} and restart the kubelet. No drain is needed.", (restart,)),)
    node = f"node/{node_name or UNKNOWN_NODE}"  # the prefix keeps any name from being read as a flag
    why = "the kubelet is about to forget where its pods run" if stale_files else drain_because
    steps = [RolloutStep(f"Drain the node, since {why}.", (("kubectl", "drain", node, "--ignore-daemonsets"),))]
    if stale_files:
        stop = ("sudo", "systemctl", "stop", "kubelet")
        removals = (("sudo", "rm", "-f", f"/{folder}/{name}") for name in stale_files)
        noun = "checkpoints" if len(stale_files) > 1 else "checkpoint"
        steps.append(RolloutStep(f"On the node, stop the kubelet and remove its {noun}.", (stop, *removals)))
    verb = "start" if stale_files else "restart"
    steps.append(RolloutStep(f"{install} and {verb} the kubelet.", (("sudo", "systemctl", verb, "kubelet"),)))
    return (*steps, RolloutStep("Once the node is Ready, let pods back.", (("kubectl", "uncordon", node),)))


def threat_to_running_pods(current: KubeletSettings | None, setup: NodeSetup) -> str | None:
    """Why a restart might refuse running pods, or None. `HandlePodAdditions` admits them again under the new rules."""
    try:
        old = read_policy(current or KubeletSettings(), setup.release)  # where the old rules are unknown, all are new
    except StartupRefusal:
        old = read_policy(KubeletSettings(), setup.release)
    new = setup.policy
    was, becomes = _STRICTNESS.get(old.topology, 0), _STRICTNESS.get(new.topology, 0)
    if becomes > was or (becomes and new.pod_scope and not old.pod_scope):
        return f"a restart can refuse running pods that {new.topology} finds misplaced"
    if CpuOption.FULL_CORES in new.cpu_options - old.cpu_options:
        return f"a restart can refuse running pods under {CpuOption.FULL_CORES}"
    return None
