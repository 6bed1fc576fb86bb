from random import Random

import pytest

from numaward.model.errors import InputError
from tests.support.placing import container, gpus_on, node, pod
from tests.support.planning import node_manifest, planned, workload

GPU = "nvidia.com/gpu"
SINGLE = {"topologyManagerPolicy": "single-numa-node"}


def asking(name="app", kind="Pod", count=None, spec=None, **requests):
    return workload(kind, name, count=count, containers={"main": {"requests": requests}}, **(spec or {}))


def pinned(cpus, name="app", count=1, memory="1Gi", others=None, **spec):
    limits = {"cpu": cpus, "memory": memory} | (others or {})
    return workload("Deployment", name, count=count, containers={"main": {"limits": limits}}, **spec)


def running(name, on, **requests):
    return asking(name, spec={"nodeName": on}, **requests) | {"status": {"phase": "Running"}}


def placements(*documents, **options):
    return {each["name"]: each["placements"] for each in planned(*documents, **options)["workloads"]}


def nodes_of(*documents, **options):
    return {name: [each["node"] for each in found] for name, found in placements(*documents, **options).items()}


def fragmented():
    """Seven CPUs are free, but at most four on one NUMA node."""
    return node(pods=[pod("a", container(4)), pod("b", container(4))], **SINGLE)


def test_the_recorded_example_scores_436_and_447():
    a = node_manifest("a", 8, "16Gi"), running("on-a", "a", cpu=3, memory="2Gi")
    b = node_manifest("b", 4, "32Gi"), running("on-b", "b")
    new = asking(cpu=2, memory="4Gi")
    assert placements(*a, new)["app"][0]["score"] == 436
    (chosen,) = placements(*a, *b, new)["app"]
    assert (chosen["node"], chosen["score"], chosen["ties"]) == ("b", 447, 0)


@pytest.mark.parametrize(("scoring", "expected"), [("LeastAllocated", "abab"), ("MostAllocated", "aaab")])
def test_replicas_spread_or_pack_and_ties_go_by_name(scoring, expected):
    replicas = asking(kind="Deployment", count=4, cpu="2500m", memory="5Gi")
    assert nodes_of(node_manifest("b"), node_manifest("a"), replicas, scoring=scoring)["app"] == list(expected)


def test_a_node_alone_says_that_its_kubelet_is_unknown_and_no_disk_refuses():
    (only,) = placements(node_manifest("a"), asking(**{"ephemeral-storage": "1Ti"}))["app"]
    assert (only["admitted"], only["containers"]) == (True, None)
    assert [gap.split(":")[0] for gap in only["unchecked"]] == [
        "The kubelet's answer and the CPUs",
        "Insufficient ephemeral-storage",
    ]
    assert placements(asking(**{"ephemeral-storage": "1Ti"}), kubelets={"a": node()})["app"][0]["admitted"]


def test_daemons_come_first_then_priority_then_age():
    documents = (
        node_manifest("a", cpu=3),
        asking("old", cpu=1),
        asking("young", cpu=1),
        asking("urgent", cpu=1, spec={"priority": 5}),
        asking("daemon", "DaemonSet", cpu=1),
    )
    assert nodes_of(*documents) == {"old": ["a"], "young": [None], "urgent": ["a"], "daemon": ["a"]}
    (pending,) = placements(*documents)["young"]
    assert (pending["reason"], pending["message"]) == (
        "FailedScheduling",
        "0/1 nodes are available: 1 Insufficient cpu.",
    )


def test_a_daemon_tolerates_a_cordon_but_not_any_taint():
    nodes = (
        node_manifest("cordoned", unschedulable=True),
        node_manifest("reserved", taints=[{"key": "dedicated", "effect": "NoSchedule"}]),
        node_manifest("sick", taints=[{"key": "node.kubernetes.io/memory-pressure", "effect": "NoSchedule"}]),
        node_manifest("tiny", cpu="100m"),
    )
    found = placements(*nodes, asking("daemon", "DaemonSet", cpu=1))["daemon"]
    assert [each["node"] for each in found] == ["cordoned", "sick", None]
    assert "tiny" in found[2]["message"]


@pytest.mark.parametrize(
    ("spec", "cpu", "reason"),
    [
        ({"nodeName": "a"}, 1, None),
        ({"nodeName": "a"}, 9, "OutOfcpu"),
        ({"nodeName": "a", "nodeSelector": {"disk": "ssd"}}, 1, "NodeAffinity"),
        ({"nodeName": "b"}, 1, "TaintToleration"),
        ({"nodeName": "c"}, 1, "NodeNotFound"),
    ],
)
def test_node_name_bypasses_the_scheduler_but_not_the_kubelet(spec, cpu, reason):
    a = node_manifest("a", taints=[{"key": "k", "effect": "NoSchedule"}])
    b = node_manifest("b", taints=[{"key": "k", "effect": "NoExecute"}])
    (only,) = placements(a, b, asking(cpu=cpu, spec=spec))["app"]
    assert (only["admitted"], only["reason"]) == (reason is None, reason)


def test_what_the_api_server_refuses_takes_no_room():
    invalid = workload(name="bad", containers={"main": {"requests": {"cpu": 8}, "limits": {"cpu": 1}}})
    assert nodes_of(node_manifest("a"), invalid, asking(cpu=8)) == {"bad": [], "app": ["a"]}


