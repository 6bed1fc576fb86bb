import subprocess

import pytest

from numaward.kubernetes.kubelet.search import find_kubelet_version
from numaward.model.errors import InputError
from numaward.model.kubelet import minor_version
from tests.support.allocating import live_root
from tests.support.machines import write_tree
from tests.support.needs import program

PROCESS = {"proc/7/cmdline": "/usr/bin/kubelet\0--v=2\0"}


def test_the_real_kubelets_version_is_what_it_prints():
    kubelet = program("kubelet")
    with live_root() as root:
        write_tree(root.path, PROCESS, {"proc/7/exe": kubelet})
        assert find_kubelet_version(root) == subprocess.check_output([kubelet, "--version"], text=True).split()[-1]


@pytest.mark.parametrize(
    ("content", "cgroup", "version"),
    [
        ("\0v1.33.5-gke.100\0 v1.72.0 ", "0::/system.slice", "v1.33.5-gke.100"),
        ("x" * ((1 << 20) - 4) + "\0v1.33.5\0", "", "v1.33.5"),
        ("\0v1.33.5\0v1.72.0\0", "", None),
        ("\0v1.33.5\0", "0::/kubepods/pod1", None),
    ],
    ids=["suffix", "across-chunks", "ambiguous", "in-a-pod"],
)
def test_the_program_is_found_by_its_path_too(content, cgroup, version):
    with live_root() as root:
        write_tree(root.path, PROCESS | {"usr/bin/kubelet": content, "proc/7/cgroup": cgroup})
        assert find_kubelet_version(root) == version


def test_versions_as_users_write_them():
    assert {minor_version(text) for text in ("1.34", "v1.34.3", "v1.34.1+k3s1", "1.34.2-eks-ab12")} == {"1.34"}
    with pytest.raises(InputError, match=r"write it like 1\.34"):
        minor_version("latest")
