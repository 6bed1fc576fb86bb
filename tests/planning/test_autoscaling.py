import pytest

from numaward.model.errors import InputError
from numaward.model.quantity import Quantity
from tests.support.placing import node
from tests.support.planning import planned, workload

EXTERNAL = {"type": "External", "external": {"metric": {"name": "queue_length"}}}


def web(replicas, **containers):
    return workload(
        "Deployment", "web", count=replicas, containers=containers or {"main": {"requests": {"cpu": "200m"}}}
    )


def metric(name="cpu", container=None, **target):
    if container:
        return {
            "type": "ContainerResource",
            "containerResource": {"name": name, "container": container, "target": target},
        }
    return {"type": "Resource", "resource": {"name": name, "target": target}}


def hpa(percent=None, name="scaler", **spec):
    target = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 20}
    metrics = {"metrics": [metric(averageUtilization=percent)]} if percent else {}
    return {"kind": "HorizontalPodAutoscaler", "metadata": {"name": name}, "spec": target | metrics | spec}


def scaling(*documents, **options):
    return planned(*documents, **options)["workloads"][0]["autoscaling"]


@pytest.mark.parametrize(
    ("replicas", "autoscaler", "load", "steps"),
    [
        (4, hpa(50), "600m", [4, 6]),
        (4, hpa(50), "440m", [4]),
        (1, hpa(30), "600m", [1, 4, 8, 10]),
        (4, hpa(50), "360m", [4]),
        (4, hpa(50), "0", [4, 1]),
        (4, hpa(50, maxReplicas=5), "9", [4, 5]),
        (0, hpa(50), "9", [0]),
        (30, hpa(50), "1", [30, 20, 10]),
        (1, hpa(), "480m", [1, 3]),
        (1, hpa(targetCPUUtilizationPercentage=40), "240m", [1, 3]),
        (1, hpa(metrics=[metric(averageValue="500m")]), "1500m", [1, 3]),
        (1, hpa(30), "520m", [1, 4, 8]),  # 9 is proposed, but 8 is then within the tolerance
        (1, hpa(30, behavior={}), "720m", [1, 5, 10, 12]),
        (1, hpa(30, behavior={"scaleUp": {"selectPolicy": "Min"}}), "300m", [1, 2, 4, 5]),
        (4, hpa(50, behavior={"scaleDown": {"selectPolicy": "Disabled"}}), "0", [4]),
        (5, hpa(50, behavior={"scaleDown": {"policies": [{"type": "Percent", "value": 50}]}}), "0", [5, 2, 1]),
    ],
)
def test_the_count_settles(replicas, autoscaler, load, steps):
    found = scaling(web(replicas), autoscaler, loads=[f"web={load}"])
    assert (found["steps"], found["replicas"]) == (steps, steps[-1])


def test_requests_are_those_after_admission():
    limit_range = "{kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, default: {cpu: 500m}}]}}"
    assert scaling(web(1, main={}), hpa(50), limit_range, loads=["default/web=1"])["replicas"] == 4


@pytest.mark.parametrize(("memory", "replicas"), [("1Gi", 4), ("6Gi", 6)])
def test_a_missing_request_fails_its_metric_and_blocks_only_scaling_down(memory, replicas):
    both = hpa(metrics=[metric(averageUtilization=50), metric("memory", averageValue="1Gi")])
    found = scaling(web(4, main={"requests": {"cpu": 1}}, proxy={}), both, loads=["web=9", f"web:memory={memory}"])
    assert found["replicas"] == replicas
    assert [each["failure"] for each in found["metrics"]] == ["container proxy has no request for cpu", None]


def test_a_containers_metric_and_one_that_cannot_be_known():
    autoscaler = hpa(metrics=[metric(container="main", averageUtilization=50), EXTERNAL])
    found = scaling(web(1, main={"requests": {"cpu": 1}}, proxy={}), autoscaler, loads=["web:main/cpu=1500m"])
    assert (found["replicas"], found["unknown_metrics"]) == (3, ["queue_length (External)"])


@pytest.mark.parametrize("autoscaler", [hpa(30), hpa(85), hpa(metrics=[metric(averageValue="333m")])])
def test_the_load_at_max_is_the_least_that_reaches_it_from_anywhere(autoscaler):
    unloaded = scaling(web(1), autoscaler)
    assert unloaded["replicas"] is None
    load = Quantity.parse(unloaded["metrics"][0]["load_at_max"])
    assert {scaling(web(start), autoscaler, loads=[f"web={load}"])["replicas"] for start in (1, 19)} == {20}
    assert scaling(web(19), autoscaler, loads=[f"web={load - Quantity(1)}"])["replicas"] == 19


@pytest.mark.parametrize(("policy", "running", "aligned"), [("single-numa-node", 2, 2), ("best-effort", 3, 2)])
def test_the_settled_count_and_the_maximum_are_tried_on_the_nodes(policy, running, aligned):
    pinned = web(1, main={"limits": {"cpu": 5, "memory": "1Gi"}})
    kubelets = {"n": node(topologyManagerPolicy=policy)}
    found = scaling(pinned, hpa(50), loads=["web=5"], kubelets=kubelets)
    assert found["fit"] == {"replicas": 2, "running": 2, "aligned": 2, "first_failure": None}
    assert [found["fit_at_max"][key] for key in ("replicas", "running", "aligned")] == [20, running, aligned]


def test_an_autoscaler_that_cannot_act_is_named():
    assert "is not a workload of the input" in planned(hpa(50))["not_modelled"][0]
    twice = planned(web(1), hpa(50), hpa(60, "other"))
    assert twice["workloads"][0]["autoscaling"] is None
    assert "has several" in twice["not_modelled"][0]


@pytest.mark.parametrize(
    ("autoscaler", "load", "words"),
    [
        (hpa(50), "web", "is not a load"),
        (hpa(50), "web=2 cores", "is not a quantity"),
        (hpa(50), "web=-1", "is negative"),
        (hpa(50), "shop/web=1", "name one of default/web"),
        (hpa(50), "web:memory=1Gi", "does not watch memory"),
        (hpa(50, minReplicas=30), "web=1", "spec.maxReplicas: must be a whole number from 30"),
        (hpa(metrics=[metric(averageValue=0)]), "web=1", "averageValue: must be above 0"),
    ],
)
def test_bad_input_is_named(autoscaler, load, words):
    with pytest.raises(InputError, match=words):
        planned(web(1), autoscaler, loads=[load])
