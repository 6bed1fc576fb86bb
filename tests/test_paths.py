from pathlib import Path

import pytest

from numaward import paths


@pytest.fixture
def user(monkeypatch, tmp_path):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    monkeypatch.setattr(paths, "SYSTEM_SOCKET", tmp_path / "system" / "agent.sock")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.delenv("XDG_RUNTIME_DIR", raising=False)


def test_root_uses_the_system_folders(monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 0)
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/run/user/0")
    assert paths.default_socket() == Path("/run/numaward/agent.sock")
    assert paths.default_state_dir() == Path("/var/lib/numaward")


def test_a_user_gets_the_xdg_folders(user, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/run/user/1000")
    monkeypatch.setenv("XDG_STATE_HOME", "/data/state")
    assert paths.default_socket() == Path("/run/user/1000/numaward/agent.sock")
    assert paths.default_state_dir() == Path("/data/state/numaward")


def test_without_a_usable_runtime_folder_the_socket_is_at_home(user, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_RUNTIME_DIR", "relative")
    assert paths.default_socket() == tmp_path / ".local/state/numaward/agent.sock"


def test_a_client_prefers_its_own_agent_then_the_systems(user):
    assert paths.find_socket() == paths.default_socket()
    for path in (paths.query_socket_beside(paths.SYSTEM_SOCKET), paths.SYSTEM_SOCKET, paths.default_socket()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        assert paths.find_socket() == path


def test_sockets_in_one_folder_get_query_folders_of_their_own():
    folders = {paths.query_socket_beside(Path("/run") / name).parent for name in ("a", "a.sock", "a.socket")}
    assert len(folders) == 3
    assert {folder.parent for folder in folders} == {Path("/run")}
