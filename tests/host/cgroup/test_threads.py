import pytest

from numaward.host.cgroup.threads import ThreadFinder
from tests.support.nodes import POD, Node, container_id, sample_of
from tests.support.threads import add_process, set_thread

APP = f"{POD}/{container_id('app')}"


def node_with(version, shown_as=APP, **listings):
    """Process 70 with threads 70 and 71 is the container's. Process 1 is not."""
    node = Node(version)
    node.container()
    del node.files[node.file(APP, "cgroup.procs")]
    folder = node.file(APP, "cpu.stat").removesuffix("cpu.stat")
    names = {"procs": "cgroup.procs", "threads": "cgroup.threads" if version == 2 else "tasks"}
    node.files |= {folder + names[kind]: text for kind, text in listings.items()}
    if shown_as:
        add_process(node, 70, shown_as)
    add_process(node, 1, "/init.scope")
    for pid, tid in ((70, 70), (70, 71), (1, 1)):
        set_thread(node, pid, tid)
    return node


def found(node, path=APP, finder=None):
    root = node.root()
    return {tasks + tid for tid, tasks in (finder or ThreadFinder()).find(root, sample_of(root).mounts, path).items()}


BOTH = {"proc/70/task/70", "proc/70/task/71"}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("shown_as", "listings"),
    [
        (APP, {"procs": "70\n", "threads": "70\n71\n"}),
        (None, {"threads": "71\n70\n"}),
        (None, {"procs": "70\n"}),
        (APP, {}),
        (APP, {"procs": "0\n", "threads": "0\n0\n"}),
        (APP, {"procs": "", "threads": ""}),
        (APP, {"procs": "1\n", "threads": "1\n2\n"}),  # ids of another PID namespace
        (APP, {"procs": "../1\n", "threads": "garbled\n"}),
        (f"{APP}/init.scope", {}),
        (f"/../../{APP.split('/', 3)[3]}", {"threads": "0\n0\n"}),
        (f"/../{container_id('app')}/container", {}),
    ],
)
def test_a_containers_threads_are_found_whatever_its_cgroup_lists(version, shown_as, listings):
    assert found(node_with(version, shown_as, **listings)) == BOTH


def test_descendants_are_listed_too():
    node = node_with(2, None, procs="", threads="")
    node.write(f"{APP}/a/b", "cgroup.threads", "70\n71\n")
    assert found(node) == BOTH


def test_a_thread_that_was_moved_elsewhere_is_left_out():
    assert found(node_with(1, procs="70\n", threads="70\n")) == {"proc/70/task/70"}


@pytest.mark.parametrize(
    ("shown_as", "threads"),
    [("/../../db.service", BOTH), ("/user.slice/db.service", set()), ("/system.slice/db.service2", set())],
)
def test_a_service_is_not_mistaken_for_a_namesake(shown_as, threads):
    assert found(node_with(2, shown_as), "/system.slice/db.service") == threads


def test_a_process_that_changes_cgroup_is_followed():
    node, finder = node_with(2, "/system.slice/containerd.service"), ThreadFinder()
    assert not found(node, finder=finder)
    for home, threads in ((APP, BOTH), (APP, BOTH), ("/elsewhere", set())):
        add_process(node, 70, home)
        finder.next_round()
        assert found(node, finder=finder) == threads
