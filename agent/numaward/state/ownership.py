"""Who owns the CPUs. Every doubt falls to the kubelet, since two writers of a cpuset fight."""

from dataclasses import dataclass

from numaward.model.allocation import Owner
from numaward.model.kubelet import KubeletFacts


@dataclass(frozen=True)
class Ownership:
    owner: Owner
    reason: str
    cure: str = ""  # where the owner is only assumed

    def __str__(self) -> str:
        return f"{self.reason}; {self.cure}" if self.cure else self.reason


def detect_owner(kubelet: KubeletFacts) -> Ownership:
    """The owner, by the running kubelet's word before its configuration, which may have been edited since."""
    if not kubelet.present:
        return Ownership(Owner.AGENT, "there is no kubelet on this machine")
    if kubelet.resources and kubelet.resources.allocatable.cpus:
        return Ownership(Owner.KUBELET, "the kubelet's CPU policy is static, by its PodResources service")
    if kubelet.was_static:
        return Ownership(
            Owner.KUBELET, "the kubelet's CPU policy was static when it last told, and it may be restarting"
        )
    if kubelet.resources:
        return Ownership(Owner.AGENT, "the kubelet's CPU policy is none, by its PodResources service")
    if kubelet.was_none and not known_static(kubelet):
        return Ownership(Owner.AGENT, "the kubelet's CPU policy was none when it last told")
    if kubelet.unasked:
        return Ownership(Owner.KUBELET, "there is a kubelet, and it has not yet told its CPU policy")
    if kubelet.settings:
        policy = kubelet.settings.cpu_policy
        owner = Owner.AGENT if policy == "none" else Owner.KUBELET
        return Ownership(owner, f"the kubelet's CPU policy is {policy}, by its configuration")
    return Ownership(
        Owner.KUBELET,
        f"there is a kubelet, and its CPU policy is unknown: {kubelet.resources_problem}, and "
        f"{kubelet.settings_problem}",
        "name its configuration with --kubelet-config, or pass --owner",
    )


def choose_owner(kubelet: KubeletFacts, override: Owner | None) -> Ownership:
    detected = detect_owner(kubelet)
    if override is None or override is detected.owner:
        return detected
    return Ownership(override, f"--owner {override} was given, although {detected.reason}")


def known_static(kubelet: KubeletFacts) -> str | None:
    """What shows that the kubelet pins CPUs itself, if anything does."""
    if kubelet.was_static or (kubelet.resources and kubelet.resources.allocatable.cpus):
        return detect_owner(kubelet).reason
    # One that has just started offers no CPUs yet, so its answer does not outweigh these.
    if kubelet.settings and kubelet.settings.cpu_policy == "static":
        return "the kubelet's CPU policy is static, by its configuration"
    if kubelet.cpu_checkpoint and kubelet.cpu_checkpoint.policy == "static":
        return "the kubelet's CPU policy is static, by its checkpoint"
    return None


def enforcement_blocker(kubelet: KubeletFacts, override: Owner | None) -> str | None:
    """Why no container may be changed. `--owner agent` settles a doubt, but not a fact or an answer under way."""
    ownership = choose_owner(kubelet, None if kubelet.unasked else override)
    return known_static(kubelet) or (str(ownership) if ownership.owner is Owner.KUBELET else None)
