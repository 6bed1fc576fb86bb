"""Runs the command line as a user does."""

import json
import os
import subprocess
import sys

NUMAWARD = [sys.executable, "-m", "numaward"]


def run(*arguments, stdin=None, env=None, timeout=120):
    environment = os.environ | {"COLUMNS": "100"} | (env or {})
    command = [*NUMAWARD, *map(str, arguments)]
    return subprocess.run(command, input=stdin or "", capture_output=True, text=True, env=environment, timeout=timeout)


def run_json(*arguments, status=0, **options):
    done = run(*arguments, "-o", "json", **options)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def refusal(*arguments, status=2, **options):
    """The one line of a command that must fail without printing a result."""
    done = run(*arguments, **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    (line,) = done.stderr.splitlines()
    return line
