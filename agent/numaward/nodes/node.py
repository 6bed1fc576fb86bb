"""The questions that commands ask of a node. `AgentNode`, `RootNode` and `SnapshotNode` answer them."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from numaward.diagnosis.recall import Recalled
from numaward.kubernetes.manifests.objects import WorkloadManifest
from numaward.model.allocation import Listing
from numaward.model.explanation import Explanation
from numaward.model.findings import Diagnosis
from numaward.model.history import Query
from numaward.model.pod import Pod
from numaward.model.preflight import PresentNode
from numaward.model.summary import NodeSummary

WINDOW_SECONDS = 5.0


class Wait(Protocol):
    def __call__(self, seconds: float, done: Callable[[], bool] = ..., /) -> None:
        """Sleeps that long, or until `done`. A command shows a progress bar meanwhile."""


class Node(Protocol):
    """Each method raises InputError if this node cannot answer, or AgentUnreachable."""

    def explain(self, workload: WorkloadManifest, running: Sequence[Pod] | None, node_name: str = "") -> Explanation:
        """Why the workload's pod is rejected or unpinned. `running` is the node's pods, for their requests."""

    def diagnose(self, target: str | None, seconds: float | None, wait: Wait) -> Diagnosis:
        """The findings about a pod, or the whole node.

        A running node is watched for `seconds`. Without them an agent gives its latest, and others take the default.
        """

    def now(self) -> float:
        """The Unix time from which spans count back, which for a snapshot is when it was taken."""

    def history(self, query: Query) -> Recalled:
        """The episodes that the query asks for."""

    def summary(self) -> NodeSummary: ...

    def present(self) -> PresentNode:
        """The machine, and the kubelet's settings and checkpoints, for `preflight`."""

    def save_snapshot(self, file: Path, seconds: float) -> None:
        """Save the node over `seconds`. The file appears only once it is whole."""

    def allocations(self, *, watch: bool) -> Iterator[tuple[Listing, float]]:
        """What the agent holds, with the Unix time of that. With `watch`, again after every change."""
