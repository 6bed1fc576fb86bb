"""Renders the Helm chart."""

import json
import subprocess

import yaml

from tests.support.needs import REPOSITORY, program

CHART = REPOSITORY / "deploy/helm/numaward"


def helm(*arguments, values=None):
    command = [program("helm"), *map(str, arguments), *([] if values is None else ["--values=-"])]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, timeout=900)


def rendered(values=None, *options, release="numaward"):
    done = helm("template", release, CHART, "--namespace=numaward", *options, values=values)
    assert done.returncode == 0, done.stderr
    return list(filter(None, yaml.safe_load_all(done.stdout)))


def only(kind, objects):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found
