"""What the image and the unit are made from."""

import re
import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from numaward import __version__
from numaward.cli.main import build
from tests.support.needs import REPOSITORY

LOCK = (REPOSITORY / "requirements.lock").read_text()


def test_the_lock_satisfies_the_project():
    locked = dict(re.findall(r"^([a-z0-9-]+)==(\S+) \\\n +--hash=sha256:", LOCK, re.MULTILINE))
    assert len(locked) == len(re.findall(r"^[^#\s]", LOCK, re.MULTILINE)), "each line is a pin with hashes"
    for text in tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]:
        wanted = Requirement(text)
        assert locked.get(canonicalize_name(wanted.name), "0") in wanted.specifier, f"{text}: run `make lock`"


def test_the_lock_names_no_index():
    assert "://" not in LOCK


def test_the_build_context_has_what_the_dockerfile_copies():
    copied = re.findall(r"^COPY (?!--from)(.+) \S+$", (REPOSITORY / "Dockerfile").read_text(), re.MULTILINE)
    kept = re.findall(r"^!(.+)$", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE)
    assert sorted(" ".join(copied).split()) == sorted(kept)
    assert all((REPOSITORY / name).exists() for name in kept)


def test_examples_name_this_version_of_the_image():
    for name in ("Makefile", "deploy/numaward.yaml", "deploy/query-pod.yaml"):
        assert set(re.findall(r"localhost/numaward:([\w.]+)", (REPOSITORY / name).read_text())) == {__version__}, name


def test_the_units_environment_file_names_real_options():
    named = set(re.findall(r"NUMAWARD_\w+", (REPOSITORY / "systemd/numaward.env").read_text()))
    assert named
    assert named <= {option.envvar for option in build().commands["serve"].params}
