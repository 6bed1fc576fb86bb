"""Reads what a snapshot keeps of the kubelet, the agent and the window. For any other root there is nothing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numaward.host.root import Root
from numaward.host.snapshot import read_part
from numaward.model.allocation import Allocation
from numaward.model.kubelet import KubeletFacts
from numaward.model.observation import LimitAdvice
from numaward.model.settings import KubeletSettings
from numaward.state.published import Enforcement
from numaward.store import ledger_rows
from numaward.store.codec import from_json

KUBELET = "kubelet"
LIMIT_ADVICE = "limit_advice"
POLICY = "policy"  # the agent's own
ENFORCEMENT = "enforcement"  # absent where the agent was not asked
LEDGER = "ledger"
LISTING = "allocations"  # a numaward.v1.AllocationState, in protobuf's JSON


def stored_kubelet(root: Root) -> KubeletFacts | None:
    return read_part(root, KUBELET, lambda stored: from_json(KubeletFacts, stored))


def stored_policy(root: Root) -> KubeletSettings | None:
    return read_part(root, POLICY, lambda stored: from_json(KubeletSettings, stored))


def stored_enforcement(root: Root) -> Enforcement | None:
    return read_part(root, ENFORCEMENT, lambda stored: from_json(Enforcement, stored))


def stored_allocations(root: Root) -> tuple[Allocation, ...]:
    return read_part(root, LEDGER, lambda rows: tuple(map(ledger_rows.from_row, rows))) or ()


def stored_limit_advice(root: Root) -> Mapping[str, LimitAdvice]:
    """The advised limits by cgroup, for the time between the snapshot's two samples."""

    def parse(stored: Any) -> dict[str, LimitAdvice]:
        return {path: from_json(LimitAdvice, advice) for path, advice in stored.items()}

    return read_part(root, LIMIT_ADVICE, parse) or {}
