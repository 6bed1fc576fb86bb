"""Puts the checks together: the files, the settings, the checkpoints, the pods, and the way to roll it out."""

from collections.abc import Iterator
from dataclasses import replace

from numaward.model.gaps import Gap
from numaward.model.preflight import Concern, NodePods, Preflight, PresentNode, Proposal
from numaward.placement.gates import GROUP_GATES
from numaward.placement.policy import StartupRefusal, TopologyPolicy
from numaward.placement.preflight.checkpoints import judge_checkpoints, without_assumed
from numaward.placement.preflight.pods import judge_pods, shared_pool
from numaward.placement.preflight.rollout import UPGRADE_NEEDS_DRAIN, rollout, threat_to_running_pods
from numaward.placement.preflight.settings_faults import settings_faults
from numaward.placement.preflight.traps import traps
from numaward.placement.preflight.upgrade import upgrade_warnings
from numaward.placement.releases import DEFAULT_RELEASE, RELEASES, KubeletRelease, introduced_in, release_of
from numaward.placement.startup import start_viewed_node
from numaward.placement.state import NodeState
from numaward.placement.view import kubelet_view


def preflight(proposal: Proposal, present: PresentNode, pods: NodePods | None, node_name: str | None) -> Preflight:
    """The verdict on a proposed configuration and version for this node and its pods. Raises `BudgetExceeded`."""
    upgrade_from = present.kubelet_version if _changes_version(proposal, present) else None
    return replace(_judge(proposal, present, pods, node_name), upgrade_from=upgrade_from)


def _judge(proposal: Proposal, present: PresentNode, pods: NodePods | None, node_name: str | None) -> Preflight:
    version, upgrading = proposal.kubelet_version or present.kubelet_version, _changes_version(proposal, present)
    view, wanted = kubelet_view(present.machine), proposal.settings
    release = release_of(version) if version else DEFAULT_RELEASE
    refused, nearest = settings_faults(view, release, wanted)
    node = start_viewed_node(view, nearest if refused else wanted, present.devices, release)
    faults = (*proposal.blockers, *refused, *_cgroup_v1(proposal, present, release))
    unchecked, doubts = list[Gap](), (*proposal.unchecked, *_version_gaps(proposal, present, release))
    if isinstance(node, StartupRefusal):  # no settings at all would start on this machine
        return Preflight(release.version, False, faults, proposal.warnings, doubts)

    checkpoints = [without_assumed(each, proposal) for each in judge_checkpoints(present, wanted, node.setup)]
    stale = tuple(each.blocker for each in checkpoints if each.blocker)
    unchecked += [each.unchecked for each in checkpoints if each.unchecked]
    if refused:
        unchecked += [Gap("pods_not_judged")] if pods else []
        return Preflight(release.version, False, faults + stale, proposal.warnings, (*unchecked, *doubts))

    judged = judge_pods(node, pods, _pinning_expected(node, present)) if pods else None
    pool = judged.shared_pool if judged else shared_pool(node)
    refusals = judged.blockers if judged else ()
    warnings = (*proposal.warnings, *traps(node, pool))
    if upgrading and present.kubelet_version:
        warnings += tuple(upgrade_warnings(present, node, pods.pods if pods else ()))
    gaps = dict.fromkeys((*node.unchecked, *(judged.unchecked if judged else ())))
    unchecked += [gap for gap in gaps if gap.code != "sparse_nodes_crash"]  # that one is among the warnings
    threat = UPGRADE_NEEDS_DRAIN if upgrading else threat_to_running_pods(present.settings, node.setup)
    parts = [f"kubelet {version}"] * upgrading + ["the new configuration"] * (not proposal.keeps_settings)
    stale_files = [each.file for each in checkpoints if each.must_go]
    steps = rollout(stale_files, threat, node_name, " and ".join(parts) or f"kubelet {version}", present.kubelet_folder)
    return Preflight(
        release=release.version,
        starts=not (faults or stale),
        blockers=faults + stale + refusals,
        warnings=warnings,
        unchecked=tuple(dict.fromkeys((*unchecked, *doubts))),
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


def _cgroup_v1(proposal: Proposal, present: PresentNode, release: KubeletRelease) -> Iterator[Concern]:
    if present.cgroup_version != 1 or release.fails_cgroup_v1 is None:
        return
    unwritten = proposal.fail_cgroup_v1 is None or _may_be_old_default(proposal, present)
    if proposal.fail_cgroup_v1 or (release.fails_cgroup_v1 and unwritten):
        refuser = "failCgroupV1" if proposal.fail_cgroup_v1 else f"kubelet {release.version}"
        problem = f"the node has cgroup v1, which {refuser} refuses"
        yield Concern("cgroup_v1", problem, "move the node to cgroup v2, or set failCgroupV1: false")


def _may_be_old_default(proposal: Proposal, present: PresentNode) -> bool:
    """Whether `failCgroupV1: false` comes from a kubelet that reports it whether or not it is written."""
    reported = proposal.keeps_settings and present.settings_have_defaults and proposal.fail_cgroup_v1 is False
    return reported and not release_of(present.kubelet_version).fails_cgroup_v1


def _version_gaps(proposal: Proposal, present: PresentNode, release: KubeletRelease) -> Iterator[Gap]:
    on_v1, written = present.cgroup_version == 1, proposal.fail_cgroup_v1
    if not (proposal.kubelet_version or present.kubelet_version):
        if on_v1 and written is None:
            first = next(each.version for each in RELEASES.values() if each.fails_cgroup_v1)
            yield Gap("version_unknown", release.version, f", and kubelets from {first} refuse this node's cgroup v1")
        elif present.has_kubelet:
            yield from release_of(None).caveats
    yield from release.caveats
    if not _changes_version(proposal, present):
        return
    if on_v1 and release.fails_cgroup_v1 and _may_be_old_default(proposal, present):
        yield Gap("cgroup_v1_setting", release.version)
    if others := [
        gate for gate in proposal.settings.feature_gates if not introduced_in(gate) and gate not in GROUP_GATES.values()
    ]:
        yield Gap("gates_not_judged", release.version, ", ".join(others))


def _changes_version(proposal: Proposal, present: PresentNode) -> bool:
    """Whether a version is to be installed. One named beside new settings may be the unknown present one."""
    if present.kubelet_version is None:
        return proposal.keeps_settings
    return proposal.kubelet_version not in (None, present.kubelet_version)
