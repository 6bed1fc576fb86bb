"""Replays what kube-scheduler did with generated cases. `make parity-scheduler` records them."""

import gzip
import json

import pytest

from schedulerref.compare import mismatches
from tests.support.needs import REPOSITORY

pytestmark = pytest.mark.slow


def cases():
    with gzip.open(REPOSITORY / "tests/data/scheduler/cases.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def test_node_score_ties_and_tally_are_the_schedulers():
    recorded = cases()
    assert len(recorded) >= 50
    assert [line for case in recorded for line in mismatches(case)] == []


def test_another_choice_is_noticed():
    case = next(each for each in cases() if len(set(each["arrivals"][0]["scores"].values())) > 1)
    first = case["arrivals"][0]
    first["node"] = min(first["scores"], key=first["scores"].get)
    assert "new-0" in next(mismatches(case))
