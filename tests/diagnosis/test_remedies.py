from dataclasses import replace

import pytest

from numaward.diagnosis.diagnose import diagnose
from numaward.model.decision import ContainerPlacement
from numaward.model.thresholds import Thresholds
from tests.support.placing import gpus_on
from tests.support.stories import Story


def advice(story, rule, **placement):
    window = story.window()
    after = replace(window.after, placement=replace(window.after.placement, **placement))
    findings = diagnose(replace(window, after=after), Thresholds()).findings
    return next(finding.advice for finding in findings if finding.rule == rule)


def migrating(threads, **container):
    story = Story()
    story.threads(story.container(used=threads * 7, **container), [(7, 0, 1000, cpu) for cpu in range(threads)])
    return story


def test_what_outgrows_a_numa_node_is_not_pinned_to_less_than_it_uses():
    told = advice(migrating(14), "cpu-migration")
    assert "replicas" in told.text
    assert not told.change


@pytest.mark.parametrize(("full_cores", "threads", "count"), [(False, 3, 3), (True, 3, 4), (True, 8, 6)])
def test_whole_cores_are_advised_where_the_kubelet_rejects_less(full_cores, threads, count):
    told = advice(migrating(threads), "cpu-migration", static_cpus=True, full_cores=full_cores)
    assert told.change[-1] == f'  limits: {{cpu: "{count}"}}'


def test_what_is_pinned_already_is_not_told_to_pin():
    assert "pinned already" in advice(migrating(2, pinned="2-5"), "cpu-migration").text


def test_a_limit_of_the_whole_pool_is_said_as_removing_it():
    story = Story()
    story.container(guaranteed=True, limit=12, periods=100, throttled=100, used=120)
    told = advice(story, "limit-too-low")
    assert (told.text[:16], told.change[1:]) == ("Remove the limit", ("  limits: {cpu: null}",))
    assert "no longer Guaranteed" in told.price


def test_a_request_for_the_whole_node_is_not_advised():
    story = Story()
    story.threads(story.container(used=80), [(4, 6, 0, 1)] * 20)
    story.load(story.online, busy=1)
    told = advice(story, "cpu-contention")
    assert "larger node" in told.text
    assert not told.change


@pytest.mark.parametrize("static", [False, True])
def test_only_the_other_memory_policy_is_advised(static):
    story = Story()
    story.grow(story.nodes[0].file(story.container(pinned="2", mems="0"), "memory.events"), oom_kill=static)
    for node, foreign in enumerate((50_000, 0)):
        folder = f"sys/devices/system/node/node{node}"
        story.grow(f"{folder}/numastat", numa_hit=100_000, numa_foreign=foreign)
        story.put(f"{folder}/meminfo", f"Node {node} MemTotal: 16000000 kB\nNode {node} MemFree: 1000 kB\n")
    changes = [
        advice(story, rule, static_memory=static, kubelet_lines=lambda change: (change.name,)).change
        for rule in ("bound-memory-short", "numa-node-full")[not static :]
    ]
    assert [change[-1] for change in changes if change] == ["UNBIND_MEMORY" if static else "BIND_MEMORY"]


def test_the_feature_gate_names_the_kubelets_that_know_it():
    story = Story()
    story.container(pinned="2", limit=1, periods=100, throttled=10, used=9)
    assert "1.33 or later only" in advice(story, "pinned-with-quota").change[0]
    old = advice(story, "pinned-with-quota", kubelet_version="v1.31.4", has_quota_gate=False, quota_gate_on=False)
    assert (old.change, "v1.31.4: upgrade" in old.text) == ((), True)
    assert not advice(story, "pinned-with-quota", has_quota_gate=True, quota_gate_on=True).change
    assert "DisableCPUQuota" in advice(story, "pinned-with-quota", has_quota_gate=True, quota_gate_on=False).change[1]


def test_a_topology_policy_that_is_set_is_not_advised():
    story = Story()
    story.container(cpus="0-3")
    assignments = {("shop", "web", "app"): ContainerPlacement("app", devices=gpus_on(1))}
    told = advice(story, "remote-device", assignments=assignments, topology_policy="restricted", static_cpus=True)
    assert told.text.startswith("Pin it")


def test_what_just_fits_a_numa_node_gets_all_of_it():
    story = Story()
    story.threads(story.container(used=76), [(9.5, 0, 1000, cpu) for cpu in range(8)])
    assert advice(story, "cpu-migration").change[-1] == '  limits: {cpu: "8"}'
