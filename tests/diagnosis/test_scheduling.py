import pytest

from numaward.model.idset import IdSet
from tests.support.stories import Story, reason, rules

SLEEPING, WAITING = (0, 0, 0, 0), (5, 2.5, 0, 1)


@pytest.mark.parametrize(("busy", "severity"), [(0.95, "severe"), (0.3, "info")])
def test_waiting_is_summed_over_all_threads(busy, severity):
    story = Story()
    story.threads(story.container(used=20), [SLEEPING, *[WAITING] * 4])
    story.container("hog", used=100)
    story.load(story.online, busy)
    (finding,) = story.diagnosis().findings
    assert (finding.rule, finding.severity) == ("cpu-contention", severity)
    assert (finding.evidence["run_seconds"], finding.evidence["wait_seconds"]) == (20, 10)
    assert "33%" in finding.summary
    assert ("shop/hog/app" in finding.advice.text) == (severity == "severe")


def test_waiting_that_throttling_explains_is_not_contention():
    story = Story()
    story.threads(story.container(limit=0.2, periods=100, throttled=100, used=2), [(0.5, 9.5, 0, 1)] * 4)
    story.load(story.online, 0.95)
    diagnosis = story.diagnosis()
    assert rules(diagnosis) == [("limit-too-low", "severe")]
    assert reason(diagnosis.ruled_out, "cpu-contention") == "throttling explains its waiting"


def test_pressure_stands_in_for_threads():
    story = Story()
    line = "some avg10=0.00 avg60=0.00 avg300=0.00 total={}\n"
    story.write(story.container(used=8), "cpu.pressure", line.format(0), line.format(2_000_000))
    story.load(story.online, 0.9)
    (finding,) = story.diagnosis().findings
    assert (finding.rule, finding.evidence["wait_ratio"]) == ("cpu-contention", 0.2)
    assert finding.sources[0].endswith("cpu.pressure")


def test_without_threads_or_pressure_waiting_is_unknown():
    story = Story()
    story.container()
    assert "no cpu.pressure" in reason(story.diagnosis().not_measurable, "cpu-contention")


def test_a_narrow_affinity_is_named_before_the_waiting_that_it_causes():
    story = Story()
    story.threads(story.container(used=10), [(2.5, 7.5, 0, 3)] * 4, allowed="3")
    story.load([3], 1)
    assert rules(story.diagnosis()) == [("narrow-affinity", "severe"), ("cpu-contention", "severe")]


@pytest.mark.parametrize(("waited", "severity"), [(0.1, "info"), (1.5, "warning")])
def test_a_narrow_affinity_warns_only_if_its_threads_wait(waited, severity):
    story = Story()
    story.threads(story.container(used=8), [(8, waited, 0, 3)], allowed="3")
    story.load([3], 1)
    assert rules(story.diagnosis())[0] == ("narrow-affinity", severity)


def test_the_default_affinity_beside_isolated_cpus_is_not_narrow():
    story = Story()
    story.put("sys/devices/system/cpu/isolated", "4-15\n")
    story.threads(story.container(used=10), [(10, 0, 0, 3)], allowed="0-3")
    story.load(range(4), 0.9)
    assert rules(story.diagnosis()) == []


@pytest.mark.parametrize(("cpus", "moves", "found"), [("0-15", 400, True), ("0-15", 100, False), ("0-3", 400, False)])
def test_migration_counts_only_across_caches_or_nodes(cpus, moves, found):
    story = Story()
    story.threads(story.container(used=4, cpus=cpus), [(2, 0, moves, 1)] * 2, allowed=cpus)
    assert rules(story.diagnosis()) == [("cpu-migration", "warning")] * found


@pytest.mark.parametrize(("load", "word"), [({"steal": 0.03}, "hypervisor"), ({"irq": 0.15}, "interrupts")])
def test_the_host_takes_time_from_a_pinned_container(load, word):
    story = Story()
    story.container(pinned="2,10")
    story.load([2, 10], 0.5, **load)
    (finding,) = story.diagnosis().findings
    assert (finding.rule, finding.subject.pod) == ("host-interference", "web")
    assert word in finding.summary


def test_steal_on_a_node_without_workloads_is_the_nodes():
    story = Story()
    story.load(story.online, steal=0.05)
    assert [str(finding.subject) for finding in story.diagnosis().findings] == ["this node"]


@pytest.mark.parametrize(("busy", "found"), [(0.5, True), (0.1, False)])
def test_a_busy_sibling_shares_the_core(busy, found):
    story = Story()
    story.container(pinned="2")
    story.load([10], busy)
    assert rules(story.diagnosis()) == [("core-shared", "warning")] * found


def test_a_cpuset_that_differs_from_the_assignment():
    story = Story()
    story.container(pinned="2,10", cpus="0-15")
    assert rules(story.diagnosis()) == [("pin-not-applied", "severe")]


def test_a_pin_that_was_applied_at_one_end_of_the_window_is_no_finding():
    story = Story()
    story.write(story.container(pinned="2,10"), "cpuset.cpus.effective", "0-15\n", "2,10\n")
    assert rules(story.diagnosis()) == []


def test_pinned_pods_squeeze_the_shared_pool():
    story = Story()
    story.container("big", pinned="1-7,9-15")
    story.container(cpus="0,8")
    story.load(IdSet.parse("0,8"), 0.9)
    (finding,) = story.diagnosis().findings
    assert finding.summary == "pinned pods hold 14 of 16 CPUs, and the shared pool (0,8) was 90% busy"


def test_a_narrow_affinity_is_found_where_waiting_cannot_be_read():
    story = Story()
    folders = story.threads(story.container(used=10), [SLEEPING] * 4, allowed="1")
    story.load([1], busy=1)
    for folder in folders:
        story.put(f"{folder}/schedstat", "0 0 0\n")
    assert rules(story.diagnosis()) == [("narrow-affinity", "warning")]


def test_strict_reservation_can_leave_no_pool_at_all():
    story = Story()
    story.container(pinned="1-15")
    config, state = (f"var/lib/kubelet/{name}" for name in ("config.yaml", "cpu_manager_state"))
    story.put(config, story.nodes[0].files[config] + 'cpuManagerPolicyOptions: {strict-cpu-reservation: "true"}\n')
    story.put(state, story.nodes[0].files[state].replace('"defaultCpuSet": "0"', '"defaultCpuSet": ""'))
    (finding,) = story.diagnosis().findings
    assert finding.summary.endswith("the shared pool is empty")
