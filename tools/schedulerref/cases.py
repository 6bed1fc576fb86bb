"""Seeded cases: a few unevenly filled nodes, and pods that arrive one after another."""

from __future__ import annotations

from random import Random

from kubeletref.files import Json

GPU = "nvidia.com/gpu"
ARRIVALS = 6

_LABELS = {"zone": ("a", "b", "c"), "disk": ("ssd", "hdd"), "generation": ("3", "4", "10")}
_TAINTS = [(key, value) for key in ("dedicated", "spot", "old") for value in ("", "yes")]
_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule", "PreferNoSchedule")
_REQUESTS = (
    ("cpu", 0.8, ("0", "50m", "333m", "1", "1500m", "2", "5")),
    ("memory", 0.8, ("0", "100M", "700Mi", "2Gi", "5Gi", "9G")),
    ("ephemeral-storage", 0.1, ("1Gi", "30Gi")),
    (GPU, 0.08, ("1", "2")),
)


def generate(seed: int) -> Json:
    rng = Random(seed)
    names = [f"node-{letter}" for letter in "abcdefg"[: rng.randint(3, 7)]]
    running = [name for name in names for _ in range(rng.choice((0, 1, 2, 4)))]
    return {
        "seed": seed,
        "scoring": "MostAllocated" if seed % 4 == 3 else "LeastAllocated",
        "nodes": [_node(rng, name) for name in names],
        "running": [
            _pod(f"running-{index}", {"containers": _containers(rng, "app", 1), "nodeName": name})
            | {"status": {"phase": "Running"}}
            for index, name in enumerate(running)
        ],
        "arrivals": [{"pod": _pod(f"new-{index}", _spec(rng, names))} for index in range(ARRIVALS)],
    }


def _node(rng: Random, name: str) -> Json:
    allocatable = {
        "cpu": rng.choice(("1930m", "4", "8", "15890m", "32")),
        "memory": rng.choice(("7641644Ki", "16Gi", "32Gi", "125G")),
        "ephemeral-storage": rng.choice(("20Gi", "100Gi")),
        "pods": rng.choice(("4", "110", "110", "110")),
    } | ({GPU: rng.choice(("1", "4"))} if rng.random() < 0.4 else {})
    taints = [
        {"key": key, "value": value, "effect": rng.choice(_EFFECTS)}
        for key, value in dict(rng.sample(_TAINTS, rng.choice((0, 0, 0, 1, 2)))).items()
    ]
    labels = {key: rng.choice(values) for key, values in _LABELS.items() if rng.random() < 0.85}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints, "unschedulable": rng.random() < 0.08},
        "status": {"capacity": allocatable, "allocatable": allocatable},
    }


def _pod(name: str, spec: Json) -> Json:
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def _spec(rng: Random, names: list[str]) -> Json:
    init = _containers(rng, "init", rng.choice((0, 0, 0, 1, 2)))
    affinity: Json = {}
    if rng.random() < 0.3:
        terms = [_term(rng, names) for _ in range(rng.randint(1, 2))]
        affinity["requiredDuringSchedulingIgnoredDuringExecution"] = {"nodeSelectorTerms": terms}
    if rng.random() < 0.4:
        affinity["preferredDuringSchedulingIgnoredDuringExecution"] = [
            {"weight": rng.randint(1, 100), "preference": _term(rng, names)} for _ in range(rng.randint(1, 3))
        ]
    return {
        "containers": _containers(rng, "app", rng.choice((1, 1, 2))),
        "initContainers": [each | ({"restartPolicy": "Always"} if rng.random() < 0.4 else {}) for each in init],
        "nodeSelector": {"disk": rng.choice(_LABELS["disk"])} if rng.random() < 0.2 else {},
        "affinity": {"nodeAffinity": affinity},
        "tolerations": [_toleration(rng) for _ in range(rng.choice((0, 0, 1, 2)))],
    }


def _containers(rng: Random, prefix: str, count: int) -> list[Json]:
    def resources() -> Json:
        if rng.random() < 0.2:
            return {}
        requests = {name: rng.choice(sizes) for name, chance, sizes in _REQUESTS if rng.random() < chance}
        return {"requests": requests, "limits": {GPU: requests[GPU]} if GPU in requests else {}}

    return [{"name": f"{prefix}-{index}", "image": "none", "resources": resources()} for index in range(count)]


def _term(rng: Random, names: list[str]) -> Json:
    def expression() -> Json:
        key, operator = rng.choice(list(_LABELS)), rng.choice(("In", "In", "NotIn", "Exists", "DoesNotExist", "Gt"))
        if operator == "Gt":
            return {"key": "generation", "operator": rng.choice(("Gt", "Lt")), "values": [rng.choice("345")]}
        values = rng.sample(_LABELS[key], rng.randint(1, 2)) if operator.endswith("In") else []
        return {"key": key, "operator": operator, "values": values}

    if rng.random() < 0.15:
        by_name = {"key": "metadata.name", "operator": rng.choice(("In", "NotIn")), "values": [rng.choice(names)]}
        return {"matchFields": [by_name]}
    return {"matchExpressions": [expression() for _ in range(rng.choice((0, 1, 1, 1, 1, 2, 2)))]}


def _toleration(rng: Random) -> Json:
    (key, value), effect = rng.choice(_TAINTS), rng.choice(("", *_EFFECTS))
    return rng.choice(
        (
            {"key": key, "value": value, "effect": effect},
            {"key": key, "operator": "Exists", "effect": effect},
            {"operator": "Exists", "effect": effect},
        )
    )
