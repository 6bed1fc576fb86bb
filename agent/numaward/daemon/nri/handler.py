"""What a session asks of the code that decides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from numaward.model.runtime import CpuUpdate, Creation, RuntimeContainer, RuntimePod, RuntimeResources


class ContainerRefused(Exception):
    """Raised by `create_container` to fail the creation on purpose. Its text reaches the pod's events."""


class Handler(Protocol):
    """Called on one thread, a call at a time, while every container operation on the node waits.

    If a call raises or is late, the runtime gets an empty success, so what the handler meant to send is lost, and
    events that come while it is late are not delivered. `disconnected`, `connected` and `synchronize` then follow.
    No event is delivered on a connection until `synchronize` has returned in time.
    """

    def connected(self, runtime: str) -> None:
        """`runtime` is its name and version."""

    def disconnected(self) -> None:
        """Follows each `connected`, also when the session is stopped."""

    def synchronize(self, pods: Sequence[RuntimePod], containers: Sequence[RuntimeContainer]) -> Sequence[CpuUpdate]:
        """Every live container. The pods include stopped ones, and nothing marks them."""

    def run_pod(self, pod: RuntimePod) -> None: ...

    def stop_pod(self, pod: RuntimePod) -> None: ...

    def remove_pod(self, pod: RuntimePod) -> None: ...

    def create_container(self, pod: RuntimePod, container: RuntimeContainer) -> Creation: ...

    def post_start(self, pod: RuntimePod, container: RuntimeContainer) -> None:
        """From now on, updates reach the container's cgroup."""

    def update_container(
        self, pod: RuntimePod, container: RuntimeContainer, wanted: RuntimeResources
    ) -> Sequence[CpuUpdate]:
        """The kubelet is changing it to `wanted`. An update for this same container is laid over that."""

    def stop_container(self, pod: RuntimePod, container: RuntimeContainer) -> Sequence[CpuUpdate]:
        """Also when it exits by itself, or its creation fails. Its state may still read as running."""

    def remove_container(self, pod: RuntimePod, container: RuntimeContainer) -> None: ...
