from dataclasses import replace

import pytest

from kubeletref.machines import Shape
from numaward.diagnosis.diagnose import diagnose
from numaward.model.observation import LimitAdvice
from numaward.model.thresholds import Thresholds
from tests.support.nodes import container_id
from tests.support.stories import Story, reason, rules


def test_a_frightening_ratio_on_an_idle_container_is_put_in_context():
    story = Story(300)
    story.container(limit=0.1, periods=40, throttled=20, stalled=1.2, used=0.3)
    diagnosis = story.diagnosis()
    assert rules(diagnosis) == []
    (calm,) = [verdict.reason for verdict in diagnosis.ruled_out if verdict.noteworthy]
    for figure in ("rare bursts", "20 of 3000 periods", "60 ms each", "1% of its limit", "50% of the periods"):
        assert figure in calm


def test_large_totals_without_growth_are_no_finding():
    story = Story()
    story.container(limit=0.1, used=0)
    diagnosis = story.diagnosis()
    assert (rules(diagnosis), reason(diagnosis.ruled_out, "limit-too-low")) == ([], "it was not throttled")


@pytest.mark.parametrize(("used", "rule"), [(18, "quota-stranded"), (58, "limit-too-low")])
def test_throttled_without_spending_the_quota(used, rule):
    story = Story(60, version=1, shape=Shape(2, 2, 22, 2, 64))
    story.put("proc/sys/kernel/osrelease", "4.19.0\n")
    path = story.container(limit=1, periods=600, throttled=480, stalled=900, used=used)
    story.threads(path, [(used / 80, 1, 0, cpu) for cpu in range(80)])
    (finding,) = story.diagnosis().findings
    assert finding.rule == rule
    assert "summed over CPUs" in finding.summary
    assert "1500" not in finding.summary
    if rule == "quota-stranded":
        assert "quota was 48.0 s, and it got 18.0 s" in finding.summary
        assert (finding.evidence["cpus_used"], finding.evidence["kernel"]) == (80, "4.19.0")
        assert "before 5.4" in finding.advice.text


@pytest.mark.parametrize(("throttled", "severity"), [(1, "info"), (4, "info"), (5, "warning"), (50, "severe")])
def test_bursts_are_graded_by_their_share_of_the_clock(throttled, severity):
    story = Story()
    story.container(limit=1, periods=100, throttled=throttled, stalled=0.01, used=6)
    assert rules(story.diagnosis()) == [("bursts-throttled", severity)]


def test_a_threshold_can_be_overridden():
    story = Story()
    story.container(limit=1, periods=100, throttled=5, used=6)
    assert rules(story.diagnosis(throttled_info_ratio=0.1)) == []


@pytest.mark.parametrize("told", [True, False], ids=["by the kubelet", "by its cpuset alone"])
def test_pinned_and_throttled_from_above(told):
    story = Story(300, version=1)
    story.container(**({"pinned": "2"} if told else {"guaranteed": True, "cpus": "2"}), used=200)
    story.pod("web", guaranteed=True, limit=1, periods=3000, throttled=30, stalled=0.012)
    diagnosis = story.diagnosis()
    assert rules(diagnosis) == [("pinned-with-quota", "warning"), ("throttled-by-parent", "warning")]
    assert "30 of 3000 periods, for 0.4 ms each, which is little" in diagnosis.findings[1].summary
    assert "1.33" in diagnosis.findings[0].advice.text


@pytest.mark.parametrize(("own", "pods"), [(90, 85), (5, 95)])
def test_a_pod_quota_equal_to_the_containers_is_the_containers(own, pods):
    story = Story()
    story.container(limit=0.5, periods=100, throttled=own, used=5)
    story.pod("web", limit=0.5, periods=100, throttled=pods, used=5)
    assert rules(story.diagnosis()) == [("limit-too-low", "severe")]


def test_a_quota_on_the_qos_level_is_named():
    story = Story()
    story.container(used=5)
    story.cgroup("/kubepods/burstable", limit=0.5, periods=100, throttled=40, used=5)
    (finding,) = story.diagnosis().findings
    assert (finding.rule, finding.evidence["cgroup"]) == ("throttled-by-parent", "/kubepods/burstable")


def test_a_quota_out_of_sight_shows_in_the_local_counter():
    story = Story()
    story.grow(story.nodes[0].file(story.container(used=5), "cpu.stat.local"), throttled_usec=2e6)
    assert rules(story.diagnosis()) == [("throttled-by-parent", "warning")]


