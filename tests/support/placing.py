"""Short ways to write pods and nodes, and the recorded traces that ship with the tests."""

import functools
import gzip
import json

from kubeletref.machines import SHAPES
from numaward.host.topology import read_machine
from numaward.kubernetes.kubelet.config import parse_kubelet_settings
from numaward.kubernetes.manifests.scenario import parse_scenario
from numaward.model.decision import PluginDevice
from numaward.model.idset import IdSet
from numaward.model.pod import NVIDIA_GPU, Container, ContainerKind, Pod, PodRef, Resources
from numaward.model.quantity import Quantity
from numaward.placement.admission import admit, replay
from numaward.placement.startup import start_node
from tests.support.machines import SMALL, machine_root
from tests.support.needs import REPOSITORY

TRACES = REPOSITORY / "tests/data/traces"
STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0", "evictionHard": {"memory.available": "100Mi"}}
STATIC_MEMORY = {"memoryManagerPolicy": "Static", "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}]}


@functools.cache
def machine(shape=SMALL):
    return read_machine(machine_root(shape))


def container(cpu, memory="1Gi", name="app", kind="app", gpus=None, **others):
    """Requests equal limits."""
    written = {"cpu": cpu, "memory": memory, NVIDIA_GPU: gpus} | others
    amounts = {resource: Quantity.parse(str(size)) for resource, size in written.items() if size is not None}
    return Container(name, Resources(amounts, amounts), ContainerKind(kind))


def pod(name, *containers):
    return Pod(PodRef("default", name), containers)


def gpus_on(*nodes):
    return [PluginDevice(NVIDIA_GPU, f"gpu{index}", IdSet([node])) for index, node in enumerate(nodes)]


def node(shape=SMALL, devices=(), pods=(), **config):
    """A node under the static CPU policy with CPU 0 reserved, unless `config` says otherwise."""
    state = start_node(machine(shape), parse_kubelet_settings(STATIC | config), devices)
    for each in pods:
        outcome = admit(state, each)
        assert outcome.decision.admitted, outcome.decision.message
        state = outcome.node
    return state


def read_traces(path):
    with gzip.open(path) as lines:
        return [json.loads(line) for line in lines]


def shape_of(trace):
    return SHAPES[trace["machine"].removesuffix(".tar.xz")]


def recorded(name):
    return next(trace for trace in read_traces(TRACES / f"{name.split('.')[0]}.jsonl.gz") if trace["name"] == name)


def before_step(trace, index):
    """The node just before a step of a trace, and that step's pod."""
    scenario = parse_scenario(trace)
    state = start_node(machine(shape_of(trace)), scenario.settings, scenario.devices)
    states = [state, *(after for _, after in replay(state, scenario.steps[:index]))]
    return states[-1], scenario.steps[index]
