import random
import re
from collections import Counter
from dataclasses import replace

import pytest

from numaward.kubernetes.manifests.objects import parse_pod_spec
from numaward.model.allocation import Owner
from numaward.model.explanation import Change, FixKind, Outlook
from numaward.model.idset import IdSet
from numaward.model.pod import NVIDIA_GPU, Container, ContainerKind, PodRef, Resources
from numaward.model.quantity import Quantity
from numaward.placement.admission import admit
from numaward.placement.explain.account import explain
from numaward.placement.startup import start_viewed_node
from tests.support.placing import before_step, container, gpus_on, node, pod, recorded
from tests.support.random_nodes import random_history


def explained(case, step):
    return explain(*before_step(recorded(f"field-cases.{case}"), step))


def all_changes(explanation):
    return [change for fix in explanation.fixes for change in fix.changes]


def test_an_init_container_ties_the_pod_to_a_full_node():
    explanation = explained("F1", 1)
    assert "init container" in explanation.text
    assert Change("topologyManagerScope", "pod") in all_changes(explanation)
    assert Change("spec.initContainers[0].resources.limits.cpu", "900m") in all_changes(explanation)
    assert str(explanation.fixes[0].containers[-1].numa_nodes) == "1"


def test_a_drastic_cut_is_offered_last():
    *better, cut = explained("F1", 1).fixes
    assert {fix.kind for fix in better} == set(FixKind)
    assert (cut.summary, cut.price) == (
        "Ask for 3 CPUs instead of 26 in app",
        "the pod gets less than half of what it asked for",
    )


def test_the_two_smt_refusals_differ():
    spoilt, odd = explained("F2", 0), explained("F2", 3)
    assert "8 are free on cores without a reserved CPU" in spoilt.text
    assert spoilt.fixes[0].summary == "Ask for 8 CPUs instead of 10 in app"
    assert "a multiple of 2" in odd.text
    assert [fix.changes[0].value for fix in odd.fixes] == ["4", "2", None]


def test_enough_gpus_but_not_together():
    explanation = explained("F3", 2)
    gpus, cpus = explanation.supplies
    assert (gpus.resource, gpus.blocked, gpus.needed.units, cpus.blocked) == (NVIDIA_GPU, True, 4, False)
    assert [(s.free.units, s.holders[0].pod.name) for s in gpus.shares] == [(3, "holder0"), (3, "holder1")]
    assert explanation.outlook is Outlook.NOT_NOW
    assert explanation.fixes[0].summary == "Ask for 3 nvidia.com/gpu instead of 4 in app"
    assert [ref.name for ref in explanation.fixes[1].move] == ["holder0"]


def test_more_gpus_than_a_node_has_is_never_possible():
    explanation = explained("F3", 9)
    assert explanation.outlook is Outlook.NEVER_HERE
    assert FixKind.MOVE_PODS not in [fix.kind for fix in explanation.fixes]


def test_free_memory_that_cannot_be_combined():
    explanation = explained("F4", 1)
    assert (explanation.decision.cause.code, explanation.supplies[0].resource) == ("memory_groups", "memory")
    assert explanation.fixes[0].summary == "Ask for 83Gi of memory instead of 85Gi in app"


@pytest.mark.parametrize(
    ("step", "code", "culprit", "field", "fixable"),
    [
        (0, "not_guaranteed", "sidecar", "spec.initContainers[0].resources.requests.cpu", True),
        (2, "fractional_cpu", "sidecar", "spec.initContainers[0].resources.requests.cpu", False),
        (6, "pod_level_resources", None, "spec.resources", True),
    ],
)
def test_what_unpins_the_app(step, code, culprit, field, fixable):
    explanation = explained("F6", step)
    assert [(fault.code, fault.container, fault.field) for fault in explanation.pin_faults] == [(code, culprit, field)]
    assert bool(explanation.fixes) == fixable


def test_a_pinned_pod_has_nothing_to_fix():
    explanation = explained("F6", 4)
    assert (explanation.pin_faults, explanation.fixes, explanation.outlook) == ((), (), None)


def test_beside_a_default_kubelet_it_says_what_would_pin():
    explanation = explain(node(cpuManagerPolicy="none", reservedSystemCPUs=""), pod("p", container("1500m")))
    assert "nothing is pinned on this node" in explanation.text
    (fix,) = explanation.fixes
    assert [change.value for change in fix.changes] == ["static", "0", "2", "2"]
    assert len(fix.containers[0].cpus) == 2


@pytest.mark.parametrize("config", [{"cpuManagerPolicy": "none"}, {"topologyManagerPolicy": "single-numa-node"}])
def test_where_the_agent_places_a_setting_costs_its_restart(config):
    state = node(**config)
    state = replace(state, setup=replace(state.setup, owner=Owner.AGENT))
    (price,) = (fix.price for fix in explain(state, pod("p", container(10))).fixes if fix.kind is FixKind.SETTINGS)
    assert "a restart of the agent with another --policy" in price


def test_a_reserved_cpu_is_advised_in_quotes():
    (fix,) = explain(node(cpuManagerPolicy="none", reservedSystemCPUs=""), pod("p", container(2))).fixes
    assert fix.summary == 'Turn on the static CPU manager with reservedSystemCPUs: "0"'


