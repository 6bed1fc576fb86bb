"""What must hold when callers and the agent die, shown with real processes."""

import itertools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from grpc import StatusCode

from numaward.client import AgentError, Unreachable
from numaward.model.idset import IdSet
from tests.support.agent import running_agent, wait_until
from tests.support.commands import refusal, run, run_json

CALLERS = 6
KILLS = 3


def answered(call, **options):
    """Retries as a careful caller does, which is safe because the call names its pod."""

    def attempt():
        try:
            return [call(**options)]
        except Unreachable:
            return None

    return wait_until(attempt)[0]


@pytest.mark.slow
def test_concurrent_callers_never_share_a_cpu_across_kills():
    holders, grants, done = {}, [], threading.Event()

    def churn(client, caller):
        rounds = itertools.count()
        while True:
            round_ = next(rounds)
            pod = f"team{caller}/job{round_}"
            decision = answered(client.allocate, pod=pod, cpus=1 + (caller + round_) % 3)
            if not decision.admitted:
                if done.is_set():
                    return {}
                continue
            cpus = IdSet.parse(decision.containers[0].cpus)
            assert [holders.setdefault(cpu, pod) for cpu in cpus] == [pod] * len(cpus)
            grants.append(pod)
            assert decision.allocation_id in [each.id for each in answered(client.allocations).allocations]
            if done.is_set():
                return {decision.allocation_id: str(cpus)}
            for cpu in cpus:
                del holders[cpu]
            answered(client.release, pod=pod)

    with running_agent() as agent, ThreadPoolExecutor(CALLERS) as pool:
        keeper = agent.client().allocate(cpus=1, pod="keeper")
        holders[int(keeper.containers[0].cpus)] = "keeper"
        callers = [pool.submit(churn, agent.client(), caller) for caller in range(CALLERS)]
        try:
            for _ in range(KILLS):
                goal = len(grants) + 30
                wait_until(lambda goal=goal: len(grants) >= goal or any(caller.done() for caller in callers))
                agent.kill()
                agent.start()
        finally:
            done.set()
        kept = {keeper.allocation_id: keeper.containers[0].cpus}
        for caller in callers:
            kept |= caller.result()
        agent.kill()
        listed = agent.start().client().allocations().allocations
    assert {each.id: each.containers[0].cpus for each in listed} == kept


@pytest.mark.slow
def test_a_caller_that_dies_with_a_ttl_leaks_nothing():
    renewer = """
import sys, time
from numaward.client import Client
agent = Client(sys.argv[1])
while True:
    agent.allocate(pod="batch/job", cpus=4, ttl=1.5)
    time.sleep(0.1)
"""
    with running_agent() as agent:
        client = agent.client()
        with subprocess.Popen([sys.executable, "-c", renewer, agent.socket]) as caller:
            try:
                (first,) = wait_until(lambda: client.allocations().allocations)
                wait_until(
                    lambda: any(each.expires_at != first.expires_at for each in client.allocations().allocations)
                )
            finally:
                caller.kill()
        wait_until(lambda: not client.allocations().allocations)
        assert client.status().shared_cpus == "0-15"


@pytest.mark.slow
def test_a_damaged_ledger_costs_only_allocation():
    with running_agent() as agent:
        agent.client().allocate(cpus=2)
        agent.stop()
        ledger = agent.state_dir / "ledger.db"
        damaged = b"not a database" * 500
        ledger.write_bytes(damaged)
        client = agent.start().client()

        with pytest.raises(AgentError, match=r"ledger\.db") as raised:
            client.allocate(cpus=2)
        assert raised.value.code is StatusCode.FAILED_PRECONDITION
        assert client.allocate(cpus=2, dry_run=True).unchecked
        listing = run("allocations", "--socket", agent.socket).stdout
        assert "The ledger is unusable" in listing
        assert "No allocations" not in listing
        metrics = agent.get("/metrics")
        assert 'numaward_numa_memory_total_bytes{numa_node="0"}' in metrics
        assert "numaward_numa_free_exclusive_cpus{" not in metrics
        assert agent.get("/healthz") == agent.get("/readyz") == "ok\n"
        assert "ledger.db" in agent.log
        assert agent.stop() == 0
        assert ledger.read_bytes() == damaged


def test_beside_a_static_kubelet_only_dry_runs_are_answered(tmp_path):
    config = tmp_path / "kubelet.yaml"
    config.write_text("kind: KubeletConfiguration\ncpuManagerPolicy: static\nreservedSystemCPUs: '0-1'\n")
    with running_agent("--kubelet-config", config) as agent:
        assert "--dry-run" in agent.output
        assert "the kubelet owns the CPUs" in refusal("allocate", "--cpus", 2, "--socket", agent.socket)
        tried = run_json("allocate", "--cpus", 2, "--dry-run", "--socket", agent.socket)
        assert tried["containers"]["main"]["cpus"] == "2,10"
