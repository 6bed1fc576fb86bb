"""Puts the checks together: the files, the settings, the checkpoints, the pods, and the way to roll it out."""

from collections.abc import Iterator

from numaward.model.gaps import Gap
from numaward.model.preflight import Concern, NodePods, Preflight, PresentNode, Proposal
from numaward.placement.policy import StartupRefusal, TopologyPolicy
from numaward.placement.preflight.checkpoints import judge_checkpoints
from numaward.placement.preflight.pods import judge_pods, shared_pool
from numaward.placement.preflight.rollout import rollout, threat_to_running_pods
from numaward.placement.preflight.settings_faults import settings_faults
from numaward.placement.preflight.traps import traps
from numaward.placement.releases import DEFAULT_RELEASE, RELEASES, release_of
from numaward.placement.startup import start_viewed_node
from numaward.placement.state import NodeState
from numaward.placement.view import kubelet_view

_FAILS_CGROUP_V1_FROM = (1, 35)


def preflight(proposal: Proposal, present: PresentNode, pods: NodePods | None, node_name: str | None) -> Preflight:
    """The verdict on a proposed configuration for this node and its pods. Raises `BudgetExceeded`."""
    view, release, wanted = kubelet_view(present.machine), release_of(present.kubelet_version), proposal.settings
    refused, nearest = settings_faults(view, release, wanted)
    node = start_viewed_node(view, nearest if refused else wanted, present.devices, release)
    faults = (*proposal.blockers, *refused, *_cgroup_v1(proposal, present))
    unchecked = list(_version_gaps(proposal, present))
    if isinstance(node, StartupRefusal):  # no settings at all would start on this machine
        return Preflight(release.version, False, faults, proposal.warnings, tuple(unchecked))

    checkpoints = list(judge_checkpoints(present, wanted, node.setup))
    stale = tuple(each.blocker for each in checkpoints if each.blocker)
    unchecked += [each.unchecked for each in checkpoints if each.unchecked]
    if refused:
        unchecked += [Gap("pods_not_judged")] if pods else []
        return Preflight(release.version, False, faults + stale, proposal.warnings, tuple(unchecked))

    judged = judge_pods(node, pods, _pinning_expected(node, present)) if pods else None
    pool = judged.shared_pool if judged else shared_pool(node)
    refusals = judged.blockers if judged else ()
    warnings = (*proposal.warnings, *traps(node, pool))
    gaps = dict.fromkeys((*node.unchecked, *(judged.unchecked if judged else ())))
    unchecked += [gap for gap in gaps if gap.code != "sparse_nodes_crash"]  # that one is among the warnings
    threat = threat_to_running_pods(present.settings, node.setup)
    steps = rollout([each.file for each in checkpoints if each.must_go], threat, node_name)
    return Preflight(
        release=release.version,
        starts=not (faults or stale),
        blockers=faults + stale + refusals,
        warnings=warnings,
        unchecked=tuple(unchecked),
        pods=judged.forecasts if judged else (),
        order_search=judged.search if judged else None,
        shared_pool=pool,
        rollout=() if faults or refusals else steps,
    )


def _pinning_expected(node: NodeState, present: PresentNode) -> bool:
    """Whether users expect pinning: the policy is static now or afterwards, or a topology policy is set."""
    policies = (
        present.settings and present.settings.cpu_policy,
        present.cpu_checkpoint and present.cpu_checkpoint.policy,
    )
    return (
        node.setup.policy.static_cpus or "static" in policies or node.setup.policy.topology is not TopologyPolicy.NONE
    )


def _cgroup_v1(proposal: Proposal, present: PresentNode) -> Iterator[Concern]:
    version = present.kubelet_version
    by_default = version is not None and tuple(map(int, version.split("."))) >= _FAILS_CGROUP_V1_FROM
    if present.cgroup_version == 1 and (proposal.fail_cgroup_v1 or (by_default and proposal.fail_cgroup_v1 is None)):
        refuser = "failCgroupV1" if proposal.fail_cgroup_v1 else f"kubelet {version}"
        problem = f"the node has cgroup v1, which {refuser} refuses"
        yield Concern("cgroup_v1", problem, "move the node to cgroup v2, or set failCgroupV1: false")


def _version_gaps(proposal: Proposal, present: PresentNode) -> Iterator[Gap]:
    version = present.kubelet_version
    if version is None and present.cgroup_version == 1 and proposal.fail_cgroup_v1 is None:
        yield Gap("version_unknown")
    if version and version not in RELEASES:
        yield Gap("version_not_modelled", version, DEFAULT_RELEASE.version)
