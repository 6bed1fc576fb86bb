"""SIGKILL at random moments, while the real allocator opens, changes, settles or closes its ledger.

The victims are forked from one preloaded process, since starting 200 agents would take minutes.
"""

import itertools
import json
import os
import random
import signal
import subprocess
import sys
import time
import traceback
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from numaward.daemon.allocator import allocator as allocator_module
from numaward.model.idset import IdSet
from numaward.model.pod import PodRef
from numaward.store.ledger import Ledger
from tests.support.allocating import machine, request, running_allocator
from tests.support.needs import REPOSITORY

pytestmark = pytest.mark.slow

KILLS = 200
KILLS_FOR_EACH_LEDGER = 20  # so that some fall on a ledger that is being made
PODS = "abcdefg"
MACHINE = machine()


def work_until_killed(state_dir, chance, tell):
    """Tells `[pod]` before each change, and `[pod, cpus]` once it is acknowledged."""
    allocator_module.TICK_SECONDS, allocator_module.TEND_SECONDS = 0.001, 0
    tell([])
    while True:
        with running_allocator(state_dir, on=MACHINE) as allocator:
            for pod in chance.choices(PODS, k=8):
                tell([pod])
                if any(each.pod.name == pod for each in allocator.state.allocations):
                    allocator.release(PodRef("default", pod))
                    tell([pod, None])
                else:
                    decision = allocator.allocate(request(pod))
                    tell([pod, str(decision.containers[0].cpus) if decision.admitted else None])


def told_before_a_kill(state_dir, seed):
    reading, writing = os.pipe()
    if not (victim := os.fork()):
        try:
            work_until_killed(
                state_dir, random.Random(seed), lambda news: os.write(writing, f"{json.dumps(news)}\n".encode())
            )
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    os.close(writing)
    chance = random.Random(-seed)
    with open(reading) as pipe:
        lines = list(itertools.islice(pipe, chance.choice([1, chance.randint(2, 20)])))
        time.sleep(chance.uniform(0, 0.005))
        os.kill(victim, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(victim, 0)[1]) == -signal.SIGKILL
        return [json.loads(line) for line in (*lines, *pipe)][1:]


def kill_again_and_again(folder):
    tally, held = Counter(), {}
    for kill in range(KILLS):
        state_dir = folder / str(kill // KILLS_FOR_EACH_LEDGER)
        held = held if state_dir.exists() else {}
        told = told_before_a_kill(state_dir, kill)
        acknowledged = [news for news in told if len(news) == 2]
        unanswered = told[-1] if told and len(told[-1]) == 1 else []  # it may have taken effect, or not
        expected = held | dict(acknowledged)
        with closing(Ledger(state_dir)) as ledger:
            rows = ledger.load()
        held = {each.pod.name: str(each.containers[0].cpus) for each in rows}
        for pod in set(PODS) - set(unanswered):
            assert held.get(pod) == expected.get(pod), f"kill {kill}, pod {pod}: {held} after {told}"
        assert len(IdSet.union(each.containers[0].cpus for each in rows)) == 2 * len(rows) == 2 * len(held)
        tally.update(kills=1, acknowledged=len(acknowledged), in_a_change=len(unanswered))
    return tally


def test_nothing_acknowledged_is_lost_and_no_cpu_is_held_twice(tmp_path):
    done = subprocess.run(  # pytest's own process has threads, and so must not fork
        [sys.executable, "-m", "tests.faults.test_kills", tmp_path],
        cwd=REPOSITORY,
        env=os.environ | {"PYTHONPATH": str(REPOSITORY / "tools")},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    tally = json.loads(done.stdout)
    assert tally["kills"] == KILLS
    assert tally["acknowledged"] > KILLS
    assert KILLS / 10 < tally["in_a_change"] < KILLS


if __name__ == "__main__":
    print(json.dumps(kill_again_and_again(Path(sys.argv[1]))))
