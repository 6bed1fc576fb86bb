"""Finds what a question needs in a cluster: its nodes, their agents, and a workload's pods."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

from numaward.client import AgentError, Client, Unreachable
from numaward.diagnosis.targets import named_by, unknown_target
from numaward.fleet.asking import Fleet, Progress
from numaward.fleet.kubectl import Forbidden, Kubectl, Object
from numaward.model.errors import AgentUnreachable, InputError
from numaward.model.findings import Subject
from numaward.nodes.agent import AgentNode
from numaward.nodes.node import Node

QUERY_PORT = "query"  # its name in the agent's pod

_AGENTS = "app.kubernetes.io/name=numaward"
_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


@dataclass(frozen=True)
class Cluster:
    kubectl: Kubectl
    agent_namespace: str
    deadline: float  # for each node, in seconds
    parallel: int
    progress: Progress

    @cached_property
    def own_namespace(self) -> str:
        return self.kubectl.output("config", "view", "--minify", "--output=jsonpath={..namespace}").strip() or "default"

    def nodes(self, selector: str | None = None) -> dict[str, Object]:
        """The Linux nodes, by name. Raises InputError if there is none."""
        with _cure("ClusterRole numaward:NAMESPACE:nodes", self.agent_namespace):
            found = self.kubectl.get("nodes", *([f"--selector={selector}"] if selector else []))
        nodes = {name_of(each): each for each in found if labels_of(each).get("kubernetes.io/os", "linux") == "linux"}
        if not nodes:
            raise InputError(f"no Linux node matches {selector}" if selector else "the cluster has no Linux node")
        return nodes

    def pods(self, namespace: str | None, *options: str) -> list[Object]:
        """The pods of a namespace, or with None of all."""
        with _cure("ClusterRole view", self.agent_namespace):
            return self.kubectl.get("pods", f"--namespace={namespace}" if namespace else "--all-namespaces", *options)

    def pods_on(self, node: str) -> list[Object] | None:
        """None if the user may not list the pods of all namespaces."""
        try:
            return self.pods(None, f"--field-selector=spec.nodeName={node}")
        except Forbidden:
            return None

    def workload(self, namespace: str, target: str) -> tuple[Object | None, list[Object]]:
        """The object that `TYPE/NAME` names, and its pods. A bare name is a pod's, or else what its pods start with."""
        kind, _, name = target.rpartition("/")
        found = None
        if kind:
            with _cure("ClusterRole view", self.agent_namespace):
                found = self.kubectl.get(f"--namespace={namespace}", "--", target)[0]
            if found["kind"] == "Pod":
                return found, [found]
            if selector := _selector(found):
                return found, self.pods(namespace, f"--selector={selector}")
        pods = {Subject(namespace, name_of(each)): each for each in self.pods(namespace)}
        chosen = [pods[each] for each in named_by(pods, f"{namespace}/{name}")]
        if not (chosen or found):
            raise unknown_target(name, pods, f"is in the namespace {namespace}")
        return found, chosen

    def fleet(self, nodes: Iterable[str]) -> Fleet:
        with _cure("Role numaward-on-call", self.agent_namespace):
            pods = self.kubectl.get("pods", f"--namespace={self.agent_namespace}", f"--selector={_AGENTS}")
        if not pods:
            raise InputError(f"the namespace {self.agent_namespace} has no agents; name theirs with --agent-namespace")
        agents = {node_of(each): each for each in sorted(pods, key=_is_running)}
        return Fleet({node: partial(self._connect, agents.get(node)) for node in nodes}, self.parallel, self.progress)

    @contextmanager
    def _connect(self, agent: Object | None) -> Iterator[Node]:
        if agent is None:
            raise AgentUnreachable("it has no agent")
        if not _is_running(agent):
            raise AgentUnreachable("its agent is not running")
        ports = [port for each in agent["spec"]["containers"] for port in each.get("ports", ())]
        port = next((each["containerPort"] for each in ports if each.get("name") == QUERY_PORT), None)
        if port is None:
            raise AgentUnreachable("its agent is of an older release, or has the chart's onCall.enabled off")
        with (
            _cure("Role numaward-on-call", self.agent_namespace),
            self.kubectl.forwarding(self.agent_namespace, name_of(agent), port, self.deadline) as address,
            Client(address=address, timeout=self.deadline) as client,
        ):
            try:
                yield AgentNode(client)
            except Unreachable as error:
                raise AgentUnreachable(str(error)) from None
            except AgentError as error:
                raise InputError(str(error)) from None


def name_of(found: Object) -> str:
    return str(found["metadata"]["name"])


def labels_of(found: Object) -> dict[str, str]:
    return dict(found["metadata"].get("labels") or {})


def node_of(pod: Object) -> str:
    return str(pod["spec"].get("nodeName") or "")


def phase_of(pod: Object) -> str:
    return str(pod.get("status", {}).get("phase") or "")


def _is_running(pod: Object) -> bool:
    states = (each.get("state", {}) for each in pod.get("status", {}).get("containerStatuses", ()))
    return phase_of(pod) == "Running" and all("running" in state for state in states)


def _selector(workload: Object) -> str:
    selector = workload.get("spec", {}).get("selector") or {}
    if not selector.keys() & {"matchLabels", "matchExpressions"}:
        selector = {"matchLabels": selector}  # as a Service or a ReplicationController writes it
    terms = [f"{key}={value}" for key, value in (selector.get("matchLabels") or {}).items()]
    for each in selector.get("matchExpressions") or ():
        terms.append(_OPERATORS[each["operator"]].format(each["key"], ",".join(each.get("values") or ())))
    return ",".join(terms)


@contextmanager
def _cure(role: str, namespace: str) -> Iterator[None]:
    """Adds to a refusal the role that has the missing right."""
    try:
        yield
    except Forbidden as error:
        where = f" in the namespace {namespace}" if role.startswith("Role") else ""
        role = role.replace("NAMESPACE", namespace)
        raise Forbidden(f"{error}; ask an administrator to bind you to the {role}{where}") from None
