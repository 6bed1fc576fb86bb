from pathlib import Path

import pytest

from numaward.host.example import EXAMPLE_NAME, example_root, open_root_or_example
from numaward.host.root import DirectoryRoot
from numaward.host.topology import read_machine
from numaward.model.errors import InputError
from numaward.placement.view import kubelet_view


def test_the_kubelet_sees_the_example_as_the_kernel_does():
    machine = read_machine(example_root())
    view = kubelet_view(machine)
    assert (view.cpu_count, view.core_count, view.socket_count) == (64, 32, 2)
    assert (tuple(view.cores.values()), tuple(view.uncore_caches.values())) == (machine.cores, machine.l3_caches)
    assert {(device.kind, device.numa_node) for device in machine.devices} == {
        (kind, node) for kind in ("gpu", "nic") for node in (0, 1)
    }


def test_it_stands_in_for_this_machine_only(tmp_path, monkeypatch):
    monkeypatch.setattr(DirectoryRoot, "names", lambda root, path: [])
    assert open_root_or_example(Path("/")).name == EXAMPLE_NAME
    with pytest.raises(InputError, match="no sys/"):
        open_root_or_example(tmp_path)
