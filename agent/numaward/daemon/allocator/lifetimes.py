"""When an allocation ends by itself: its process has gone, its pod has gone for good, or its ttl has run out."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from numaward.host.proc.processes import has_ended
from numaward.host.root import Root
from numaward.host.root_watch import watched
from numaward.kubernetes.naming.log_links import running_pods
from numaward.model.allocation import Allocation, same_pod
from numaward.model.pod import PodRef

LOOK_SECONDS = 5.0
GRACE_SECONDS = 30.0  # a pod keeps its cgroup while its containers restart, so this need not cover a crash loop
BOOT_SECONDS = 600.0  # after a reboot no pod runs until the kubelet has brought it back


@dataclass(frozen=True)
class LifetimeChange:
    before: Allocation
    after: Allocation | None  # None: it ends
    why: str


class Lifetimes:
    """How long a pod has been missing is counted in memory, so a restart of the agent can only lengthen the grace."""

    def __init__(self, root: Root, kernel: Root) -> None:
        """`kernel` has the /proc of the agent's callers, which a made-up `root` does not."""
        self._root = watched(root)
        self._kernel = kernel
        self._looked_at = -math.inf
        self._missing_since: dict[str, float] = {}
        uptime = float((root.read("proc/uptime") or "inf").split()[0]) if root.live else math.inf
        self._booted_at = time.monotonic() - uptime

    def review(self, allocations: Sequence[Allocation], now: float, monotonic: float) -> list[LifetimeChange]:
        """`now` is Unix time, which a ttl needs in order to outlast the agent; the grace goes by `monotonic`."""
        changes = [
            LifetimeChange(each, None, "its process has ended")
            for each in allocations
            if each.holder.process and has_ended(self._kernel, each.holder.process)
        ]
        expired = {each.id: each for each in allocations if each.expires_at is not None and each.expires_at <= now}
        of_pods = [each for each in allocations if each.pod and not each.holder.process]
        # A pod that started since the last look must not lose its CPUs to the ttl.
        if of_pods and (expired or monotonic - self._looked_at >= LOOK_SECONDS):
            changes += self._review_pods(of_pods, monotonic)
        changed = {change.before.id for change in changes}
        return changes + [
            LifetimeChange(each, None, "its ttl ran out") for each in expired.values() if each.id not in changed
        ]

    def _review_pods(self, allocations: Sequence[Allocation], monotonic: float) -> list[LifetimeChange]:
        self._looked_at = monotonic
        missing_since, self._missing_since = self._missing_since, {}
        running = running_pods(self._root)
        if running is None:
            return []
        by_key: dict[str, list[PodRef]] = {}
        for pod in running:
            for key in (pod.uid, pod.name):
                by_key.setdefault(key, []).append(pod)
        some_unnamed = any(not pod.name for pod in running)

        changes = []
        for each in allocations:
            assert each.pod
            candidates = (*by_key.get(each.pod.uid or "/", ()), *by_key.get(each.pod.name or "/", ()))
            if any(same_pod(each.pod, pod) for pod in candidates):
                if not each.seen:
                    changes.append(LifetimeChange(each, replace(each, seen=True, expires_at=None), "its pod runs"))
            elif each.seen and (each.pod.uid or not some_unnamed):
                since = self._missing_since[each.id] = missing_since.get(each.id, monotonic)
                if monotonic - since >= GRACE_SECONDS and monotonic - self._booted_at >= BOOT_SECONDS:
                    changes.append(LifetimeChange(each, None, "its pod has gone"))
        return changes
