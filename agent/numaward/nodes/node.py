"""The questions that commands ask of a node. `AgentNode`, `RootNode` and `SnapshotNode` answer them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from numaward.kubernetes.manifests.objects import WorkloadManifest
from numaward.model.allocation import Listing
from numaward.model.explanation import Explanation
from numaward.model.findings import Diagnosis
from numaward.model.history import Episode
from numaward.model.pod import Pod


class Wait(Protocol):
    def __call__(self, seconds: float, done: Callable[[], bool] = ..., /) -> None:
        """Sleeps that long, or until `done`. A command shows a progress bar meanwhile."""


class Node(Protocol):
    """Each method raises InputError if this node cannot answer, or AgentUnreachable."""

    def explain(self, workload: WorkloadManifest, running: Sequence[Pod] | None, node_name: str = "") -> Explanation:
        """Why the workload's pod is rejected or unpinned. `running` is the node's pods, for their requests."""

    def diagnose(self, target: str | None, seconds: float, wait: Wait) -> Diagnosis:
        """The findings about a pod, or the whole node. A running node is watched for `seconds`."""

    def history(self, target: str | None, seconds: float) -> tuple[Sequence[Episode], str | None]:
        """The episodes of the last `seconds`, and why some may be missing."""

    def allocations(self, *, watch: bool) -> Iterator[tuple[Listing, float]]:
        """What the agent holds, with the Unix time of that. With `watch`, again after every change."""
