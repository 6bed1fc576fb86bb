import json

import pytest

from kubeletref.machines import write_archive
from tests.support.commands import refusal, run, run_json
from tests.support.placing import recorded, shape_of


@pytest.fixture
def simulating(tmp_path):
    def arguments(trace):
        write_archive(shape_of(trace), tmp_path / "machine.tar.xz")
        (tmp_path / "scenario.json").write_text(json.dumps(trace))
        return "simulate", tmp_path / "scenario.json", "--root", tmp_path / "machine.tar.xz"

    return arguments


def test_every_step_gets_the_recorded_decision_without_reading_it(simulating):
    trace = recorded("field-cases.F2")
    blind = trace | {"start": None, "steps": [step | {"expect": None} for step in trace["steps"]]}
    result = run_json(*simulating(blind))
    assert result["startup_error"] is None
    for step, decision in zip(trace["steps"], result["steps"], strict=True):
        assert decision["shared_cpus"] == step["expect"]["shared_cpus"]
        assert decision["reason"] == step["expect"].get("reason")
    assert result["steps"][1]["containers"]["app"]["cpus"] == "2-5,8-11"


def test_the_text_gives_cpus_and_causes(simulating):
    done = run(*simulating(recorded("field-cases.F2")))
    assert done.returncode == 0
    assert "app: CPUs 2-5,8-11" in done.stdout
    assert "SMTAlignmentError" in done.stdout


def test_a_kubelet_that_would_not_start_is_a_no(simulating):
    result = run_json(*simulating(recorded("field-cases.F7c")), status=1)
    assert result["steps"] == []
    assert "needs a reserved CPU" in result["startup_error"]


def test_a_missing_root_is_one_line(simulating, tmp_path):
    assert "No such file" in refusal(*simulating(recorded("field-cases.F7c"))[:3], tmp_path / "absent")
