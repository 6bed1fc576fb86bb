from dataclasses import replace

import pytest

from kubeletref.machines import Shape
from numaward.diagnosis.diagnose import diagnose
from numaward.model.decision import ContainerPlacement
from numaward.model.idset import IdSet
from numaward.model.observation import PlacementFacts
from numaward.model.thresholds import Thresholds
from tests.support.placing import gpus_on
from tests.support.stories import MIB, Story, reason, rules

NODE = "sys/devices/system/node/node{}/{}"


@pytest.mark.parametrize("version", [1, 2])
def test_remote_memory_with_no_misses(version):
    story = Story(version=version)
    story.memory(story.container(pinned="2,10"), 256, 768)
    (finding,) = story.diagnosis().findings
    assert (finding.rule, finding.severity) == ("remote-memory", "severe")
    assert [finding.evidence[key] for key in ("local_bytes", "remote_bytes", "remote_ratio")] == [
        256 * MIB,
        768 * MIB,
        0.75,
    ]
    assert [(str(node.cpus), node.anon_bytes) for node in finding.numa_map] == [("2,10", 256 * MIB), ("", 768 * MIB)]


@pytest.mark.parametrize("anon", [(10, 50), (900, 100)], ids=["few bytes", "a small share"])
def test_a_little_remote_memory_is_no_finding(anon):
    story = Story()
    story.memory(story.container(pinned="2,10"), *anon)
    assert rules(story.diagnosis()) == []


def test_an_absent_file_is_unknown_and_cpu_figures_still_count():
    story = Story()
    story.container(cpus="0-3", limit=0.5, periods=100, throttled=100, used=5)
    diagnosis = story.diagnosis()
    assert rules(diagnosis) == [("limit-too-low", "severe")]
    assert "memory.numa_stat" in reason(diagnosis.not_measurable, "remote-memory")


def test_one_numa_node_proves_nothing():
    story = Story(shape=Shape(1, 1, 8, 2, 16))
    for node in story.nodes:
        node.files = {path: text for path, text in node.files.items() if "/node1/" not in path}
        node.links = {path: target for path, target in node.links.items() if "node1" not in path}
    story.memory(story.container(), 500)
    assert "virtual machine" in reason(story.diagnosis().not_measurable, "remote-memory")


@pytest.mark.parametrize(
    ("anon", "cpus", "found"), [((300, 300), (0, 4), 1), ((550, 50), (0, 4), 0), ((300, 300), (0, 1), 0)]
)
def test_spread_needs_both_memory_and_threads_apart(anon, cpus, found):
    story = Story()
    path = story.container(used=4)
    story.memory(path, *anon)
    story.threads(path, [(2, 0, 0, cpu) for cpu in cpus])
    diagnosis = story.diagnosis()
    assert rules(diagnosis) == [("spread-across-numa", "warning")] * found
    assert "does not apply" in reason(diagnosis.ruled_out, "remote-memory")


def test_the_full_node_is_the_one_that_counts_foreign():
    story = Story()
    story.grow(NODE.format(0, "numastat"), numa_hit=900_000, numa_miss=100_000, numa_foreign=0)
    story.grow(NODE.format(1, "numastat"), numa_hit=100_000, numa_miss=0, numa_foreign=100_000)
    (finding,) = story.diagnosis().findings
    assert finding.summary.startswith("NUMA node 1 is full: 50%")


@pytest.mark.parametrize(("limit", "found"), [("max", True), (str(100 * MIB), False)])
def test_oom_kills_on_a_full_node_below_the_limit(limit, found):
    story = Story()
    path = story.container(pinned="2,10", mems="0")
    story.put(NODE.format(0, "meminfo"), "Node 0 MemTotal: 16000000 kB\nNode 0 MemFree: 100000 kB\n")
    story.grow(story.nodes[0].file(path, "memory.events"), oom_kill=2)
    story.write(path, "memory.current", f"{99 * MIB}\n")
    story.write(path, "memory.max", f"{limit}\n")
    assert rules(story.diagnosis()) == [("bound-memory-short" if found else "memory-limit-stalls", "severe")]


@pytest.mark.parametrize(("gpu_node", "found"), [(1, True), (0, False)])
def test_a_gpu_on_the_other_node(gpu_node, found):
    story = Story()
    story.container(guaranteed=True, cpus="2,10")
    held = ContainerPlacement("app", cpus=IdSet.parse("2,10"), devices=tuple(gpus_on(gpu_node)))
    placement = PlacementFacts(assignments={("shop", "web", "app"): held}, devices_known=True)
    window = story.window()
    diagnosis = diagnose(replace(window, after=replace(window.after, placement=placement)), Thresholds())
    assert rules(diagnosis) == [("remote-device", "warning")] * found


@pytest.mark.parametrize(("high", "kills", "found"), [("max", 0, True), (100 * MIB, 0, False), (100 * MIB, 1, True)])
def test_stalls_at_memory_high_are_not_blamed_on_the_node_but_kills_are(high, kills, found):
    story = Story()
    path = story.container(pinned="2,10", mems="0")
    story.put(NODE.format(0, "meminfo"), "Node 0 MemTotal: 16000000 kB\nNode 0 MemFree: 100000 kB\n")
    story.put(story.nodes[0].file(path, "memory.pressure"), *(f"some avg10=0 total={us}\n" for us in (0, 5_000_000)))
    story.put(story.nodes[0].file(path, "memory.events"), "oom_kill 0\n", f"oom_kill {kills}\n")
    for name, text in (("current", 99 * MIB), ("max", 200 * MIB), ("high", high)):
        story.write(path, f"memory.{name}", f"{text}\n")
    causes = {each.rule for each in story.diagnosis().findings if not each.caused_by}
    assert ("bound-memory-short" in causes, "memory-limit-stalls" in causes) == (found, high != "max")
