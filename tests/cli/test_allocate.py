"""`allocate`, `allocations` and `release`, against a real agent."""

import json
import signal
import subprocess
from datetime import datetime, timedelta

import pytest

from numaward.store import ledger
from tests.support.agent import emptied_afterwards, pod_manifest, prepared_agent, running_agent
from tests.support.commands import NUMAWARD, refusal, run, run_json, spawn

DEPLOYMENT = """
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  template:
    spec:
      containers:
        - {name: app, resources: {limits: {cpu: 2, memory: 1073741824}}}
        - {name: logs, resources: {limits: {cpu: 0.1, memory: 64Mi}}}
"""


@pytest.fixture(scope="module")
def shared_agent():
    with running_agent() as agent:
        yield agent


@pytest.fixture
def agent(shared_agent, monkeypatch):
    monkeypatch.setenv("NUMAWARD_SOCKET", str(shared_agent.socket))
    with emptied_afterwards(shared_agent):
        yield shared_agent


def test_a_pod_is_allocated_listed_and_released(agent):
    decision = json.loads(spawn("allocate", "-f", "-", "--ttl", "10m", "-o", "json", stdin=DEPLOYMENT).stdout)
    assert {name: each["cpus"] for name, each in decision["containers"].items()} == {"app": "1,9", "logs": None}
    assert (decision["admitted"], decision["reason"], decision["shared_cpus"]) == (True, None, "0,2-8,10-15")

    (held,) = run_json("allocations", "--socket", agent.query_socket)["allocations"]
    assert (held["id"], held["namespace"], held["name"]) == (decision["allocation_id"], "shop", "api")
    assert (held["containers"], held["holder"]) == (decision["containers"], {"kind": "caller", "pid": None})
    lifetime = datetime.fromisoformat(held["expires_at"]) - datetime.fromisoformat(held["created_at"])
    assert lifetime == timedelta(minutes=10)

    after = run_json("release", "shop/api")
    assert (after["released"], after["allocations"], after["shared_cpus"]) == ([held], [], "0-15")
    assert "Nothing is held for shop/api" in spawn("release", "shop/api").stdout


def test_the_text_shows_what_is_needed_to_release(agent):
    said = run("allocate", "--cpus", 2, "--memory", "1Gi", "--ttl", "3h").stdout
    (held,) = agent.client().allocations().allocations
    assert f"Held as {held.id}" in said
    header, row, _ = run("allocations", env={"COLUMNS": "80"}).stdout.splitlines()
    assert header.split()[-3:] == ["holder", "age", "expires"]
    assert row.split()[:6] == [held.id, "-", "1,9", "0", "-", "caller"]
    assert row.split()[-2:] in (["in", "2h"], ["in", "3h"])
    assert f"Released {held.id}: CPUs 1,9" in run("release", held.id).stdout


def test_a_dry_run_holds_nothing(agent):
    decision = run_json("allocate", "shop/api", "--cpus", 2, "--dry-run")
    assert (decision["admitted"], decision["allocation_id"]) == (True, None)
    assert not agent.client().allocations().allocations


@pytest.mark.parametrize(("cpu", "reason"), [(9, "TopologyAffinityError"), (-1, "invalid")])
def test_a_well_formed_no_is_status_1_with_a_decision(agent, cpu, reason):
    decision = run_json("allocate", "-f", "-", stdin=json.dumps(pod_manifest(cpu=cpu)), status=1)
    assert (decision["admitted"], decision["reason"], decision["shared_cpus"]) == (False, reason, "0-15")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["allocate"], "say what to place"),
        (["allocate", "-f", "-", "--cpus", "1"], "say what to place"),
        (["allocate", "--cpus", "1", "--ttl", "soon"], "--ttl"),
        (["allocate", "--cpus", "1", "--ttl", "999999999d"], "not between 0 and a year"),
        (["allocate", "--cpus", "1", "--memory", "4GB"], "write 4G or 4Gi"),
        (["release", ""], "names nothing"),
    ],
)
def test_bad_usage_is_status_2(agent, arguments, words):
    assert words in refusal(*arguments)


def test_a_malformed_manifest_is_named_with_its_file(agent, tmp_path):
    (tmp_path / "pod.json").write_text(json.dumps(pod_manifest(memory="4GB")))
    line = refusal("allocate", "-f", tmp_path / "pod.json")
    assert "pod.json" in line
    assert "spec.containers[0].resources.limits.memory" in line


def test_a_call_that_the_agent_turns_down_is_status_2(agent):
    agent.client().allocate(pod="shop/api", cpus=2)
    assert "release it first" in refusal("allocate", "shop/api", "--cpus", 4, "-o", "json")
    assert "only reads and dry runs" in refusal("release", "shop/api", "--socket", agent.query_socket)


@pytest.mark.parametrize("arguments", [["allocate", "--cpus", "1"], ["release", "a/b"], ["allocations", "--watch"]])
def test_an_unreachable_agent_is_status_3(tmp_path, arguments):
    line = refusal(*arguments, "--socket", tmp_path / "none.sock", "-o", "json", status=3)
    assert "none.sock: no agent answers here" in line


def test_a_watch_prints_each_change_until_it_is_interrupted(agent):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*NUMAWARD, "allocations", "--watch"], **pipes) as watch:
        try:
            assert watch.stdout.readline() == "No allocations.\n"
            agent.client().allocate(pod="shop/api", cpus=2)
            assert any("shop/api" in line for line in watch.stdout)
            watch.send_signal(signal.SIGINT)
            assert (watch.wait(60), watch.stderr.read().strip()) == (130, "")
        finally:
            watch.kill()


def test_a_manifest_with_a_name_that_the_api_server_refuses_holds_nothing(agent):
    manifest = json.dumps(pod_manifest("Bad_Name"))
    assert run_json("allocate", "-f", "-", "--socket", agent.socket, stdin=manifest, status=1)["reason"] == "invalid"
    assert run_json("allocations", "--socket", agent.socket)["allocations"] == []


def test_an_unreadable_ledger_is_not_listed_as_empty():
    with prepared_agent() as damaged:
        damaged.state_dir.mkdir()
        (damaged.state_dir / ledger.FILE_NAME).write_text("not a database, though long enough to be taken for one" * 9)
        assert run_json("allocations", "--socket", damaged.start().socket)["allocations"] is None
