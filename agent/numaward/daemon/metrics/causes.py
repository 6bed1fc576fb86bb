"""The counters that only diagnosis reads, such as of reclaim and heat. They are as old as its last round."""

from collections.abc import Iterator

from numaward.daemon.metrics import catalogue as families
from numaward.daemon.metrics.catalogue import Series
from numaward.daemon.metrics.series import levels_of
from numaward.model.observation import MemoryUse, Observation
from numaward.model.samples import NodeSample
from numaward.model.text import clean
from numaward.model.thresholds import Thresholds

_UNREAD = MemoryUse()


def cause_series(sample: NodeSample, observation: Observation) -> Iterator[Series]:
    yield from _cgroup_series(sample, observation)
    yield from _host_series(observation)


def _cgroup_series(sample: NodeSample, observation: Observation) -> Iterator[Series]:
    for family, labels, groups in levels_of(sample):
        uses = [observation.memory.get(group.path, _UNREAD) for group in groups]
        yield Series.of_column(family(families.MEMORY_LIMIT_EVENTS), labels, [use.limit_events for use in uses])
        yield Series.of_column(family(families.MEMORY_HIGH_EVENTS), labels, [use.high_events for use in uses])
        yield Series.of_column(family(families.HINT_FAULTS), labels, [use.hint_faults for use in uses])
        rows = (
            ((*own, str(node)), held)
            for own, group in zip(labels, groups, strict=True)
            if any((by_node := observation.huge_pages.get(group.path, {})).values())
            for node, held in by_node.items()
        )
        yield Series.of(family(families.HUGE_PAGES), rows)


def _host_series(observation: Observation) -> Iterator[Series]:
    interrupts, heat, frequencies = observation.interrupts, observation.heat.values(), observation.frequencies.values()
    shootdowns = next((counts for name, counts in interrupts.items() if name.startswith("TLB ")), None)
    figures = {
        **{family: observation.paging.counters.get(key) for key, family in families.PAGING.items()},
        families.SHOOTDOWNS: None if shootdowns is None else sum(shootdowns.values()),
        families.THERMAL_EVENTS: sum(each.events for each in heat) if heat else None,
        families.FREQUENCY: 1000 * sum(each.khz for each in frequencies) / len(frequencies) if frequencies else None,
        families.UNBALANCED_CPUS: len(observation.unbalanced_cpus),
    }
    yield from (Series.of(family, [((), value)]) for family, value in figures.items())
    scheduler = observation.bpf_scheduler
    yield Series.of(families.BPF_SCHEDULER, [((clean(scheduler),), 1)] if scheduler else [])
    devices = [counts for name, counts in interrupts.items() if name[0].isdigit()]
    raised = (
        ((str(cpu),), sum(counts.get(cpu, 0) for counts in devices)) for cpu in observation.idle_states if devices
    )
    yield Series.of(families.PINNED_INTERRUPTS, raised)
    asleep = (
        ((str(cpu),), sum(state.entries for state in states if state.latency_us >= Thresholds.idle_latency_us))
        for cpu, states in observation.idle_states.items()
        if states
    )
    yield Series.of(families.DEEP_WAKEUPS, asleep)
