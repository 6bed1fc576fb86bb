"""What slows a CPU down: thermal throttling, its frequency and its idle states.

https://docs.kernel.org/admin-guide/pm/cpufreq.html
https://docs.kernel.org/admin-guide/pm/cpuidle.html
"""

from numaward.host.parse import numbered, parse_number
from numaward.host.root import Root
from numaward.model.observation import Frequency, Heat, IdleState

_CPU = "sys/devices/system/cpu/cpu{}"


def read_heat(root: Root, cpu: int) -> Heat | None:
    """The throttling of a CPU's core and package together. Only Intel's CPUs count it."""
    folder = f"{_CPU.format(cpu)}/thermal_throttle"
    if not root.exists(folder):
        return None

    def total(counter: str) -> int | None:
        found = [parse_number(root.read(f"{folder}/{level}_throttle_{counter}")) for level in ("core", "package")]
        return None if found == [None, None] else sum(filter(None, found))

    events = total("count")
    return None if events is None else Heat(events, total("total_time_ms") if events else 0)


def read_frequency(root: Root, cpu: int) -> Frequency | None:
    folder = f"{_CPU.format(cpu)}/cpufreq"

    def khz(name: str) -> int | None:
        return parse_number(root.read(f"{folder}/{name}"))

    if not (current := khz("scaling_cur_freq")):
        return None
    base, allowed = khz("base_frequency"), khz("scaling_max_freq")
    highest = None if base else khz("cpuinfo_max_freq") or allowed
    return Frequency(current, base, highest, allowed, (root.read(f"{folder}/scaling_governor") or "").strip())


def read_idle_states(root: Root, cpu: int) -> tuple[IdleState, ...]:
    """The CPU's idle states. There are none without a cpuidle driver, as in most virtual machines."""
    folder, states = f"{_CPU.format(cpu)}/cpuidle", []
    for number in numbered(root, folder, "state"):
        latency, entries, time = (
            parse_number(root.read(f"{folder}/state{number}/{name}")) for name in ("latency", "usage", "time")
        )
        if latency is None or entries is None or time is None:
            return ()
        name = (root.read(f"{folder}/state{number}/name") or "").strip() or f"state{number}"
        states.append(IdleState(name, latency, entries, time))
    return tuple(states)
