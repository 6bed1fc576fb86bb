"""The rules about CPUs that run slower than they could: heat, frequency and deep idle states."""

from numaward.diagnosis.cases import Case, Scene
from numaward.diagnosis.verdicts import Found, Outcome, RuledOut, Unknown, known, percent, reaches
from numaward.model.findings import Advice, Severity
from numaward.model.idset import IdSet
from numaward.model.observation import Frequency

_CPU_FILE = "/sys/devices/system/cpu/cpu{}/{}"
_NOTABLE_SHARE = 0.01  # of the window
_IDLE_CORES = 0.001
_BASE_OF_HIGHEST = 0.55  # a CPU's base frequency is seldom less than this share of its turbo frequency


def thermal_throttling(scene: Scene) -> Outcome:
    before, after = scene.before.heat, scene.window.after.heat
    pairs = {cpu: (before[cpu], now) for cpu, now in after.items() if cpu in before}
    known(pairs or None, "its CPUs do not count thermal throttling, as only Intel's do, and no virtual ones")
    hot = {cpu: (old, new) for cpu, (old, new) in pairs.items() if new.events > old.events}
    if not hot:
        return RuledOut("no CPU was throttled for heat")
    cpus, events = IdSet(hot), max(new.events - old.events for old, new in hot.values())
    spans = [new.millis - (old.millis or 0) for old, new in hot.values() if new.millis is not None]
    share = min(1, max(spans) / 1000 / scene.seconds) if spans else None
    summary = f"thermal throttling slowed CPUs {cpus} up to {events} times"
    summary += "" if share is None else f", for {percent(share)} of the time"
    evidence: dict[str, float | str] = {"cpus": str(cpus), "throttle_events": events}
    evidence |= {} if share is None else {"throttled_ratio": share}
    advice = Advice("The machine is too hot: move the work, and have its cooling checked.", _cordon(scene), "a restart")
    severity = Severity.WARNING if share is None or reaches(share, _NOTABLE_SHARE) else Severity.INFO
    sources = (_CPU_FILE.format(cpus.lowest, "thermal_throttle/*_throttle_count"),)
    owner = scene.pinned_to(cpus)
    return Found(severity, events, summary, evidence, sources, advice, subject=owner)


def low_frequency(scene: Scene) -> Outcome:
    """Busy CPUs that ran well below their base frequency at both ends of the window. An idle one may."""
    before, after = scene.before.frequencies, scene.window.after.frequencies
    speeds = {
        cpu: max(before[cpu].khz, now.khz) / nominal
        for cpu, now in after.items()
        if cpu in before and (nominal := _nominal(now))
    }
    known(speeds or None, "its CPUs do not show their frequency, as virtual ones seldom do")
    thresholds = scene.thresholds
    slow = IdSet(
        cpu
        for cpu, speed in speeds.items()
        if speed < thresholds.frequency_ratio and reaches(scene.busy(IdSet([cpu])), thresholds.busy_ratio)
    )
    if not slow:
        return RuledOut("no busy CPU ran far below its base frequency")
    worst = min(slow, key=speeds.__getitem__)
    now = after[worst]
    usual = f"a base of {_ghz(now.base_khz)}" if now.base_khz else f"a top of {_ghz(now.highest_khz or 0)}"
    summary = f"CPUs {slow} were busy at a frequency as low as {_ghz(now.khz)}, against {usual}"
    if now.allowed_khz and now.allowed_khz < thresholds.frequency_ratio * _nominal(now):
        text = f"scaling_max_freq caps them at {_ghz(now.allowed_khz)}: lift the cap, and find what sets it."
        advice = Advice(text, (f"cpupower frequency-set --max {now.base_khz or now.highest_khz}",), "more power")
    elif now.governor not in ("", "performance"):
        text = f"The governor is {now.governor}: use performance."
        advice = Advice(text, ("cpupower frequency-set --governor performance",), "more power")
    else:
        text = "Linux asks for full speed, so check the firmware's power profile and power cap, and the power supplies."
        advice = Advice(text, _cordon(scene), "a restart")
    evidence: dict[str, float | str] = {"cpus": str(slow), "frequency_khz": now.khz, "speed_ratio": speeds[worst]}
    sources, owner = (_CPU_FILE.format(worst, "cpufreq/scaling_cur_freq"), "/proc/stat"), scene.pinned_to(slow)
    return Found(Severity.WARNING, -speeds[worst], summary, evidence, sources, advice, subject=owner)


def deep_idle(case: Case) -> Outcome:
    """Wake-ups from slow idle states on exclusive CPUs. Each delays a request by up to the state's exit latency."""
    scene, thresholds = case.scene, case.scene.thresholds
    if not (own := case.pin):
        return RuledOut("it has no exclusive CPUs, so the rule does not apply")
    sleeps = []
    for cpu in own:
        before, after = (each.idle_states.get(cpu, ()) for each in (scene.before, scene.window.after))
        if not after or len(before) != len(after):
            raise Unknown("its CPUs do not show their idle states, as virtual ones seldom do")
        for old, new in zip(before, after, strict=True):
            if reaches(new.latency_us, thresholds.idle_latency_us) and new.entries > old.entries:
                rate = (new.entries - old.entries) / scene.seconds
                sleeps.append((rate * new.latency_us / 1e6, rate, cpu, new, (new.time_us - old.time_us) / 1e6))
    if not sleeps or not scene.used_seconds(case.group):
        return RuledOut("it did not run" if sleeps else "its CPUs entered no deep idle state")
    lost, rate, cpu, state, asleep = max(sleeps)
    summary = (
        f"its CPU {cpu} woke from the deep idle state {state.name} {rate:.0f} times a second, "
        f"which takes up to {state.latency_us} µs each time"
    )
    evidence: dict[str, float | str] = {"idle_state": state.name, "exit_latency_seconds": state.latency_us / 1e6}
    evidence |= {"wakeups_per_second": rate, "asleep_ratio": min(1, asleep / scene.seconds)}
    text = (
        "If microseconds matter, keep its CPUs out of deep C-states. CRI-O can do so for a pod: cpu-c-states.crio.io."
    )
    lines = (f"cpupower --cpu {own} idle-set --disable-by-latency {thresholds.idle_latency_us:.0f}",)
    # The clock's ticks wake a CPU too, and delay nobody under a pod that hardly runs.
    felt = reaches(lost, _NOTABLE_SHARE) and reaches(case.used_cores or 0, _IDLE_CORES)
    severity = Severity.WARNING if felt else Severity.INFO
    sources = (_CPU_FILE.format(cpu, "cpuidle/state*/usage"),)
    return Found(
        severity, lost, summary, evidence, sources, Advice(text, lines, "more power, and less turbo for others")
    )


def _nominal(frequency: Frequency) -> float:
    return frequency.base_khz or _BASE_OF_HIGHEST * (frequency.highest_khz or 0)


def _ghz(khz: int) -> str:
    return f"{khz / 1e6:.1f} GHz"


def _cordon(scene: Scene) -> tuple[str, ...]:
    return ("kubectl cordon NODE",) if scene.sample.pods else ()
