"""Judge a batch of traces, sum it up, and keep those that need a look."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from .catalogue import Catalogue
from .compare import first_mismatch
from .files import Json, write_documents


def judge(traces: Iterable[Json], catalogue: Catalogue, keep: Path | None) -> bool:
    """Prints each fault as it is found. True if there were traces, and all of them were recorded and match."""
    tally: Counter[str] = Counter()
    machines, versions = set(), set()
    for trace in traces:
        tally["scenarios"] += 1
        if "harness_error" in trace:
            fault = f"not recorded: {trace['harness_error'].splitlines()[-1]}"
        else:
            fault = first_mismatch(trace, catalogue.machine(trace["machine"]))
            machines.add(trace["machine"])
            versions.add(trace["kubelet"])
            tally.update("pods" for step in trace["steps"] if "add" in step)
            tally.update("refused" for step in trace["steps"] if step["expect"].get("admitted") is False)
            tally.update(key for key in ("startup_error", "cut_short") if key in trace)
        if "cut_short" in trace:
            print(f"{trace['name']}: cut short after {len(trace['steps'])} steps: {trace['cut_short']['why']}")
        if fault:
            tally["faults"] += 1
            print(f"{trace['name']}: {fault}", flush=True)
            if keep:
                write_documents(keep / f"{trace['name']}.json", [trace])
    print(
        f"{tally['scenarios'] - tally['faults']} of {tally['scenarios']} scenarios match kubelet "
        f"{', '.join(sorted(versions)) or '(none ran)'} on {len(machines)} machines: {tally['pods']} pods, "
        f"{tally['refused']} refused; {tally['startup_error']} did not start, {tally['cut_short']} cut short"
    )
    if tally["faults"] and keep:
        print(f"The others are in {keep}")
    return bool(tally["scenarios"]) and not tally["faults"]
