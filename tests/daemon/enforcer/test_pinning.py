"""Who gets which CPUs while the agent and the runtime both stay up."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from numaward.enforcement.tracker import QUIET_SECONDS
from numaward.model.allocation import Holder, HolderKind, ProcessId
from numaward.model.errors import AlreadyExists, FailedPrecondition
from numaward.model.idset import IdSet
from numaward.model.pod import ContainerKind, PodRef
from numaward.model.quantity import Quantity
from numaward.model.settings import DEFAULT_POLICY, MemoryReservation
from tests.support.allocating import machine, request
from tests.support.enforcing import ALL, GPUS, NODES, beforehand, cpus
from tests.support.nri import PERIOD, Refused


def on_one_node(*containers):
    return any(all(cpus(each) <= node for each in containers) for node in NODES)


def test_the_pool_shrinks_for_a_pinned_container_and_grows_back(node, runtime):
    node.start()
    web = runtime.run("web", "Burstable", 1, limit=2)
    assert not web.spec.cpus
    db = runtime.run("db", "Guaranteed", 2)
    late = runtime.run("late")
    assert len(cpus(db)) == 2 and on_one_node(db) and node.held == {"db": cpus(db)}
    assert cpus(web) == cpus(late) == ALL - cpus(db)
    assert (db.cgroup.quota, web.cgroup.quota) == (-1, 2 * PERIOD) and not db.cgroup.mems
    with pytest.raises(FailedPrecondition, match="the container runtime still uses"):
        node.allocator.release(PodRef("shop", "db"))
    runtime.stop_pod(db.pod)
    assert cpus(web) == cpus(late) == ALL and not node.held
    assert runtime.synchronizations == 1


@pytest.mark.parametrize(
    ("qos", "count", "options"),
    [
        ("Guaranteed", 1.5, {}),
        ("Burstable", 2, {"limit": 2}),
        ("Guaranteed", 2, {"limit": 4}),  # under pod-level resources
        ("Guaranteed", 2, {"annotations": {"numaward/pin": "false"}}),
    ],
)
def test_others_stay_in_the_pool_with_their_quota(node, runtime, qos, count, options):
    node.start()
    db = runtime.run("db", "Guaranteed", 2)
    other = runtime.run("other", qos, count, **options)
    assert cpus(other) == ALL - cpus(db) and other.cgroup.quota == options.get("limit", count) * PERIOD
    assert list(node.held) == ["db"]


def test_memory_is_bound_on_request(node, runtime):
    node.start(bind_memory=True)
    db, web = runtime.run("db", "Guaranteed", 8), runtime.run("web")
    assert (db.cgroup.mems, web.cgroup.mems) == (IdSet([1]), IdSet())


def test_the_first_container_goes_where_the_whole_pod_fits(node, runtime):
    node.start()
    pod = runtime.run_pod("db", "Guaranteed", 8)
    small, large = runtime.create(pod, "small", 2), runtime.create(pod, "large", 6)
    assert cpus(small) | cpus(large) == NODES[1]


def test_pods_that_start_together_do_not_count_on_the_same_room(node, runtime):
    node.start()
    pods = [runtime.run_pod(name, "Guaranteed", 4) for name in ("a", "b")]
    first, second = ([runtime.create(pod, name, 2) for pod in pods] for name in ("first", "second"))
    assert all(map(on_one_node, first, second))
    assert len(IdSet.union(map(cpus, first + second))) == 8


def test_room_that_only_an_init_container_needed_is_not_kept_from_others(node, runtime):
    node.start(refuse_unaligned=True)
    pod = runtime.run_pod("db", "Guaranteed", 8)
    runtime.stop(runtime.start(runtime.create(pod, "init", 8)))
    db = runtime.start(runtime.create(pod, "app", 2))
    runtime.run("filler", "Guaranteed", 6)
    assert cpus(runtime.run("new", "Guaranteed", 4)) <= NODES[1] - cpus(db)


@pytest.mark.parametrize(("init", "apps"), [(8, [8]), (8, [2]), (1, [4, 4]), (2, [0.5])])
def test_an_init_container_gives_its_cpus_up(node, runtime, init, apps):
    node.start()
    web, pod = runtime.run("web"), runtime.run_pod("db", "Guaranteed", max(init, sum(apps)))
    runtime.stop(runtime.start(runtime.create(pod, "init", init)))
    started = [runtime.start(runtime.create(pod, f"app{n}", count)) for n, count in enumerate(apps)]
    pinned = IdSet.union(cpus(each) for each in started if each.cgroup.quota == -1)
    assert len(pinned) == int(sum(apps)) and node.held.get("db", IdSet()) == pinned and cpus(web) == ALL - pinned


def test_a_container_that_crashes_keeps_its_cpus_and_lends_them_meanwhile(node, runtime):
    node.start()
    web, pod = runtime.run("web"), runtime.run_pod("db", "Guaranteed", 4)
    crashed = runtime.start(runtime.create(pod, "app", 2))
    runtime.stop(crashed)
    assert cpus(web) == ALL
    others = runtime.create(pod, "sibling", 2), runtime.run("rival", "Guaranteed", 2)
    again = runtime.create(pod, "app", 2)
    runtime.remove(crashed)
    assert cpus(again) == cpus(crashed) and not any(cpus(each) & cpus(again) for each in (web, *others))


def test_a_resize_keeps_the_quota_off_and_follows_the_request(node, runtime):
    node.start(bind_memory=True)
    web, db = runtime.run("web"), runtime.run("db", "Guaranteed", 4)
    before = cpus(db)
    runtime.update(db, memory=2 << 30)
    assert (cpus(db), db.cgroup.quota) == (before, -1)
    for count in (2, 6):
        runtime.update(db, count)
        assert len(cpus(db)) == count and db.cgroup.quota == -1 and cpus(web) == ALL - cpus(db)
        assert node.held == {"db": cpus(db)} and (count > 4 or cpus(db) < before)
    runtime.update(db, 2.5)
    assert (cpus(db), cpus(web), db.cgroup.quota, str(db.cgroup.mems)) == (ALL, ALL, 2.5 * PERIOD, "0-1")
    assert not node.held


def test_a_pod_that_cannot_be_aligned_runs_in_the_pool_and_is_reported(node, runtime, caplog):
    node.start()
    wide = runtime.run("wide", "Guaranteed", 10)
    assert (cpus(wide), wide.cgroup.quota) == (ALL, 10 * PERIOD) and not node.held
    warning = node.warning("app of shop/wide runs in the shared pool")
    assert node.metric("container_unaligned") == {("shop", "wide", "app", "no_room"): 1}
    node.eventually(lambda: warning in caplog.text)
    assert "would run in the shared pool" in node.allocator.explain(request(cpus=10).pod).text
    runtime.remove_pod(wide.pod)
    node.eventually(lambda: not node.allocator.state.warnings)


def test_or_is_refused_if_the_operator_chose_that(node, runtime):
    node.start(refuse_unaligned=True)
    with pytest.raises(Refused, match="numaward cannot align it"):
        runtime.run("wide", "Guaranteed", 10)
    assert len(cpus(runtime.run("db", "Guaranteed", 2))) == 2 and list(node.held) == ["db"]


def test_the_pool_never_empties_even_under_strict_reservation(node, runtime):
    node.start(policy=replace(DEFAULT_POLICY, cpu_options={"strict-cpu-reservation": "true"}))
    web = runtime.run("web")
    runtime.run("first", "Guaranteed", 8)
    greedy = runtime.run("greedy", "Guaranteed", 7)
    assert cpus(web) == cpus(greedy) == NODES[0] - IdSet([0])
    node.warning("it would leave no CPU in the shared pool")
    node.allocator.allocate(beforehand("booked", ("app", 7)))
    assert len(cpus(runtime.run("booked", "Guaranteed", 7))) == 7 and cpus(web) == IdSet([0])


def test_an_allocation_made_beforehand_is_honoured(node, runtime):
    node.start()
    web = runtime.run("web")
    node.allocator.allocate(beforehand("filler", ("app", 6)))
    asked = beforehand("db", ("init", 4, "init"), ("a", 2), ("b", 2), ttl=600)
    decision = node.allocator.allocate(asked)
    assert not decision.enforced and cpus(runtime.run("other")) == cpus(web) == ALL  # advice takes nothing away
    pod = runtime.run_pod("db", "Guaranteed", 4)
    runtime.stop(runtime.create(pod, "injected", 1))
    for placed in decision.containers:
        container = runtime.start(runtime.create(pod, placed.name, len(placed.cpus)))
        assert cpus(container) == placed.cpus
        if placed.kind is ContainerKind.INIT:
            runtime.stop(container)
    row = node.allocator.state.allocations[-1]
    assert (row.id, row.pod.uid, row.holder.kind) == (decision.allocation_id, pod.uid, HolderKind.NRI)
    assert row.expires_at is None and node.allocator.allocate(asked).enforced
    assert not cpus(runtime.run("db", "Guaranteed", 1)) & row.placed.cpus  # a second pod of that name


@pytest.mark.parametrize("counts", [[4], [2, 2]])
def test_cpus_asked_for_without_a_manifest_go_to_the_pod(node, runtime, counts):
    node.start()
    filler = node.allocator.allocate(beforehand("filler", ("app", 6)))
    (granted,) = node.allocator.allocate(beforehand("db", ("main", 4))).containers
    node.allocator.release(filler.allocation_id)
    pod = runtime.run_pod("db", "Guaranteed", 4)
    created = [runtime.create(pod, f"app{n}", count) for n, count in enumerate(counts)]
    assert IdSet.union(map(cpus, created)) == granted.cpus == node.held["db"]


def test_a_process_takes_its_cpus_out_of_the_pool(node, runtime):
    node.start()
    web = runtime.run("web")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child, open(f"/proc/{child.pid}/stat") as stat:
        for name in ("sys", str(child.pid)):
            (runtime.root / "proc" / name).symlink_to(f"/proc/{name}")
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        holder = Holder(HolderKind.PROCESS, ProcessId(boot, child.pid, int(stat.read().split()[21])))
        decision = node.allocator.allocate(request(names_pod=False, holder=holder))
        assert decision.enforced
        node.eventually(lambda: cpus(web) == ALL - decision.containers[0].cpus)
    node.eventually(lambda: cpus(web) == ALL)


def test_a_cpuset_that_is_already_set_is_someone_elses(node, runtime):
    node.start()
    theirs = runtime.run("theirs", "Guaranteed", 2, cpuset="1-5")
    db = runtime.run("db", "Guaranteed", 8)
    node.warning("shop/theirs can still run on the exclusive CPUs 4-5")
    node.restart()
    assert (str(cpus(theirs)), theirs.updates, theirs.cgroup.quota) == ("1-5", 0, 2 * PERIOD)
    assert node.held == {"db": cpus(db)}


@pytest.mark.parametrize("how", [{"env": ["NVIDIA_VISIBLE_DEVICES=GPU-far"]}, {"cdi": ["nvidia.com/gpu=GPU-far"]}])
def test_a_gpu_container_is_pinned_on_the_node_of_its_gpu(node, runtime, how):
    node.machine = machine(*GPUS)
    node.start()
    assert cpus(runtime.run("train", "Guaranteed", 6, **how)) <= NODES[1]
    assert len(cpus(runtime.run("full", "Guaranteed", 4, **how))) == 10  # although the other node has room


def test_or_is_left_unpinned_if_that_is_unknown(node, runtime):
    node.machine = machine(*GPUS)
    node.start(refuse_unaligned=True)
    assert cpus(runtime.run("train", "Guaranteed", 2, cdi=["nvidia.com/gpu=1"])) == ALL
    node.warning("the NUMA node of its GPU is unknown")


def test_a_container_with_legacy_gpus_is_never_updated(node, runtime):
    node.machine = machine(*GPUS)
    legacy = {"env": ["NVIDIA_VISIBLE_DEVICES=GPU-far"]}
    early = runtime.run("early", "Guaranteed", 2, **legacy)
    node.start()
    shared, pinned = runtime.run("shared", **legacy), runtime.run("pinned", "Guaranteed", 2, **legacy)
    runtime.update(pinned, memory=2 << 30)
    node.restart()
    node.warning("shop/shared can still run on the exclusive CPUs")
    assert node.metric("container_overlapping_cpus") == {("shop", name, "app"): 2 for name in ("early", "shared")}
    assert node.metric("container_unaligned") == {("shop", "early", "app", "legacy_gpu"): 1}
    node.restart(undo=True)
    node.warning(f"shop/pinned keeps CPUs {cpus(pinned)}")
    assert [each.updates for each in (early, shared, pinned)] == [0, 0, 0]


@pytest.mark.parametrize("alone", [True, False])
def test_a_resize_that_outgrows_its_numa_node_moves_only_a_pods_sole_pinned_container(node, runtime, alone):
    node.start(bind_memory=True)
    pod = runtime.run_pod("db", "Guaranteed", 2 if alone else 3)
    db = runtime.start(runtime.create(pod, "app", 2))
    if not alone:
        runtime.start(runtime.create(pod, "sidecar", 1))
    assert cpus(db) | cpus(runtime.run("neighbour", "Guaranteed", 4)) <= NODES[0]
    runtime.update(db, 6)
    assert (len(cpus(db)) == 6 and cpus(db) <= NODES[1]) == alone
    assert (db.cgroup.quota == -1, db.cgroup.mems) == (alone, IdSet([0, 1]))


def test_an_ephemeral_container_does_not_cost_a_crashed_one_its_cpus(node, runtime):
    node.start()
    runtime.stop(db := runtime.run("db", "Guaranteed", 6))
    runtime.start(runtime.create(db.pod, "debugger", 0))
    for name in ("a", "b"):
        runtime.run(name, "Guaranteed", 6)
    node.restart()
    assert cpus(runtime.create(db.pod, "app", 6)) == cpus(db)


def test_a_resized_container_with_legacy_gpus_keeps_its_cpus_and_is_reported(node, runtime):
    node.machine = machine(*GPUS)
    node.start()
    job = runtime.run("job", "Guaranteed", 2, env=["NVIDIA_VISIBLE_DEVICES=GPU-far"])
    runtime.update(job, 6)
    for _ in range(2):
        node.warning(f"shop/job was resized, but keeps CPUs {cpus(job)}")
        assert node.metric("container_unaligned") == {("shop", "job", "app", "legacy_gpu"): 1}
        node.restart()
    assert (len(cpus(job)), job.updates) == (2, 0)


@pytest.mark.parametrize("then", ["a call", "quiet"])
def test_a_container_that_found_no_room_is_pinned_once_there_is_some(node, runtime, then):
    node.start()
    first, _, late = (runtime.run(name, "Guaranteed", 6) for name in ("first", "second", "late"))
    assert not node.tick(QUIET_SECONDS)
    runtime.remove_pod(first.pod)
    if then == "a call":
        runtime.run("web")
    assert node.tick(QUIET_SECONDS) == (then == "quiet")
    assert (cpus(late), late.cgroup.quota) == (cpus(first), -1)
    assert not node.tick() and not node.allocator.state.warnings


def test_a_request_for_a_pod_that_nri_pinned_is_a_retry_if_it_matches(node, runtime):
    node.start()
    pod, sizes = runtime.run_pod("db", "Guaranteed", 4.5), (("app", 2), ("side", 2), ("log", 0.5))
    app, side, _ = (runtime.start(runtime.create(pod, *size)) for size in sizes)
    decision = node.allocator.allocate(beforehand("db", *sizes, dry_run=True))
    assert [each.cpus for each in decision.containers] == [cpus(app), cpus(side), None] and decision.enforced
    for other in ([("app", 3), ("side", 1), ("log", 0.5)], [*sizes, ("more", 2)]):
        with pytest.raises(AlreadyExists, match="it ends when its work does"):
            node.allocator.allocate(beforehand("db", *other, dry_run=True))


def test_the_static_memory_policy_is_applied_wherever_it_is_booked(node, runtime):
    reserved = MemoryReservation(0, {"memory": Quantity.parse("100Mi")})
    policy = replace(DEFAULT_POLICY, memory_policy="Static", reserved_memory=(reserved,))
    early = runtime.run("early", "Guaranteed", 8)
    node.start(policy)
    new = runtime.run("new", "Guaranteed", 2)
    node.restart(policy=policy)
    booked = [row.containers[0].mems for row in node.allocator.state.allocations]
    assert booked == [early.cgroup.mems, new.cgroup.mems] == [IdSet([1]), IdSet([0])]
    node.restart(policy=policy, undo=True)
    assert early.cgroup.mems == new.cgroup.mems == IdSet([0, 1])


def test_explain_heeds_the_opt_out_and_knows_that_nri_sees_only_containers(node, runtime):
    node.start()
    pod = request().pod
    opted_out = node.allocator.explain(replace(request(cpus=10).pod, opts_out_of_pinning=True))
    assert opted_out.decision.admitted and not opted_out.decision.containers[0].cpus
    assert [fault.code for fault in opted_out.pin_faults] == ["opted_out"]
    pod_level = replace(pod, resources=pod.containers[0].resources)
    assert node.allocator.explain(pod_level).decision.containers[0].cpus == cpus(runtime.run("db", "Guaranteed", 2))
