"""`plan` with --node and --load, as a user runs it."""

import json
import os
import pty
import subprocess

import pytest

from kubeletref.machines import write_archive
from numaward.model.errors import InputError
from numaward.nodes.hosts import read_hosts
from tests.support.commands import NUMAWARD, run, run_json
from tests.support.machines import SMALL, machine_tree, write_tree
from tests.support.needs import REPOSITORY
from tests.support.planning import node_manifest, workload

EXAMPLES = REPOSITORY / "examples"
SICK_NODE = ("--node", EXAMPLES / "sick-node.tar.xz")


def test_the_scheduling_example_pins_the_cache_and_refuses_the_job():
    result = run_json("plan", "-f", EXAMPLES / "plan/scheduling.yaml", *SICK_NODE, status=1)
    cache, job = (each["placements"] for each in result["workloads"])
    assert len({each["containers"]["redis"]["cpus"] for each in cache}) == 2
    assert [(each["node"], each["reason"]) for each in job] == [("sick-node", "TopologyAffinityError")]
    assert "--pods" not in json.dumps(result)
    assert result["passed_over"] == {}


@pytest.mark.parametrize(("load", "status", "words"), [(9, 0, "settles at 4 replicas"), (99, 1, "settles at 16")])
def test_the_autoscaling_example_fails_only_if_the_settled_count_does_not_fit(load, status, words):
    done = run("plan", "-f", EXAMPLES / "plan/autoscaling.yaml", *SICK_NODE, "--load", f"api={load}")
    assert done.returncode == status
    assert words in done.stdout
    assert "at maxReplicas, 16: only" in done.stdout


def test_many_replicas_give_short_text_and_a_bar_on_a_terminal(tmp_path):
    many = workload("Deployment", count=300, containers={"main": {"limits": {"cpu": 1, "memory": "1Mi"}}})
    (tmp_path / "many.json").write_text(json.dumps(many))
    ours, theirs = pty.openpty()
    command = [*NUMAWARD, "plan", "-f", tmp_path / "many.json", *SICK_NODE]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}, text=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert b"Placing pods" in terminal.read(4096)
    assert done.returncode == 1
    assert "Insufficient cpu" in done.stdout
    assert len(done.stdout.splitlines()) < 30


def test_nodes_are_named_after_their_files_and_joined_with_manifests(tmp_path):
    write_archive(SMALL, tmp_path / "a.tar.xz")
    write_tree(tmp_path / "a-2", *machine_tree())
    (tmp_path / "nodes").write_text(json.dumps([node_manifest("a", labels={"disk": "ssd"}), node_manifest("b")]))
    hosts = read_hosts([tmp_path / name for name in ("a.tar.xz", "a.tar.xz", "a-2", "nodes")], [])
    assert {each.node.name: (bool(each.kubelet), each.node.labels.get("disk")) for each in hosts} == {
        "a": (True, "ssd"),
        "a-2": (True, None),
        "a-3": (True, None),
        "b": (False, None),
    }


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("cut.tar.xz", "xz", "not a tar archive.*give a folder"),
        ("pod.yaml", "kind: Service", "holds no Node"),
        ("absent.yaml", None, "cannot be read"),
    ],
)
def test_a_bad_node_file_is_named(tmp_path, name, content, words):
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}: .*{words}"):
        read_hosts([tmp_path / name], [])
