"""How long a workload waited for a CPU, and who kept its CPUs busy."""

from typing import NamedTuple

from numaward.diagnosis.cases import Case, User
from numaward.diagnosis.rules.throttling import worst_above
from numaward.diagnosis.verdicts import known

_CULPRITS_SHARE = 0.4  # of the time that the CPUs were busy
_CULPRITS_LEAD = 1.5  # over the next heaviest


class Waiting(NamedTuple):
    run: float
    wait: float
    unexplained: float  # the part of `wait` that throttling cannot account for
    source: str

    @property
    def ratio(self) -> float:
        return self.unexplained / (self.unexplained + self.run) if self.unexplained else 0


def waiting_of(case: Case) -> Waiting:
    """The time run and waited, from threads' schedstat or else cgroup pressure. Both count throttling as waiting."""
    scene, threads = case.scene, case.activity
    if threads and threads.run_ns is not None and threads.wait_ns is not None:
        run, wait, source = threads.run_ns / 1e9, threads.wait_ns / 1e9, "/proc/PID/task/TID/schedstat"
        span = threads.seconds * max(1, threads.busy_threads)
    else:
        stalled = known(
            scene.growth(case.group, "cpu_pressure.waiting_us"), f"{case.no_threads}, and there is no cpu.pressure"
        )
        run, source = scene.used_seconds(case.group), case.file("pressure", "cpu.pressure")
        # Pressure is a mean over the CPUs that had its work, and CPU time is a sum. There were at least this many.
        cpus = max(1, run / scene.seconds)
        wait, span = stalled / 1e6 * cpus, scene.seconds * cpus
    # At worst, every busy thread waited through the whole of each throttled period.
    levels = scene.throttled(case.group) if case.group.quota else None, worst_above(case)
    throttled = span * min(1, sum(level.of_wall for level in levels if level))
    return Waiting(run, wait, max(0, wait - throttled), source)


def heaviest(users: list[User], busy_cores: float) -> User | None:
    """The one user that fills the CPUs, if there is one. Where several share the load, none is to blame."""
    if not users or users[0].cores < _CULPRITS_SHARE * busy_cores:
        return None
    return users[0] if not users[1:] or users[0].cores >= _CULPRITS_LEAD * users[1].cores else None
