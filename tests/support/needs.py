"""What some tests need from outside. Where it is absent they skip, except in CI, where they fail."""

import os
import shutil
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("NUMAWARD_TEST_SHARED", REPOSITORY.parent / "shared"))
TOOLS = REPOSITORY / ".tools" / "bin"


def lacking(reason):
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI must run this test")
    pytest.skip(reason)


def shared(relative):
    """A path in the folder of captures and recordings that lies beside the repository."""
    if not (SHARED / relative).exists():
        lacking(f"needs {SHARED / relative}")
    return SHARED / relative


def program(name):
    return shutil.which(name, path=f"{TOOLS}{os.pathsep}{os.environ['PATH']}") or lacking(f"needs {name} on PATH")


def superuser():
    if os.geteuid() != 0:
        lacking("needs root")