def test_a_container_that_sets_nothing_inherits_the_pod_level_resources():
    asked = replace(pod("p", container(None, None)), resources=container(4, "8Gi").resources)
    explanation = explain(node(), asked)
    (fix,) = explanation.fixes
    assert [change.value for change in fix.changes] == [None, "4", "8Gi", "4", "8Gi"]
    assert fix.summary == "Remove the pod-level resources, and set equal requests and limits in app"
    assert "reserves more" not in fix.price
    assert "which makes the pod BestEffort" not in explanation.text


def test_a_new_limit_is_part_of_the_price():
    unlimited = Container("app", Resources(container(4).resources.requests, {}))
    (fix,) = explain(node(), pod("p", unlimited)).fixes
    assert fix.price.startswith("it can burst less")


def test_one_cpu_is_singular():
    explanation = explain(node(pods=[pod("large", container(14))]), pod("p", container(2)))
    assert explanation.fixes[0].summary == "Ask for 1 CPU instead of 2 in app"


def test_a_pod_that_already_runs_does_not_block_itself():
    running = pod("p", container(15))
    explanation = explain(node(pods=[running]), running)
    assert explanation.decision.admitted
    assert "as if it were recreated" in explanation.notes[0]


def test_two_shortages_get_one_fix_for_both():
    state = node(devices=gpus_on(0, 1), topologyManagerPolicy="single-numa-node")
    (fix, *_) = explain(state, pod("p", container(12, gpus=2))).fixes
    assert fix.summary == "Ask for 8 CPUs instead of 12 in app, and 1 nvidia.com/gpu instead of 2 in app"


def test_out_of_cpu_names_the_largest_requesters():
    held = [pod("small", container("500m")), pod("large", container("13500m"))]
    explanation = explain(node(pods=held), pod("p", container("2500m")))
    (share,) = explanation.supplies[0].shares
    assert (share.numa_nodes, str(share.free), share.holders[0].pod.name) == (None, "1", "large")
    assert [[ref.name for ref in fix.move] for fix in explanation.fixes] == [["large"], []]


def applied(state, asked, fix):
    """Carries a fix out from what a user is shown: its changes, and the pods to move."""
    for ref in fix.move:
        state = state.without_pod(ref)
    settings, containers = state.setup.settings, list(asked.containers)
    inits = sum(each.kind is not ContainerKind.APP for each in containers)
    for change in fix.changes:
        if found := re.fullmatch(r"spec\.(\w+)\[(\d+)]\.resources\.(\w+)\.(.+)", change.field):
            index = int(found[2]) + inits * (found[1] == "containers")
            old = containers[index].resources
            side = {**getattr(old, found[3]), found[4]: Quantity.parse(change.value)}
            containers[index] = replace(containers[index], resources=replace(old, **{found[3]: side}))
        else:
            name, value = {
                "topologyManagerScope": ("topology_scope", change.value),
                "topologyManagerPolicy": ("topology_policy", change.value),
                "memoryManagerPolicy": ("memory_policy", change.value),
                "cpuManagerPolicyOptions.full-pcpus-only": ("cpu_options", {}),
            }[change.field]
            settings = replace(settings, **{name: value})
    setup = start_viewed_node(state.setup.view, settings, state.setup.devices[NVIDIA_GPU], state.setup.release).setup
    return admit(replace(state, setup=setup), replace(asked, containers=tuple(containers))).decision


def loosened(rng, asked):
    """Sometimes Burstable, so that fixes for pinning are tried too."""
    if rng.random() < 0.8:
        return asked
    bare = Container("helper", Resources({"cpu": Quantity(100)}, rng.choice([{}, {"cpu": Quantity(300)}])))
    return replace(asked, containers=(*asked.containers, bare))


def test_every_fix_offered_is_admitted():
    kinds = Counter()
    for seed in range(25):
        rng = random.Random(seed)
        for state, arriving in random_history(rng):
            asked = loosened(rng, arriving)
            explanation = explain(state, asked)
            for fix in explanation.fixes:
                decision = applied(state, asked, fix)
                assert (decision.admitted, decision.containers) == (True, fix.containers), (seed, fix)
                if explanation.decision.admitted:
                    assert IdSet.union(each.cpus for each in decision.containers if each.cpus)
                kinds[fix.kind, explanation.decision.admitted] += 1
    assert len(kinds) == 4
    assert min(kinds.values()) > 20


def test_a_refusal_that_names_no_resource_is_explained():
    asked = replace(pod("p", container(2)), resources=container(2).resources)
    explanation = explain(node(featureGates={"PodLevelResources": False}), asked)
    assert (explanation.decision.cause.code, explanation.outlook) == ("feature_off", Outlook.NEVER_HERE)


def test_a_resource_that_the_node_lacks_is_called_absent():
    assert "the node has none" in explain(node(), pod("p", container(1, **{"hugepages-32Mi": "32Mi"}))).text


@pytest.mark.parametrize("limits", [{}, {"cpu": "2"}])
def test_a_fix_gives_no_sidecar_a_tiny_limit_and_marks_what_it_invented(limits):
    proxy = {"name": "proxy", "resources": {"requests": {"cpu": "10m"}, "limits": limits}}
    app = {"name": "app", "resources": {"limits": {"cpu": "2", "memory": "1Gi"}}}
    fixes = explain(node(), parse_pod_spec({"containers": [app, proxy]}, PodRef("shop", "gateway"))).fixes
    changes = {(each.field.partition("resources.")[2], each.value) for fix in fixes for each in fix.changes}
    assert (("limits.cpu", "500m") in changes, ("limits.cpu", "10m") in changes) == (True, False)
    assert "placeholders: 500m of CPU for proxy" in fixes[-1].summary
