import os
import socket
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from numaward.daemon.api.sockets import MAX_PATH_BYTES, bind, claim
from numaward.model.errors import InputError


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory() as short:
        yield Path(short)


def refusal(path):
    with pytest.raises(InputError) as raised, claim(path, "--socket"):
        pass
    assert str(raised.value).startswith(f"{path}: ")
    return str(raised.value)


@pytest.mark.parametrize("name", ["agent.sock", "a b?#%41é.sock"])
def test_a_socket_is_born_with_its_mode(folder, name):
    server = grpc.server(ThreadPoolExecutor(1))
    usual = os.umask(0)
    try:
        bind(server, folder / name, 0o660, "--socket")
    finally:
        assert os.umask(usual) == 0
    assert (folder / name).stat().st_mode == stat.S_IFSOCK | 0o660
    server.start()
    server.stop(None)


def test_a_stale_socket_goes_and_a_live_one_stays(folder):
    path = folder / "s"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen(0)
        for _ in range(3):  # by then its queue is full
            assert "another program is listening" in refusal(path)
    assert os.listdir(folder) == ["s"]
    with claim(path, "--socket"):
        assert not path.exists()
    assert os.listdir(folder) == []


@pytest.mark.parametrize("make", [Path.touch, Path.mkdir, lambda path: path.symlink_to("nowhere")])
def test_what_is_no_socket_is_never_removed(folder, make):
    make(folder / "s")
    assert "is not a socket" in refusal(folder / "s")
    assert os.listdir(folder) == ["s"]


def test_a_name_has_one_holder_even_before_it_is_bound(folder):
    with claim(folder / "s", "--socket"):
        assert "another agent" in refusal(folder / "s")
        assert "another agent" in refusal(folder / "s")


def test_the_longest_path_is_taken_and_a_longer_one_is_refused(folder):
    longest = Path(f"{folder}/".ljust(MAX_PATH_BYTES, "x"))
    with claim(longest, "--socket"), socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(longest))
    assert "at most 107 bytes, not 108; pass a shorter --socket" in refusal(Path(f"{longest}x"))


def test_a_folder_that_cannot_be_made_is_explained(folder):
    (folder / "file").touch()
    assert "Not a directory" in refusal(folder / "file" / "deeper" / "s")
