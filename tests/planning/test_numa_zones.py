import pytest

from kubeletref.machines import Shape
from numaward.model.pod import Container
from numaward.planning.numa_zones import least_numa_nodes
from tests.support.placing import container, gpus_on, node, pod

FOUR_ZONES = Shape(2, 4, 4, 2, 16)  # of 4 CPUs; 0 and 1 share a socket, as do 2 and 3


@pytest.mark.parametrize(("cpus", "score"), [(4, 94), (8, 82), (16, 0)])
def test_fewer_zones_score_higher(cpus, score):
    assert least_numa_nodes(node(FOUR_ZONES), pod("new", container(cpus))) == score


def test_zones_that_are_not_the_closest_lose_the_bonus():
    state = node(FOUR_ZONES, reservedSystemCPUs="0-1,4-5")
    assert state.free_cpus_by_node() == {0: 2, 1: 4, 2: 2, 3: 4}
    assert least_numa_nodes(state, pod("new", container(8))) == 76


@pytest.mark.parametrize(("scope", "score"), [("container", 94), ("pod", 82)])
def test_scope_decides_what_must_share_zones(scope, score):
    two = pod("new", container(3), container(3, name="other"))
    assert least_numa_nodes(node(FOUR_ZONES, topologyManagerScope=scope), two) == score


def test_containers_take_from_their_zones_in_turn():
    five = pod("new", *(container(3, name=f"c{n}") for n in range(5)))
    assert least_numa_nodes(node(FOUR_ZONES), five) == 70  # the last finds one CPU in each of three zones


def test_every_zone_of_a_set_must_list_every_resource():
    assert least_numa_nodes(node(FOUR_ZONES, gpus_on(1)), pod("new", container(6, gpus=1))) == 0


def test_without_topology_only_a_guaranteed_pod_loses():
    assert least_numa_nodes(None, pod("new", container(1))) == 0
    assert least_numa_nodes(None, pod("new", Container("app"))) == 100
