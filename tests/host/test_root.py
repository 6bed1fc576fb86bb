"""A folder and a tree in memory must look alike."""

import os
from pathlib import Path

import pytest

from numaward.host import root as roots
from numaward.host.root import DirectoryRoot, MemoryRoot
from tests.support.machines import write_tree

FILES = {"sys/a/one": "1\n", "sys/a/deep/two": "2\n", "sys/long": "x" * 200_000}
LINKS = {"sys/b/near": "../a", "sys/b/far": "near/deep", "sys/dangling": "gone", "sys/loop": "loop"}


@pytest.fixture(params=["folder", "memory"])
def root(request, tmp_path):
    return MemoryRoot(FILES, LINKS) if request.param == "memory" else DirectoryRoot(write_tree(tmp_path, FILES, LINKS))


def test_files_are_read_whole_and_through_links(root):
    assert root.read("sys/long") == FILES["sys/long"]
    assert (root.read("sys/b/far/two"), root.read("sys/b/far/../one")) == ("2\n", "1\n")
    assert not root.live


def test_listings(root):
    assert sorted(root.names("sys/b/near")) == ["deep", "one"]
    assert (root.folders("sys/a"), root.folders("sys/b")) == (["deep"], [])
    assert (root.link_target("sys/b/near"), root.link_target("sys/a/one")) == ("../a", None)


@pytest.mark.parametrize("path", ["sys/missing", "sys/dangling", "sys/loop", "sys/a/one/below"])
def test_what_is_missing_reads_as_nothing(root, path):
    assert (root.read(path), root.names(path), root.folders(path), root.exists(path)) == (None, [], [], False)


def test_a_folder_is_not_a_file(root):
    assert (root.exists("sys/a"), root.read("sys/a")) == (True, None)


def test_links_in_memory_never_lead_out():
    root = MemoryRoot({"etc/name": "inside"}, {"sys/absolute": "/etc/name", "sys/up": "../../../etc/name"})
    assert root.read("sys/absolute") == root.read("sys/up") == "inside"


def test_a_pipe_or_an_oversized_file_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(roots, "MAX_FILE_BYTES", 1000)
    root = DirectoryRoot(write_tree(tmp_path, FILES))
    os.mkfifo(tmp_path / "pipe")
    assert (root.read("pipe"), root.read("sys/long")) == ("", None)


@pytest.mark.skipif(not Path("/sys/devices/system/cpu").exists(), reason="needs Linux")
def test_the_running_kernels_files_are_live_wherever_they_appear(tmp_path):
    assert DirectoryRoot(Path("/")).live
    assert DirectoryRoot(write_tree(tmp_path, {}, {"sys": "/sys"})).live
