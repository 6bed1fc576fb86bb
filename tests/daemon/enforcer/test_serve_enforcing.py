"""`serve --enforce` as a process: its flags, and what gRPC, metrics and diagnosis then say."""

import functools
import itertools
import json
import shutil
import signal

import pytest

from tests.support.agent import pod_manifest, prepared_agent, wait_until
from tests.support.commands import refusal, run, run_json
from tests.support.enforcing import ALL, cpus
from tests.support.machines import write_tree
from tests.support.nri import running_runtime


@pytest.mark.slow
def test_a_running_agent_pins_reports_and_hands_back(tmp_path):
    (kubelet := tmp_path / "kubelet.yaml").write_text("cpuManagerPolicy: none\n")
    options = "--kubelet-config", kubelet, "--diagnose-interval", "1s", "--enforce", "nri"
    with prepared_agent(*options) as agent, running_runtime(agent.root) as runtime:
        agent.arguments += ["--nri-socket", runtime.socket]
        client = agent.start().client()
        runtime.wait_synchronized()
        web, db = runtime.run("web"), runtime.run("db", "Guaranteed", 2)
        runtime.run("wide", "Guaranteed", 10)

        (listed,) = run_json("allocations", "--socket", agent.socket)["allocations"]
        assert (listed["holder"]["kind"], listed["enforced"]) == ("nri", True)
        assert listed["containers"]["app"]["cpus"] == str(cpus(db))
        wait_until(lambda: any("shop/wide" in each for each in client.status().warnings))
        explained = run_json("explain", "-f", "-", "--socket", agent.socket, stdin=json.dumps(pod_manifest()))
        assert explained["explanation"].startswith("Admitted and pinned")
        for line in (
            "numaward_enforcement_connected 1",
            "numaward_enforcement_drifted_containers 0",
            'numaward_enforcement_call_duration_seconds_count{method="CreateContainer"} 3',
            'reason="no_room"} 1',
        ):
            wait_until(lambda line=line: line in agent.get("/metrics"))

        pinned, seconds = cpus(db), itertools.count(1)

        def found(rule):
            """A second passes on the node, in which the pod is throttled throughout."""
            now = next(seconds)
            stat = f"usage_usec 1\nnr_periods {10 * now}\nnr_throttled {10 * now}\nthrottled_usec {1000 * now}\n"
            write_tree(agent.root, {"proc/uptime": f"{now} 0\n", f"sys/fs/cgroup{db.pod.cgroup_parent}/cpu.stat": stat})
            return next((each for each in client.diagnose().findings if each.rule == rule), None)

        finding = wait_until(lambda: found("pinned-with-quota"))
        assert "its pod's quota" in finding.summary and "NRI cannot lift" in finding.advice.text

        runtime.shut_down()
        runtime.disturb(db, "0-15")
        wait_until(lambda: found("pin-not-applied"))
        wait_until(lambda: "numaward_enforcement_connected 0" in agent.get("/metrics"))
        runtime.restart()
        assert cpus(db) == pinned

        assert agent.stop(signal.SIGTERM) == 0
        assert len(cpus(db)) == 2 and cpus(web) == ALL - cpus(db)
        agent.arguments += ["--enforce", "undo"]
        agent.start()
        wait_until(lambda: cpus(db) == cpus(web) == ALL)
        assert not agent.client().allocations().allocations


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--enforce nri --owner agent --kubelet-config STATIC", "the kubelet's CPU policy is static"),
        ("--enforce nri --owner kubelet", "does not go with --owner kubelet"),
        ("--enforce nri --policy NONE", "it pins nothing"),
        ("--bind-memory", "--bind-memory needs --enforce nri"),
    ],
)
def test_what_cannot_be_enforced_is_refused_at_the_start(tmp_path, options, words):
    files = {"STATIC": tmp_path / "static.yaml", "NONE": tmp_path / "none.yaml"}
    for name, file in files.items():
        file.write_text(f"cpuManagerPolicy: {name.lower()}\n")
    with prepared_agent(*(files.get(word, word) for word in options.split())) as agent:
        assert words in refusal(*agent.arguments)
        assert not agent.state_dir.exists()


def test_commands_that_read_the_node_agree_with_the_agent(tmp_path):
    config = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncpuManagerPolicy: none\n"
    with prepared_agent("--enforce", "nri") as agent, running_runtime(agent.root) as runtime:
        write_tree(agent.root, {"var/lib/kubelet/config.yaml": config})
        agent.arguments += ["--nri-socket", runtime.socket]
        client = agent.start().client()
        runtime.wait_synchronized()
        runtime.run("web")
        db = runtime.run("db", "Guaranteed", 2)
        wait_until(lambda: client.status().enforcing)
        for second in (1, 6):
            stat = f"usage_usec 1\nnr_periods {10 * second}\nnr_throttled {10 * second}\nthrottled_usec {second}000\n"
            files = {"proc/uptime": f"{second} 0\n", f"sys/fs/cgroup{db.pod.cgroup_parent}/cpu.stat": stat}
            shutil.copytree(write_tree(agent.root, files), tmp_path / str(second), symlinks=True)
        snapshot, ledger = tmp_path / "node.tar.xz", ["--state-dir", agent.state_dir]
        assert run("snapshot", snapshot, "--root", agent.root, "--socket", agent.socket, *ledger).returncode == 0

        opted_out = pod_manifest("other")
        opted_out["metadata"]["annotations"] = {"numaward/pin": "false"}
        for manifest, start in ((pod_manifest(), "Admitted and pinned"), (opted_out, "Admitted, but not pinned")):
            asked = functools.partial(run_json, "explain", "-f", "-", stdin=json.dumps(manifest))
            assert asked("--socket", agent.socket) == asked("--root", snapshot)
            assert asked("--root", snapshot)["explanation"].startswith(start)
        for source in (["--root", agent.root], ["--root", agent.root, *ledger], ["--root", snapshot]):
            pinned = {each["pod"]: each["pinned"] for each in run_json("top", *source)["containers"]}
            assert pinned == {"db": True, "web": False}
        findings = run_json("diagnose", "--from", tmp_path / "1", "--to", tmp_path / "6")["findings"]
        assert ("pinned-with-quota", "db") in [(each["rule"], each["pod"]) for each in findings]
        runtime.disturb(db, "0-15")  # only the ledger now tells of the pin
        shutil.copytree(agent.root, tmp_path / "drifted", symlinks=True)
        write_tree(agent.root, {"proc/uptime": "11 0\n"})
        findings = run_json("diagnose", "--from", tmp_path / "drifted", "--to", agent.root, *ledger)["findings"]
        assert "pin-not-applied" in [each["rule"] for each in findings]
