import pytest

from tests.support.stories import MIB, Story, reason, rules


def at_its_limit(story, path, pressure, **events):
    story.grow(story.nodes[0].file(path, "memory.events"), **{"high": 0, "max": 0, "oom_kill": 0} | events)
    story.pressure(path, "memory", pressure)
    for name, mib in (("current", 900), ("high", 900), ("max", 1000)):
        story.write(path, f"memory.{name}", f"{mib * MIB}\n")


@pytest.mark.parametrize(
    ("pressure", "events", "severity", "words"),
    [
        (0.88, {"high": 4000}, "severe", "88% of the time in reclaim at its memory.high of 900 MiB"),
        (0.05, {"max": 900}, "warning", "at its memory limit of 1000 MiB"),
        (0, {"max": 9, "oom_kill": 1}, "severe", "1 OOM kill"),
        (0.001, {"max": 90_000}, None, "a stream of page cache is harmless"),
    ],
)
def test_stalls_at_a_limit_of_its_own(pressure, events, severity, words):
    story = Story()
    at_its_limit(story, story.container(), pressure, **events)
    diagnosis = story.diagnosis()
    assert rules(diagnosis) == ([("memory-limit-stalls", severity)] if severity else [])
    for finding in diagnosis.findings:
        assert (words in finding.summary, finding.advice.change[-1]) == (True, "  limits: {memory: 1500Mi}")


def test_stalls_at_its_pods_limit():
    story = Story()
    at_its_limit(story, story.container(), 0.3)
    at_its_limit(story, story.pod("web"), 0.3, max=500)
    (finding,) = story.diagnosis().findings
    assert "at its pod's memory limit" in finding.summary


@pytest.mark.parametrize(("refaults", "found"), [(30_000, True), (50, False)])
def test_without_pressure_only_refaults_show_that_reclaim_hurts(refaults, found):
    story = Story(version=1)
    path = story.container()
    story.write(path, "memory.failcnt", "5\n", "9000\n")
    story.grow(story.nodes[0].file(path, "memory.stat"), total_workingset_refault_file=refaults)
    assert rules(story.diagnosis()) == [("memory-limit-stalls", "warning")] * found


def test_the_nodes_reclaim_is_the_cause_of_compaction_and_of_a_pods_stalls():
    story = Story()
    at_its_limit(story, story.container(), 0.4)
    story.grow("proc/vmstat", allocstall_normal=400, allocstall_movable=600, pgscan_direct=90_000, compact_stall=300)
    cause, *effects = story.diagnosis().findings
    assert (cause.rule, cause.evidence["stalls_per_second"]) == ("direct-reclaim", 100)
    assert [(each.rule, each.caused_by.rule, each.advice.change) for each in effects] == [
        ("compaction-stalls", "direct-reclaim", ()),
        ("memory-stalls", "direct-reclaim", ()),
    ]


def test_zone_reclaim_counts_no_stalls_but_is_found():
    story = Story()
    story.grow("proc/vmstat", allocstall_normal=0, pgscan_direct=900_000)
    assert rules(story.diagnosis()) == []
    story.put("proc/sys/vm/zone_reclaim_mode", "1\n")
    assert story.diagnosis().findings[0].advice.change == ("sysctl vm.zone_reclaim_mode=0",)


@pytest.mark.parametrize(("defrag", "change"), [("[always] defer", "echo defer"), ("always [defer]", "sysctl")])
def test_compaction_is_blamed_on_huge_pages_only_where_they_wait(defrag, change):
    story = Story()
    story.grow("proc/vmstat", compact_stall=300)
    story.put("sys/kernel/mm/transparent_hugepage/defrag", defrag)
    assert story.diagnosis().findings[0].advice.change[0].startswith(change)


@pytest.mark.parametrize(("per_cgroup", "mode", "advised"), [(True, 1, 0), (False, 3, 2)])
def test_numa_balancing_is_found_in_the_pod_or_else_in_the_node(per_cgroup, mode, advised):
    story = Story()
    path = story.container(used=16)
    story.put("proc/sys/kernel/numa_balancing", f"{mode}\n")
    for file in ["proc/vmstat", *[story.nodes[0].file(path, "memory.stat")] * per_cgroup]:
        story.grow(file, numa_hint_faults=400_000)
    (finding,) = story.diagnosis().findings
    assert (finding.rule, finding.severity, bool(finding.subject.pod)) == ("numa-balancing", "warning", per_cgroup)
    assert finding.advice.change == (f"sysctl kernel.numa_balancing={advised}",)


def test_shootdowns_on_pinned_cpus_are_that_pods():
    story = Story()
    story.container(pinned="2,10")
    story.interrupts(TLB=("TLB shootdowns", {2: 9000, 10: 8000, 5: 40}))
    (finding,) = story.diagnosis().findings
    assert (finding.rule, finding.subject.pod, finding.evidence["cpus"]) == ("tlb-shootdowns", "web", "2,10")


def test_missing_counters_rule_nothing_out():
    story = Story()
    story.container()
    for rule in ("memory-limit-stalls", "memory-stalls", "direct-reclaim", "compaction-stalls", "tlb-shootdowns"):
        assert reason(story.diagnosis().not_measurable, rule)


def test_a_sidecar_is_not_charged_with_its_siblings_oom_kill():
    story = Story()
    app, sidecar = story.container(), story.container(name="proxy")
    at_its_limit(story, sidecar, 0.03)
    for path in (app, story.pod("web")):  # a pod's events include its containers'
        at_its_limit(story, path, 0.3, max=500, oom_kill=1)
    assert [each.subject.container for each in story.diagnosis().findings] == ["app"]


def test_a_kill_at_the_pods_limit_is_only_its_victims():
    story = Story()
    app, sidecar = story.container(), story.container(name="proxy")
    at_its_limit(story, app, 0.001, oom_kill=1)
    at_its_limit(story, sidecar, 0)
    at_its_limit(story, story.pod("web"), 0.001, max=500, oom_kill=1)
    assert [each.subject.container for each in story.diagnosis().findings] == ["app"]


def test_a_brush_with_its_limit_does_not_hide_the_nodes_reclaim():
    story = Story()
    at_its_limit(story, story.container(), 0.4, max=3)
    story.grow("proc/vmstat", allocstall_normal=4000)
    assert [each.rule for each in story.diagnosis().findings] == ["direct-reclaim", "memory-stalls"]


@pytest.mark.parametrize(("ran_on", "blamed"), [(range(2), None), (range(12), "web")])
def test_shootdowns_are_a_pods_only_if_it_ran_where_they_fell(ran_on, blamed):
    story = Story()
    story.threads(story.container(), [(0.5, 0, 0, cpu) for cpu in ran_on])
    story.interrupts(TLB=("TLB shootdowns", dict.fromkeys(range(12), 9000)))
    assert [each.subject.pod for each in story.diagnosis().findings] == [blamed]


def test_a_counter_that_went_back_rules_nothing_out():
    story = Story()
    story.put("proc/vmstat", "compact_stall 900\n", "compact_stall 5\n")
    assert "went back" in reason(story.diagnosis().not_measurable, "compaction-stalls")
