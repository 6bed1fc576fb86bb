"""A real agent whose state folder is a small tmpfs, in a mount namespace that only the test uses."""

import errno
import subprocess
from pathlib import Path

import pytest
from grpc import StatusCode

from numaward.client import AgentError
from tests.support.agent import prepared_agent, wait_until
from tests.support.commands import NUMAWARD
from tests.support.needs import lacking, program, superuser

pytestmark = pytest.mark.slow


class Disk:
    def __init__(self, folder, holder):
        self.folder = folder
        self.enter = [program("nsenter"), f"--mount=/proc/{holder}/ns/mnt"]
        self._ballast = Path(f"/proc/{holder}/root{folder}/ballast")

    def remount(self, options):
        subprocess.run([*self.enter, "mount", "--no-mtab", "-o", f"remount,{options}", self.folder], check=True)

    def fill(self):
        with pytest.raises(OSError) as failure:
            self._ballast.write_bytes(bytes(2 << 20))
        assert failure.value.errno == errno.ENOSPC

    def free(self):
        self._ballast.unlink()


@pytest.fixture
def disk(tmp_path):
    superuser()
    script = 'mount --no-mtab -t tmpfs -o size=1m tmpfs "$0" && echo mounted && exec cat'
    command = [program("unshare"), "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            lacking("needs to mount a tmpfs in a mount namespace")
        yield Disk(tmp_path, holder.pid)


@pytest.fixture
def agent(disk):
    with prepared_agent("--state-dir", disk.folder, command=[*disk.enter, *NUMAWARD]) as agent:
        yield agent


def held(agent):
    return {each.id: each.containers[0].cpus for each in agent.client().allocations().allocations}


def allocated(agent):
    decision = agent.client().allocate(cpus=1)
    return {decision.allocation_id: decision.containers[0].cpus}


def refusal_of(call, *arguments):
    with pytest.raises(AgentError) as failure:
        call(*arguments)
    assert failure.value.code is StatusCode.FAILED_PRECONDITION
    return str(failure.value)


def test_a_disk_that_fills_up_costs_only_new_changes(disk, agent, still_serving):
    acknowledged = allocated(agent.start())
    disk.fill()
    assert "give it free space" in refusal_of(allocated, agent)
    assert "disk is full" in refusal_of(agent.client().release, *acknowledged)
    assert held(agent) == acknowledged
    still_serving(agent)

    agent.kill()
    assert held(agent.start()) == acknowledged
    still_serving(agent)

    disk.free()
    acknowledged |= allocated(agent)
    agent.kill()
    assert held(agent.start()) == acknowledged
    assert len(set(acknowledged.values())) == 2


def test_a_first_start_on_a_full_disk_recovers_by_itself(disk, agent, still_serving):
    disk.fill()
    assert "give it free space" in refusal_of(allocated, agent.start())
    still_serving(agent)
    disk.free()
    wait_until(lambda: not agent.client().status().ledger_problem)
    assert allocated(agent) == held(agent)


def test_a_read_only_state_folder_is_read_and_its_cpus_stay_held(disk, agent, still_serving):
    acknowledged = allocated(agent.start())
    agent.kill()  # the allocation is then in the log, which SQLite would like to fold in
    disk.remount("ro")
    assert held(agent.start()) == acknowledged
    assert "it is read-only" in refusal_of(allocated, agent)
    assert agent.client().allocate(cpus=1, dry_run=True).containers[0].cpus not in acknowledged.values()
    still_serving(agent)

    disk.remount("rw")
    acknowledged |= allocated(agent)
    assert held(agent) == acknowledged
    assert agent.stop() == 0
