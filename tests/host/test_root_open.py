import os
import random
from pathlib import Path

import pytest

from numaward.host import root_open
from numaward.host.cgroup.reader import CPUSET_FILES, CgroupReader
from numaward.host.root import DirectoryRoot
from numaward.host.root_open import OpenFilesRoot
from numaward.kubernetes.naming.cgroup_tree import read_cgroup_tree
from tests.support.agent import wait_until
from tests.support.cgroups import real_cgroup
from tests.support.nodes import POD, Node


def save(node, folder):
    """In place, as the kernel's files change."""
    for file, text in node.files.items():
        if file.startswith("sys/fs/cgroup"):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(text)


def readers(folder):
    root = DirectoryRoot(folder)
    mounts = read_cgroup_tree(root).mounts
    kept = OpenFilesRoot(folder)
    return kept, CgroupReader(kept, mounts, 4096), CgroupReader(root, mounts, 4096)


def jobs(folder, count):
    root_open.raise_descriptor_limit()
    node = Node()
    paths = [node.cgroup(f"/job{number}", seconds=number) for number in range(count)]
    save(node, folder)
    return paths


def open_under(folder):
    return sum(folder in link.resolve().parents for link in Path("/proc/self/fd").iterdir())


@pytest.mark.parametrize("most_kept", [0, 100])
@pytest.mark.parametrize("version", [1, 2])
def test_it_reads_what_a_fresh_reader_does_whatever_changes(tmp_path, monkeypatch, version, most_kept):
    monkeypatch.setattr(root_open, "SETTINGS_SECONDS", 0)
    monkeypatch.setattr(root_open, "MOST_OPEN", most_kept)
    node, chance = Node(version), random.Random(version)
    groups = [node.cgroup(POD), app := node.container()]
    save(node, tmp_path)
    kept, live, fresh = readers(tmp_path)
    for step in range(1, 200):
        path = chance.choice(groups + [f"{app}/container"] * (step > 100))
        texts = {
            "cpu.stat.local": f"throttled_usec {step}\n",
            "cpu.pressure": f"some avg10=0 total={step}\n",
            "memory.pressure": f"full avg10=0 total={step}\n",
            "memory.numa_stat": f"anon N0={step}\n" if version == 2 else f"anon={step} N0={step}\n",
            "cpu.max.burst" if version == 2 else "cpu.cfs_burst_us": f"{step}\n",
            **dict.fromkeys(CPUSET_FILES[version], f"0-{step}\n"),
        }
        if chance.random() < 0.5:
            node.write(path, *chance.choice(list(texts.items())))
        else:
            node.cgroup(path, seconds=step, throttled=step, quota=chance.choice([None, 1000, *[50_000] * 6]))
        save(node, tmp_path)
        assert (live.read(POD), live.read_container(app)) == (fresh.read(POD), fresh.read_container(app))
        kept.end_round()


def test_a_new_period_shows_at_once_with_a_new_quota_and_otherwise_within_a_minute(tmp_path, monkeypatch):
    node, now = Node(1), [1000]
    monkeypatch.setattr(root_open, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    node.cgroup(POD, quota=50_000)
    save(node, tmp_path)
    kept, live, _ = readers(tmp_path)
    assert live.read(POD).quota.cores == live.read(POD).quota.cores == 0.5
    node.write(POD, "cpu.cfs_period_us", "50000\n")
    save(node, tmp_path)
    now[0] += 60
    kept.end_round()
    assert live.read(POD).quota.cores == 1
    node.cgroup(POD, quota=200_000)
    save(node, tmp_path)
    assert live.read(POD).quota.cores == 2


def test_descriptors_stay_within_the_bound_and_go_with_their_cgroup(tmp_path, monkeypatch):
    monkeypatch.setattr(root_open, "MOST_OPEN", 7)
    paths = jobs(tmp_path, 5)
    kept, live, _ = readers(tmp_path)
    for wanted in (paths, paths, paths[:1]):
        assert [live.read(path).usage_ns for path in wanted] == [number * 10**9 for number in range(len(wanted))]
        kept.end_round()
        assert open_under(tmp_path) == min(2 * len(wanted), 7)
    del live, kept
    assert open_under(tmp_path) == 0


def test_descriptors_make_way_for_the_cgroups_of_a_crowded_node(tmp_path, monkeypatch):
    monkeypatch.setattr(root_open, "MOST_OPEN", 8)
    monkeypatch.setattr(root_open, "_USUAL_READS", 4 * 8)  # eight files for each cgroup, of which two exist
    paths = jobs(tmp_path, 7)
    kept, live, fresh = readers(tmp_path)
    for count, still_open in ((4, 8), (5, 4), (7, 0), (3, 0), (3, 6)):
        assert list(map(live.read, paths[:count])) == list(map(fresh.read, paths[:count]))
        kept.end_round()
        assert open_under(tmp_path) == still_open


def test_a_real_cgroup_that_is_made_again_under_its_name_is_read_anew():
    _, live, _ = readers(Path("/"))
    with real_cgroup() as group:
        process = group.limit(0.5).run()
        wait_until(lambda: live.read(group.path).usage_ns)
        process.kill()
        process.wait()
        for folder in group.folders:
            os.rmdir(folder)
            os.mkdir(folder)
        again = live.read(group.path)
    assert (again.usage_ns, again.quota) == (0, None)


def test_a_late_file_shows_at_once_after_one_miss_and_otherwise_within_a_minute(tmp_path, monkeypatch):
    now = [1000]
    monkeypatch.setattr(root_open, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    root = OpenFilesRoot(tmp_path)
    assert (root.read("early"), root.read("late"), root.exists("late")) == (None, None, False)
    for name in ("early", "late"):
        (tmp_path / name).write_text(name)
    assert (root.read("early"), root.read("late")) == ("early", None)
    now[0] += 60
    root.end_round()
    assert (root.read("late"), root.exists("late")) == ("late", True)
