import weakref
from pathlib import Path

from numaward.host.root import DirectoryRoot, from_listings
from numaward.host.root_watch import watched
from numaward.kubernetes.naming.cgroup_tree import read_cgroup_tree
from numaward.kubernetes.naming.log_links import PodNamer
from tests.support.cgroups import real_cgroup
from tests.support.nodes import POD, Node, container_id


def watching(root):
    root.live = True
    return watched(root)


def test_names_are_remembered_until_a_cgroup_or_a_link_changes(tmp_path):
    node = Node()
    node.container()
    root = watching(node.root(tmp_path))
    namer = PodNamer(root)

    def named():
        return namer.name(read_cgroup_tree(root).pods)

    def containers():
        return sorted(link.container for link in named()[0].containers.values())

    named()
    assert read_cgroup_tree(root) is read_cgroup_tree(root)
    link = node.link(container_id("log"), "log")
    (tmp_path / link).symlink_to(node.links[link])
    assert containers() == ["app"]
    (folder := tmp_path / f"sys/fs/cgroup{POD}/{container_id('log')}").mkdir()
    assert containers() == ["app", "log"]
    folder.rmdir()
    assert containers() == ["app"]
    (tmp_path / link).unlink()
    assert named()[0].without_cgroup == ()
    assert read_cgroup_tree(root) is read_cgroup_tree(root)


def test_a_caller_that_has_gone_is_forgotten(tmp_path):
    root = watching(Node().root(tmp_path))
    namer = PodNamer(root)
    for _ in range(2):
        namer.name([])
    kept = weakref.ref(namer)
    del namer
    assert kept() is None


def test_a_folder_that_cannot_be_watched_is_listed_each_time(tmp_path):
    def listing(root):
        return root.names("late")

    root = watching(DirectoryRoot(tmp_path))
    assert [from_listings(root, listing) for _ in range(3)] == [[]] * 3
    (tmp_path / "late/entry").mkdir(parents=True)
    assert from_listings(root, listing) == ["entry"]


def test_real_cgroups_show_and_go_at_once():
    root = watched(DirectoryRoot(Path("/")))
    with real_cgroup() as group:
        for _ in range(3):
            assert group.path in read_cgroup_tree(root).others
        assert group.child("late").path in read_cgroup_tree(root).others
    assert group.path not in read_cgroup_tree(root).others
