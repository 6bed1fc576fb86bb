import pytest


@pytest.fixture
def still_serving():
    """Checks all that must go on whatever has failed: health, metrics, topology, diagnosis and dry runs."""

    def check(agent):
        assert (agent.get("/healthz"), agent.get("/readyz")) == ("ok\n", "ok\n")
        assert "\nnumaward_numa_memory_total_bytes{" in agent.get("/metrics")
        for client in (agent.client(), agent.client(query=True)):
            assert client.topology().online_cpus
            answer = client.allocate(cpus=1, dry_run=True)
            # With no ledger to read, the honest answer is that it cannot tell.
            assert answer.admitted or (answer.reason, answer.unchecked_codes) == ("undecided", ["ledger_unreadable"])
            client.findings()
        assert "Traceback" not in agent.log

    return check
