import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import sick_node
from tests.support.commands import run_json
from tests.support.needs import REPOSITORY, program


def members(archive):
    """Two versions of xz may pack the same files differently."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {each.name: tar.extractfile(each).read() if each.isfile() else each.linkname for each in tar}


def test_the_shipped_snapshot_is_current():
    assert members(sick_node.SNAPSHOT.read_bytes()) == members(sick_node.snapshot()), "run `make images`"
    assert members(sick_node.CALM_SNAPSHOT.read_bytes()) == members(sick_node.snapshot(sick_node.CALM_WORKLOADS))


def test_it_has_the_faults_that_the_docs_list_and_no_others():
    diagnosis = run_json("diagnose", "--root", sick_node.SNAPSHOT)
    assert [(each["pod"], each["rule"]) for each in diagnosis["findings"]] == [
        ("api-7d9f8", "limit-too-low"),
        ("index-0", "remote-memory"),
        ("checkout-5c6b4", "bursts-throttled"),
        ("ranker-0", "remote-device"),
    ]
    assert diagnosis["findings"][2]["evidence"]["advised_high_cores"] == 2
    assert diagnosis["not_measurable"] == []


@pytest.mark.slow
def test_make_demo():
    installed = f"BIN={Path(sys.executable).parent}", "RUNTIME="
    command = [program("make"), "--silent", "-C", REPOSITORY, "demo", *installed]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"COLUMNS": "200"}, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    story = (
        "2 sockets",
        "ml/fine-tune: rejected (TopologyAffinityError)",
        "2 free in all, but at most 1 on any one",
        "!! limit-too-low",
        "memoryManagerPolicy: Static",
        "1 of 3 replicas",
    )
    places = [done.stdout.index(each) for each in story]
    assert places == sorted(places)
