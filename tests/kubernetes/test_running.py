import pytest

from numaward.host.root import MemoryRoot
from numaward.kubernetes.naming.log_links import running_pods
from numaward.model.pod import PodRef
from tests.support.machines import machine_root
from tests.support.nodes import POD, UID, Node, container_id


@pytest.mark.parametrize("version", [1, 2])
def test_a_pod_runs_while_it_has_a_cgroup(version):
    node = Node(version)
    node.link(container_id("app"))
    assert running_pods(node.root()) == frozenset()
    node.cgroup(POD)
    assert running_pods(node.root()) == {PodRef("shop", "web", UID)}


def test_before_its_first_container_a_pod_is_named_by_its_log_folder():
    node = Node()
    node.cgroup(POD)
    assert running_pods(node.root()) == {PodRef("", "", UID)}
    assert running_pods(MemoryRoot(node.files, {}, (f"var/log/pods/shop_web_{UID}",))) == {PodRef("shop", "web", UID)}


def test_a_link_without_a_target_still_names_the_pod():
    node = Node()
    node.cgroup(f"{POD}/{container_id('app')}")
    node.files[f"var/log/containers/web-0_shop_my-app-{container_id('app')}.log"] = ""
    node.files["var/log/containers/stray.txt"] = ""
    assert running_pods(node.root()) == {PodRef("shop", "web-0", UID)}


def test_no_tree_is_unknown():
    assert running_pods(machine_root()) is None


def test_a_containers_view_of_its_own_cgroup_is_unknown():
    node = Node()
    node.write("", "cgroup.type", "domain\n")
    assert running_pods(node.root()) is None


def test_a_folder_that_cannot_be_listed_is_unknown():
    root = MemoryRoot(Node().files, {}, ("sys/fs/cgroup/kubepods",))
    root.live = True
    assert running_pods(root) is None
