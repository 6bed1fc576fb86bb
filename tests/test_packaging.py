"""What users install: each way in gets a fresh environment outside the checkout, and must answer an allocation."""

import json
import subprocess
import sys
import tomllib
import venv

import pytest

from tests.support import needs
from tests.support.agent import running_agent

pytestmark = [pytest.mark.packaging, pytest.mark.slow]

NO_CHECKOUT = {"PYTHONPATH": ""}


def pip(*arguments):
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module", autouse=True)
def package_index(tmp_path_factory):
    if pip("download", "--no-deps", "--retries=0", "--dest", tmp_path_factory.mktemp("probe"), "hatchling").returncode:
        needs.lacking("needs pip and a package index")


def install(folder, *requirements):
    """The path of the installed command."""
    venv.create(folder, symlinks=True)
    done = pip("--python", folder / "bin/python", "install", "--no-compile", *requirements)
    assert done.returncode == 0, done.stderr
    return folder / "bin/numaward"


def check_that_it_serves(numaward):
    with running_agent(command=[numaward], env=NO_CHECKOUT) as agent:
        command = [numaward, "allocate", "-f", needs.REPOSITORY / "examples/pinned-pod.yaml", "-o", "json"]
        done = subprocess.run(
            [*command, "--socket", agent.socket], cwd=agent.folder, env=NO_CHECKOUT, capture_output=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        (held,) = agent.client().allocations().allocations
        decision = json.loads(done.stdout)
        assert decision["allocation_id"] == held.id
        assert decision["containers"]["server"]["cpus"].isdecimal()
        assert "numaward_numa_free_exclusive_cpus{" in agent.get("/metrics")


def test_the_wheel_serves_on_the_oldest_dependencies_that_it_allows(tmp_path):
    built = pip("wheel", "--no-deps", "--wheel-dir", tmp_path, needs.REPOSITORY)
    assert built.returncode == 0, built.stderr
    (wheel,) = tmp_path.glob("numaward-*-py3-none-any.whl")
    project = tomllib.loads((needs.REPOSITORY / "pyproject.toml").read_text())["project"]
    oldest = [requirement.replace(">=", "==") for requirement in project["dependencies"]]
    check_that_it_serves(install(tmp_path / "venv", wheel, *oldest))


def test_the_last_commit_serves_from_a_git_url(tmp_path):
    needs.program("git")
    if not (needs.REPOSITORY / ".git").exists():
        needs.lacking("needs a git checkout")
    check_that_it_serves(install(tmp_path / "venv", f"git+{needs.REPOSITORY.as_uri()}"))