def test_each_replica_gets_cpus_and_devices_of_its_own():
    found = placements(pinned(2, count=3, others={GPU: 1}), kubelets={"n": node(devices=gpus_on(0, 1), **SINGLE)})[
        "app"
    ]
    held = [each["containers"]["main"] for each in found[:2]]
    assert [(each["cpus"], each["device_ids"][GPU]) for each in held] == [("1,9", ["gpu0"]), ("4,12", ["gpu1"])]
    assert found[2]["message"] == f"0/1 nodes are available: 1 Insufficient {GPU}."


def test_a_refusal_names_a_node_that_would_admit_and_later_pods_go_on():
    kubelets = {"split": fragmented(), "whole": node(pods=[pod("a", container(7)), pod("b", container(2))], **SINGLE)}
    found = placements(pinned(6, count=2), pinned(4, "later"), kubelets=kubelets)
    assert [(each["node"], each["reason"], each["alternative"]) for each in found["app"]] == [
        ("split", "TopologyAffinityError", "whole")
    ] * 2
    assert (found["later"][0]["node"], found["later"][0]["admitted"]) == ("split", True)


def test_least_numa_nodes_turns_from_a_fragmented_node():
    kubelets = {"split": fragmented(), "whole": node(pods=[pod("a", container(7)), pod("b", container(2))], **SINGLE)}
    assert nodes_of(pinned(6), kubelets=kubelets, scoring="LeastNUMANodes")["app"] == ["whole"]


def test_a_node_manifest_gives_its_snapshot_labels_and_size():
    wanting = pinned(2, count=2, nodeSelector={"disk": "ssd"})
    assert "a snapshot has none" in placements(wanting, kubelets={"n": node()})["app"][0]["unchecked"][0]
    first, second = placements(wanting, node_manifest("n", 3, labels={"disk": "ssd"}), kubelets={"n": node()})["app"]
    assert (first["containers"]["main"]["cpus"], second["node"]) == ("1,9", None)


def test_a_running_pod_that_the_snapshot_shows_is_counted_once():
    state = node(pods=[pod("db", container(8))])
    found = placements(running("db", "n", cpu=8), running("far", "elsewhere"), pinned(7), kubelets={"n": state})
    assert found["db"][0]["containers"]["app"]["cpus"] == str(next(iter(state.pods.values())).cpus)
    assert found["far"][0]["admitted"] and found["app"][0]["admitted"]


def test_a_running_pod_counts_even_where_it_would_not_fit():
    assert nodes_of(running("big", "n", cpu=20), asking(cpu=1), kubelets={"n": node()}) == {"big": ["n"], "app": [None]}


def test_oom_scores_come_from_the_nodes_memory():
    replicas = asking(kind="Deployment", count=2, cpu=5, memory="1Gi")
    assert planned(node_manifest("a"), replicas)["workloads"][0]["oom_score_adj"] == {"main": 938}
    (both,) = planned(node_manifest("a"), node_manifest("b", memory="32Gi"), replicas)["workloads"]
    assert both["oom_score_adj"] == {"main": None}
    assert {each["node"]: each["oom_score_adj"]["main"] for each in both["placements"]} == {"a": 938, "b": 969}


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (pinned(8), None),
        (pinned(9), "asks for 9 of cpu, and no NUMA node offers over 8"),
        (pinned(1, memory="20Gi"), "asks for 20Gi of memory"),
        (pinned(1, others={GPU: 2}), f"asks for 2 of {GPU}, and no NUMA node offers over 1"),
    ],
)
def test_a_request_too_large_for_any_numa_node_is_a_trap(document, words):
    (only,) = planned(document, kubelets={"n": node(devices=gpus_on(0, 1), pods=[pod("a", container(8))])})["workloads"]
    traps = [each["message"] for each in only["warnings"] if each["code"] == "too_large_for_numa_node"]
    assert [words in each for each in traps] == [True] * bool(words)


@pytest.mark.parametrize("seed", range(3))
def test_kept_scores_equal_fresh_ones(seed):
    """Pods of one shape share a ranking. An idle toleration makes each pod a shape of its own."""
    rng = Random(seed)
    shy = [{"key": "old", "effect": "PreferNoSchedule"}]
    nodes = [
        node_manifest(f"n{n}", rng.choice((4, 9)), labels={"rank": str(n)}, taints=shy * (n % 3)) for n in range(6)
    ]
    liking = [
        {"weight": 10 * n, "preference": {"matchExpressions": [{"key": "rank", "operator": "In", "values": [str(n)]}]}}
        for n in (1, 3, 4)
    ]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": liking}}
    sizes = [rng.choice((1, 2, 6)) for _ in range(25)]

    def outcome(key):
        pods = [
            pinned(size, f"p{n}", affinity=affinity, tolerations=[{"key": key(n), "operator": "Exists"}])
            for n, size in enumerate(sizes)
        ]
        return placements(*nodes, *pods, kubelets={"n0": fragmented(), "n3": node(**SINGLE)})

    assert outcome(lambda n: "idle") == outcome(lambda n: f"idle-{n}")


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"kind": "Node", "metadata": {"name": "a"}}, "status.allocatable.cpu: is missing"),
        (node_manifest("a", cpu=-1), "status.capacity.cpu: is negative"),
        (node_manifest("a", taints=[{"key": "k", "effect": "NoSchedul"}]), "write NoSchedule"),
    ],
)
def test_a_bad_node_is_named(document, words):
    with pytest.raises(InputError, match=words):
        planned(document)
