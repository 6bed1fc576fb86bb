"""The one writer of allocations: it decides, commits to the ledger, and only then publishes a new state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from numaward.daemon.allocator_state import AllocatorState
from numaward.host.root import Root
from numaward.model.allocation import Allocation, AllocationRequest, Owner
from numaward.model.decision import Decision, ResourceHints
from numaward.model.machine import Machine
from numaward.model.pod import Pod, PodRef
from numaward.model.settings import KubeletSettings


class Allocator:
    """Calls raise the errors of `allocator_errors`. A refusal is no error: it is a Decision."""

    state: AllocatorState

    def __init__(
        self,
        root: Root,
        machine: Machine,
        state_dir: Path,
        owner_override: Owner | None = None,
        policy: KubeletSettings | None = None,
        kubelet_config: Sequence[Path] = (),
        on_error: Callable[[str], None] = lambda source: None,
    ) -> None:
        """Lock the state folder, load the ledger and publish a first state. Raises InputError.

        `policy` is the agent's own (None: the default). `kubelet_config` is read again now and then.
        `on_error` is told the source ("ledger", "podresources", "kubelet_config", "allocator") of each failure, to
        count it; the allocator logs it.
        """
        raise NotImplementedError

    def allocate(self, request: AllocationRequest) -> Decision:
        raise NotImplementedError

    def release(self, target: str | PodRef) -> tuple[Allocation, ...]:
        """End an allocation by its id or its pod, and return what ended: nothing, the second time."""
        raise NotImplementedError

    def hints(self, pod: Pod, limit: int) -> tuple[ResourceHints, ...]:
        raise NotImplementedError

    def wait_for_change(self, revision: int, timeout: float) -> AllocatorState:
        """The state, once its revision is another, the time is up or the allocator has stopped."""
        raise NotImplementedError

    def set_machine(self, machine: Machine) -> None:
        raise NotImplementedError

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        """Also closes the ledger and unlocks the state folder; safe without `start`, and twice."""
        raise NotImplementedError

    def advancing(self) -> bool:
        raise NotImplementedError
