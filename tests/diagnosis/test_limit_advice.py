from random import Random

import pytest

from numaward.diagnosis.limit_advice import Reading, advise_limit
from numaward.model.samples import CpuQuota

MS = 1_000_000
HALF = CpuQuota(50_000, 100_000)


def scheduled(bursts, quota_ms=50, cpus=4, phase=30, length=5000):
    """Readings of a cgroup under CFS, to the millisecond. `bursts` maps a time to the work that arrives then."""
    readings, backlog, left = [], 0, quota_ms
    used = periods = throttled = stalled = waiting = 0
    for now in range(length + 1):
        if now % 100 == phase:
            periods, throttled, stalled = periods + 1, throttled + bool(waiting), stalled + waiting
            left, waiting = quota_ms, 0
        if now % 100 == 0:
            readings.append(Reading(now * MS, used * MS, periods, throttled, stalled * MS))
        backlog += bursts.get(now, 0)
        wanted = min(backlog, cpus)
        ran = min(wanted, left)
        used, backlog, left, waiting = used + ran, backlog - ran, left - ran, waiting + wanted - ran
    return readings


def is_throttled(bursts, cores):
    return any(scheduled(bursts, round(cores * 100), phase=phase)[-1].throttled_periods for phase in range(0, 100, 25))


@pytest.mark.parametrize("seed", range(20))
def test_the_high_limit_ends_the_throttling_and_less_than_the_low_one_does_not(seed):
    random = Random(seed)
    bursts = {start + random.randrange(150): random.randint(110, 190) for start in range(200, 4500, 800)}
    advice = advise_limit(scheduled(bursts, phase=random.randrange(100)), HALF, 4)
    assert not is_throttled(bursts, advice.high_cores)
    assert is_throttled(bursts, advice.low_cores - 0.01)
    assert advice.high_cores == pytest.approx(max(bursts.values()) / 100)
    assert (advice.low_cores > 0.5, advice.periods) == (True, 50)


def test_without_throttling_there_is_no_advice():
    assert advise_limit(scheduled({500: 40}), HALF, 4) is None
    assert advise_limit([], HALF, 4) is None


@pytest.mark.parametrize("bursts", [{0: 9000}, {3000: 9000}, {0: 2350}], ids=["always", "unfinished", "nearly always"])
def test_demand_is_unknown_unless_it_is_seen_to_catch_up(bursts):
    advice = advise_limit(scheduled(bursts), HALF, 4)
    assert (advice.low_cores, advice.high_cores) == (None, None)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_long_backlog_needs_no_more_cpus_than_have_work(threads):
    assert advise_limit(scheduled({500: 800}, cpus=threads), HALF, 64).high_cores == threads


def test_no_limit_above_its_cpus_is_advised():
    unstalled = [each._replace(stalled_ns=0) for each in scheduled({500: 800})]
    assert advise_limit(unstalled, HALF, 2).high_cores == 2


def test_a_late_reading_is_not_taken_for_a_burst():
    readings = scheduled(dict.fromkeys(range(0, 5000, 10), 4) | {500: 30})
    assert advise_limit(readings[:20] + readings[30:], HALF, 4) == advise_limit(readings, HALF, 4)


def test_a_sample_in_which_no_period_ended_does_not_cut_a_burst_in_two():
    readings = scheduled({500: 190})
    jittered = [*readings[:8], readings[7]._replace(at_ns=readings[7].at_ns + MS), *readings[8:]]
    assert advise_limit(jittered, HALF, 4).high_cores == pytest.approx(1.9)
