"""The tool that records a real kubelet: its generator, its comparison and its commands."""

import copy
import json

import pytest

from kubeletref import sandbox
from kubeletref.__main__ import main
from kubeletref.catalogue import open_catalogue
from kubeletref.compare import first_mismatch
from kubeletref.files import read_documents, write_documents
from kubeletref.outline import Outline
from kubeletref.parity import judge
from kubeletref.scenarios import THEMES, generate, generate_batch
from numaward.host.root import MemoryRoot
from numaward.host.topology import read_machine
from numaward.kubernetes.manifests.scenario import parse_scenario
from numaward.placement.releases import release_of
from numaward.placement.startup import start_node
from numaward.placement.state import NodeState
from tests.support import needs
from tests.support.machines import machine_tree
from tests.support.placing import machine, recorded

SMALL = "gen-small-2n-16c"


@pytest.fixture(scope="module")
def catalogue():
    with open_catalogue() as opened:
        yield opened


@pytest.mark.slow
def test_a_fresh_scenario_matches_the_real_kubelet(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("KUBELET", needs.program("kubelet"))
    if problem := sandbox.unavailable():
        needs.lacking(problem)
    scenario = ["--seed=1", "--count=1", "--pods=6", f"--machine={SMALL}", "--theme=devices"]
    assert main(["parity", *scenario, f"--keep={tmp_path}"]) == 0
    assert "1 of 1 scenarios match kubelet v1.34.3 on 1 machines: 6 pods" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_a_seed_gives_one_batch_with_every_theme(catalogue):
    def batch(seed):
        return generate_batch(catalogue, [SMALL, "gen-f7"], THEMES, seed, count=len(THEMES), pods=5)

    assert batch(1) == batch(1) != batch(2)
    assert [scenario["name"].split(".")[0] for scenario in batch(1)] == THEMES


@pytest.mark.parametrize("version", ["1.30", "1.31", "1.32", "1.33"])
def test_scenarios_use_only_what_their_kubelet_has(catalogue, version):
    release, machines = release_of(version), ["gen-xeon-4s-2n", "gen-epyc-2s-16n"]
    for document in generate_batch(catalogue, machines, ["cpu-options", "mixed"], 1, 12, 1, release):
        node = start_node(catalogue.machine(document["machine"]), parse_scenario(document).settings, release=release)
        assert isinstance(node, NodeState), node


@pytest.mark.parametrize("theme", THEMES)
def test_generating_needs_no_sibling_masks(theme):
    files, links = machine_tree()
    hardware = read_machine(MemoryRoot({k: v for k, v in files.items() if not k.endswith("thread_siblings")}, links))
    scenario = parse_scenario(generate(SMALL, Outline.of(hardware), theme, seed=1, pods=5))
    assert isinstance(start_node(hardware, scenario.settings, scenario.devices), NodeState)


@pytest.mark.parametrize(
    ("step", "reason", "tolerated"),
    [
        (0, "OutOfhugepages-1Gi", True),
        (0, "OutOfhugepages-2Mi", True),
        (0, "OutOfmemory", False),
        (0, "OutOfhugepages-32Mi", False),
        (6, "OutOfhugepages-1Gi", False),  # only 2Mi pages are short
        (7, "OutOfhugepages-2Mi", False),  # only 1Gi pages are short
    ],
)
def test_either_page_size_may_be_named_only_when_both_are_short(step, reason, tolerated):
    trace = recorded("corner-cases.both-page-sizes-short")
    trace["steps"][step]["expect"]["reason"] = reason
    assert (first_mismatch(trace, machine()) is None) == tolerated


def test_a_trace_that_differs_is_kept_and_fails_again(catalogue, tmp_path, capsys):
    good = recorded("corner-cases.max-pods")
    bad = copy.deepcopy(good) | {"name": "bad"}
    bad["start"]["allocatable"]["pods"] = "3"
    assert not judge([good, bad], catalogue, keep=tmp_path)
    assert "1 of 2 scenarios match" in capsys.readouterr().out
    assert read_documents(tmp_path / "bad.json") == [bad]
    assert main(["compare", str(tmp_path / "bad.json")]) == 1


def test_nothing_recorded_is_not_a_pass(catalogue):
    assert not judge([], catalogue, keep=None)
    assert not judge([{"name": "lost", "harness_error": "TimeoutError"}], catalogue, keep=None)


def test_bad_input_is_named(tmp_path, monkeypatch):
    write_documents(tmp_path / "odd.jsonl", [{"name": "odd"}])
    (tmp_path / "cut.json").write_text(json.dumps({"name": "cut"})[:-3])
    monkeypatch.setenv("KUBELET", str(tmp_path / "absent"))
    for arguments, complaint in [
        (["generate", "--machine=absent"], "no machine absent"),
        (["generate", f"--machines={tmp_path}"], "name a folder of machine archives"),
        (["compare", str(tmp_path / "odd.jsonl")], "document 1: needs name, machine"),
        (["compare", str(tmp_path / "cut.json")], "cut.json: "),
        (["parity"], "absent: no such program"),
    ]:
        with pytest.raises(SystemExit, match=complaint):
            main(arguments)