def test_a_slice_that_is_not_an_ancestor_is_not_blamed():
    story, uid = Story(version=1), "a" * 32
    story.cgroup(
        f"/system.slice/containerd.service/kubepods-burstable-pod{uid}.slice:cri-containerd:{container_id('x')}"
    )
    pod_slice = f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid}.slice"
    story.cgroup(pod_slice, limit=0.1, periods=100, throttled=100)
    for node in story.nodes:
        node.link(container_id("x"), uid=uid)
    diagnosis = story.diagnosis()
    assert (rules(diagnosis), reason(diagnosis.ruled_out, "throttled-by-parent")) == ([], "no quota above it ran out")


def test_a_sandboxed_pod_is_judged_whole_and_its_zeros_are_not_health():
    story = Story(30)
    path = story.container()
    story.write(path, "cpu.stat", "usage_usec 0\nnr_periods 0\nnr_throttled 0\nthrottled_usec 0\n")
    story.write(path, "cgroup.procs", "")
    story.pod("web", limit=1, periods=300, throttled=200, used=30)
    diagnosis = story.diagnosis()
    assert [(each.rule, str(each.subject)) for each in diagnosis.findings] == [("limit-too-low", "shop/web")]
    assert not [each for each in diagnosis.ruled_out if each.subject.container]
    assert "limit-too-low" in {each.rule for each in diagnosis.not_measurable if each.subject.container == "app"}


@pytest.mark.parametrize(
    ("file", "later", "why"),
    [
        ("cpu.max", "90000 100000\n", "its quota changed"),
        ("cpu.stat", "usage_usec 1\nnr_periods 1\nnr_throttled 1\nthrottled_usec 1\n", "a counter went back"),
    ],
)
def test_a_broken_window_is_dropped(file, later, why):
    story = Story()
    story.nodes[1].write(story.container(limit=0.5, periods=100, throttled=100, used=5), file, later)
    diagnosis = story.diagnosis()
    assert rules(diagnosis) == []
    assert why in reason(diagnosis.not_measurable, "limit-too-low")


@pytest.mark.parametrize(
    ("measured", "text", "limit"),
    [(LimitAdvice(0.81, 1.22, 100), "between 0.85 and 1.3 CPUs", "1300m"), (None, "cannot be known", "1")],
)
def test_the_advice_gives_the_measured_range_and_keeps_a_pod_guaranteed(measured, text, limit):
    story = Story()
    path = story.container(guaranteed=True, limit=0.5, periods=100, throttled=95, used=5)
    window = replace(story.window(), limit_advice={path: measured} if measured else {})
    advice = diagnose(window, Thresholds()).findings[0].advice
    assert text in advice.text
    assert advice.change == ("resources:", f'  requests: {{cpu: "{limit}"}}', f'  limits: {{cpu: "{limit}"}}')


def test_a_parents_quota_is_advised_from_the_parents_samples():
    story = Story()
    story.container(used=5)
    story.cgroup("/kubepods/burstable", limit=0.5, periods=100, throttled=40, used=5)
    window = replace(story.window(), limit_advice={"/kubepods/burstable": LimitAdvice(1.5, 3, 100)})
    assert diagnose(window, Thresholds()).findings[0].advice.change[-1] == "300000 100000"


def test_a_service_gets_advice_for_systemd():
    story = Story()
    story.cgroup("/system.slice/db.service", limit=0.5, periods=100, throttled=100, used=5)
    (finding,) = story.diagnosis().findings
    assert (finding.subject.cgroup, finding.advice.change[-1]) == ("/system.slice/db.service", "CPUQuota=100%")


@pytest.mark.parametrize(("used", "hidden"), [(5, True), (0, False)])
def test_a_pod_without_container_cgroups_has_ended_unless_it_uses_cpu(used, hidden):
    story = Story()
    story.pod("vm", used=used)
    for node in story.nodes:
        node.link(container_id("gone"), pod="vm", uid=container_id("vm")[:32])
    assert any(each.subject.container == "app" for each in story.diagnosis().not_measurable) == hidden


@pytest.mark.parametrize("throttled", [0, 30])
def test_a_pinned_containers_own_quota_is_judged_without_its_pods(throttled):
    story = Story()
    path = story.container(pinned="2,10", limit=2, periods=100, throttled=throttled, used=19)
    for node in story.nodes:
        del node.files[node.file(path.rpartition("/")[0], "cpu.max")]
    diagnosis = story.diagnosis()
    verdicts = diagnosis.findings if throttled else diagnosis.not_measurable
    assert "pinned-with-quota" in {each.rule for each in verdicts}
