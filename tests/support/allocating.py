"""Requests, machines and roots for the tests of the allocator."""

import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from numaward.daemon.allocator.allocator import Allocator
from numaward.host.root import DirectoryRoot
from numaward.host.topology import read_machine
from numaward.model.allocation import AllocationRequest
from numaward.model.pod import Container, Pod, PodRef, Resources
from numaward.model.quantity import Quantity
from tests.support.machines import machine_root


def machine(*devices):
    return replace(read_machine(machine_root()), devices=devices)


def request(name="web", cpus=2, uid="", devices=None, **options):
    amounts = {"cpu": cpus, "memory": "64Mi"} | (devices or {})
    parsed = {resource: Quantity.parse(str(amount)) for resource, amount in amounts.items()}
    pod = Pod(PodRef("default", name, uid), (Container("app", Resources(parsed, parsed)),))
    return AllocationRequest(pod, **options)


def cpus_of(decision):
    assert decision.admitted, decision.message
    return decision.containers[0].cpus


@contextmanager
def running_allocator(state_dir, root=None, on=None, **options):
    allocator = Allocator(root or machine_root(), on or machine(), state_dir, **options)
    try:
        allocator.start()
        yield allocator
    finally:
        allocator.stop()


@contextmanager
def live_root():
    """An empty folder that passes for the running machine, with a path short enough for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        root = DirectoryRoot(Path(folder))
        root.live = True
        yield root


def until(allocator, condition):
    deadline = time.monotonic() + 30
    state = allocator.state
    while not condition(state):
        assert time.monotonic() < deadline, state
        state = allocator.wait_for_change(state.revision, 1)
    return state
