import contextlib
import os
import signal
import socket
import stat
import subprocess
import sys

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from numaward.client import Client, Unreachable
from numaward.host.example import EXAMPLE_NAME
from tests.support.agent import prepared_agent, running_agent
from tests.support.commands import refusal, run_json


def numaward_after(statement):
    """The command, in a process where `statement` has first changed what cannot be arranged from outside."""
    return [sys.executable, "-c", f"{statement}\nfrom numaward.cli.main import main\nmain()"]


@pytest.fixture(scope="module")
def first():
    with running_agent() as agent:
        yield agent


@pytest.fixture
def second():
    with prepared_agent() as agent:
        yield agent


def failed_start(agent, *options):
    line = refusal(*agent.arguments, *options)
    assert os.listdir(agent.folder) == ["root"]
    return line


def test_the_sockets_are_private_and_http_answers(first):
    assert first.socket.stat().st_mode == stat.S_IFSOCK | 0o600
    assert first.query_socket.stat().st_mode == stat.S_IFSOCK | 0o660
    assert first.get("/healthz") == first.get("/readyz") == "ok\n"


@pytest.mark.slow
def test_the_commands_that_it_suggests_work_when_pasted(first):
    *commands, curl = first.output.partition("another terminal:\n")[2].splitlines()
    done = subprocess.run(["sh", "-ec", "\n".join(commands)], capture_output=True, text=True, cwd="/", timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Released default/demo" in done.stdout
    assert curl.split()[-1] == f"http://{first.address}/metrics"


@pytest.mark.parametrize(
    ("flag", "taken", "words"),
    [
        ("--socket", "socket", "another agent is serving here; stop it, or pass another --socket"),
        ("--query-socket", "query_socket", "pass another --query-socket"),
        ("--state-dir", "state_dir", "another agent is using this state folder"),
        ("--metrics-address", "address", "Address already in use"),
    ],
)
@pytest.mark.slow
def test_a_second_agent_takes_nothing_from_the_first(first, second, flag, taken, words):
    line = failed_start(second, flag, getattr(first, taken))
    assert words in line
    assert str(getattr(first, taken)) in line
    client = first.client()
    assert client.release(client.allocate(cpus=1).allocation_id)
    assert first.client(query=True).status().version


@pytest.mark.slow
def test_two_agents_may_keep_their_sockets_in_one_folder(first):
    beside = first.socket.with_name("other.sock")
    with running_agent("--socket", beside) as other, Client(f"{beside}.d/query.sock") as query:
        assert query.status().root == str(other.root)
        assert first.client(query=True).status().root == str(first.root)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--root", "{folder}/none"], "No such file"),
        (["--socket", "{folder}/" + "x" * 120], "pass a shorter --socket"),
        (["--socket", "{folder}/root"], "is not a socket"),
        (["--query-socket", "{folder}/run/agent.sock"], "it is the main socket too"),
        (["--metrics-address", "9747"], "is not HOST:PORT"),
        (["--kubelet-config", "{folder}/none.yaml"], "none.yaml"),
    ],
)
@pytest.mark.slow
def test_a_bad_start_is_one_line_and_leaves_nothing(second, options, words):
    assert words in failed_start(second, *(option.format(folder=second.folder) for option in options))


def test_a_policy_is_followed_or_refused_at_the_start(second, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text("kind: KubeletConfiguration\ncpuManagerPolicy: statik\n")
    assert "statik" in failed_start(second, "--policy", policy)
    policy.write_text("kind: KubeletConfiguration\ncpuManagerPolicy: static\nreservedSystemCPUs: '0-3'\n")
    with running_agent("--policy", policy, "--log-level", "error") as agent:
        assert agent.client().allocate(cpus=12).containers[0].cpus == "4-15"
        assert agent.log == ""


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
@pytest.mark.slow
def test_a_signal_ends_it_cleanly_whoever_is_attached(how):
    with running_agent() as agent, contextlib.ExitStack() as attached:
        watches = [agent.client(query=query).watch() for query in (False, True)]
        channel = attached.enter_context(grpc.insecure_channel(f"unix:{agent.socket}"))
        health = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        for stream in (*watches, health):
            next(stream)
        attached.enter_context(socket.socket(socket.AF_UNIX)).connect(str(agent.query_socket))
        attached.enter_context(socket.create_connection(agent.address.split(":")))

        assert agent.stop(how) == 0
        assert [line.split()[1] for line in agent.log.splitlines()] == ["INFO", "INFO"]
        assert [path for path in agent.socket.parent.rglob("*") if not path.is_dir()] == []
        for watch in watches:
            with pytest.raises(Unreachable):
                next(watch)


@pytest.mark.slow
def test_without_root_a_client_finds_the_agent_unaided():
    as_user = numaward_after("import os; os.geteuid = lambda: 1000")
    with prepared_agent(command=as_user) as agent:
        agent.env |= {"XDG_RUNTIME_DIR": str(agent.folder / "run"), "XDG_STATE_HOME": str(agent.state_dir)}
        agent.arguments = ["serve", "--root", agent.root, "--metrics-address", "127.0.0.1:0"]
        agent.start()
        subprocess.run([*as_user, "allocate", "--cpus", "1"], env=agent.env, check=True, timeout=120)
        assert run_json("allocations", "--socket", agent.folder / "run/numaward/agent.sock")["allocations"]
        (ledger,) = agent.state_dir.rglob("ledger.db")
        assert ledger.parent.parent == agent.state_dir / "numaward" / "roots"  # not that of the machine itself


def test_without_sys_it_serves_the_example_from_a_ledger_of_its_own():
    no_sys = numaward_after("from numaward.host.root import DirectoryRoot; DirectoryRoot.names = lambda *_: []")
    with running_agent(root="/", command=no_sys) as agent:
        assert "There is no /sys here" in agent.output
        assert f"is serving {EXAMPLE_NAME}: 64 CPUs on 2 NUMA nodes" in agent.output
        (container,) = agent.client().allocate(cpus=4, gpus=2).containers
        assert {device.numa_nodes for device in container.devices} == {container.numa_nodes}
        assert os.listdir(agent.state_dir) == ["example"]
