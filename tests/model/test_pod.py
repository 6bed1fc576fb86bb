import pytest

from numaward.model.pod import Container, ContainerKind, Pod, PodRef, Qos, Resources, with_defaults
from numaward.model.quantity import Quantity

INIT, SIDECAR, APP = ContainerKind.INIT, ContainerKind.SIDECAR, ContainerKind.APP


def amounts(**values):
    return {name.replace("_", "-"): Quantity.parse(str(value)) for name, value in values.items()}


def pod(*containers, **fields):
    made = tuple(Container(f"c{index}", resources, kind) for index, (kind, resources) in enumerate(containers))
    return with_defaults(Pod(PodRef("default", "p"), made, **fields))


def limits(**values):
    return Resources(limits=amounts(**values))


FULL = limits(cpu=2, memory="1Gi")


@pytest.mark.parametrize(
    ("made", "qos"),
    [
        (pod((APP, FULL)), Qos.GUARANTEED),
        (pod((INIT, Resources()), (APP, FULL)), Qos.BURSTABLE),
        (pod((APP, limits(cpu=2))), Qos.BURSTABLE),
        (pod((APP, Resources(amounts(cpu=0), FULL.limits))), Qos.BURSTABLE),
        (pod((APP, limits(cpu=0, ephemeral_storage="1Gi"))), Qos.BEST_EFFORT),
        (pod((APP, Resources()), resources=FULL), Qos.GUARANTEED),
        (pod((APP, FULL), resources=Resources()), Qos.BEST_EFFORT),
    ],
)
def test_qos_class(made, qos):
    assert made.qos is qos


@pytest.mark.parametrize(
    ("containers", "cpus"),
    [
        ([(APP, 1), (APP, 2)], 3),
        ([(INIT, 4), (INIT, 5), (APP, 2)], 5),
        ([(SIDECAR, 1), (INIT, 4), (APP, 2)], 5),
        ([(INIT, 4), (SIDECAR, 1), (APP, 2)], 4),
        ([(INIT, 1), (SIDECAR, 1), (APP, 2)], 3),
    ],
)
def test_an_init_container_runs_beside_the_sidecars_before_it(containers, cpus):
    assert pod(*[(kind, limits(cpu=cpu)) for kind, cpu in containers]).effective_request == amounts(cpu=cpus)


def test_a_pod_level_request_replaces_the_containers_and_overhead_is_added():
    made = pod((APP, FULL), resources=Resources(amounts(cpu=4)), overhead=amounts(cpu="250m"))
    assert made.effective_request == amounts(cpu="4250m", memory="1Gi")


def test_pod_level_requests_come_from_the_containers_and_then_from_the_limits():
    made = pod((APP, limits(cpu=1, hugepages_2Mi="4Mi")), resources=FULL)
    assert made.resources == Resources(
        requests=amounts(cpu=1, memory="1Gi", hugepages_2Mi="4Mi"),
        limits=amounts(cpu=2, memory="1Gi", hugepages_2Mi="4Mi"),
    )
