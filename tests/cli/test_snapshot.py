import os
import pty
import resource
import subprocess

import pytest

from numaward.host.archive import open_root
from numaward.snapshot.capture import archive_of, capture
from tests.support.agent import running_agent
from tests.support.commands import NUMAWARD, refusal, run, run_json
from tests.support.needs import REPOSITORY, shared
from tests.support.nodes import CAPTURES, window_of

EXAMPLES = REPOSITORY / "examples"
NODE = CAPTURES / "v2-systemd-t1.tar.xz"
FORMAT_1 = REPOSITORY / "tests/data/snapshots/format-1.tar.xz"


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    file = tmp_path_factory.mktemp("snapshot") / "node.tar.xz"
    done = run("snapshot", file, "--root", NODE)
    assert (done.returncode, done.stdout[:5]) == (0, "Saved"), done.stderr
    assert "one sample only" in done.stderr
    return file


@pytest.mark.parametrize(
    "command",
    [
        ["topology"],
        ["simulate", EXAMPLES / "scenario.yaml"],
        ["explain", "-f", EXAMPLES / "pinned-pod.yaml"],
        ["preflight", "--kubelet-config", EXAMPLES / "kubelet-config.yaml"],
        ["diagnose"],
        ["top"],
    ],
    ids=lambda command: command[0],
)
def test_each_command_answers_as_on_the_root(snapshot, command):
    there, here = (run(*command, "--root", root, "-o", "json") for root in (NODE, snapshot))
    assert there.stdout.startswith("{"), there.stderr
    assert (here.returncode, here.stdout) == (there.returncode, there.stdout)


def test_diagnose_answers_as_on_the_two_roots(tmp_path):
    first, second = (shared(f"nodes/v1-cgroupfs-t{n}.tar.xz") for n in (0, 1))
    (tmp_path / "node").write_bytes(archive_of(capture(open_root(second), 0, earlier=open_root(first))))
    expected = run_json("diagnose", "--from", first, "--to", second)
    assert expected["findings"]
    assert run_json("diagnose", "--root", tmp_path / "node") == expected


def test_the_agents_ledger_goes_along_whether_it_runs_or_not(tmp_path):
    running, stopped, asked = tmp_path / "running", tmp_path / "stopped", tmp_path / "asked"
    explain = ("explain", "-f", EXAMPLES / "pinned-pod.yaml")
    with running_agent() as agent:
        take = ("--root", agent.root, "--state-dir", agent.state_dir)
        agent.client().allocate(pod="shop/api", cpus=6)
        assert run("snapshot", running, *take, "--socket", agent.query_socket).returncode == 0
        assert "--state-dir" in run("snapshot", asked, "--root", agent.root, "--socket", agent.socket).stderr
        listing = run_json("allocations", "--socket", agent.socket)
        assert run_json("allocations", "--root", running) == listing
        assert run_json(*explain, "--root", running) == run_json(*explain, "--socket", agent.socket)
        agent.client().allocate(pod="shop/web", cpus=2)
        agent.kill()
        assert run("snapshot", stopped, *take).returncode == 0
    assert [each["name"] for each in run_json("allocations", "--root", stopped)["allocations"]] == ["api", "web"]


def test_an_agent_serves_a_snapshot_with_its_diagnosis_and_history():
    with running_agent(root=FORMAT_1) as agent:
        assert [each.model for each in agent.client().topology().devices] == ["Example GPU"]
        assert [each.finding.subject.pod for each in agent.client().findings(since=3600).episodes] == ["api"]
        assert run_json("diagnose", "--socket", agent.socket) == run_json("diagnose", "--root", FORMAT_1)


def test_the_stored_gpus_and_limit_advice_are_used():
    assert [each["model"] for each in run_json("topology", "--root", FORMAT_1)["devices"]] == ["Example GPU"]
    assert [each.high_cores for each in window_of(open_root(FORMAT_1)).limit_advice.values()] == [4]


def test_standard_output_gets_the_archive_and_nothing_else(tmp_path):
    done = subprocess.run([*NUMAWARD, "snapshot", "-", "--root", NODE], capture_output=True, check=True)
    (tmp_path / "node").write_bytes(done.stdout)
    assert done.stdout.endswith(b"YZ")
    assert open_root(tmp_path / "node").exists("numaward/manifest.json")


def test_a_terminal_gets_no_archive():
    ours, theirs = pty.openpty()
    done = subprocess.run([*NUMAWARD, "snapshot", "-", "--root", NODE], stdout=theirs, stderr=subprocess.PIPE)
    os.close(ours)
    os.close(theirs)
    assert (done.returncode, b"is a terminal" in done.stderr) == (2, True)


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    (tmp_path / "node").write_text("good")
    done = subprocess.run(
        [*NUMAWARD, "snapshot", tmp_path / "node", "--root", NODE],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert (done.returncode, b"cannot be written" in done.stderr) == (2, True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["good"]


def test_bad_usage(tmp_path, snapshot):
    new = tmp_path / "new"
    assert "is a folder" in refusal("snapshot", tmp_path, "--root", NODE)
    assert "folder is missing" in refusal("snapshot", new / "node", "--root", NODE)
    assert "would be lost" in refusal("snapshot", snapshot, "--root", snapshot)
    assert "snapshot already" in refusal("snapshot", new, "--root", snapshot)
    assert "no agent" in refusal("snapshot", new, "--root", NODE, "--socket", tmp_path / "none", status=3)
    assert "holds no ledger" in refusal("allocations", "--root", snapshot)
    assert not new.exists()
