"""Seeded nodes and pods for property tests."""

from kubeletref.machines import SHAPES
from numaward.placement.admission import admit
from tests.support.placing import STATIC_MEMORY, container, gpus_on, node, pod

OPTIONS = [
    "full-pcpus-only",
    "distribute-cpus-across-numa",
    "prefer-align-cpus-by-uncorecache",
    "strict-cpu-reservation",
]


def random_history(rng, pods=20):
    """Each pod, with the node that it arrives at."""
    shape = SHAPES[rng.choice(["gen-small-2n-16c", "gen-smt4-2n", "gen-f5b-4n", "gen-xeon-2s-cxl"])]
    state = node(
        shape,
        gpus_on(*(rng.randrange(shape.nodes) for _ in range(6))),
        topologyManagerPolicy=rng.choice(["none", "best-effort", "restricted", "single-numa-node"]),
        topologyManagerScope=rng.choice(["container", "pod"]),
        cpuManagerPolicyOptions=dict.fromkeys(rng.sample(OPTIONS, rng.randint(0, 1)), "true"),
        **rng.choice([{}, STATIC_MEMORY]),
    )
    for number in range(pods):
        if state.pods and rng.random() < 0.35:
            state = state.without_pod(rng.choice(list(state.pods)))
        kinds = rng.choices(["init", "sidecar"], k=rng.choice([0, 0, 1, 2])) + ["app"] * rng.choice([1, 1, 2])
        arriving = pod(f"p{number}", *(_random_container(rng, shape, f"c{i}", kind) for i, kind in enumerate(kinds)))
        yield state, arriving
        state = admit(state, arriving).node


def _random_container(rng, shape, name, kind):
    node_cpus = len(shape.cpus()) // shape.nodes
    cpu = rng.choice([1, 2, 4, 4, "500m", rng.randint(1, node_cpus + 2)])
    memory = f"{int(shape.node_gib * 1024 * rng.choice([0.01, 0.05, 0.2, 0.5, 1.1]))}Mi"
    return container(cpu, memory, name, kind, gpus=rng.choice([None, None, None, 1, 2]))
