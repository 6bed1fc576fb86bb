"""Plans manifests in this process, and gives the JSON that the command would print."""

import json

from numaward.cli.loads import read_loads
from numaward.kubernetes.documents.reader import parse_documents
from numaward.kubernetes.manifests.autopilot import read_autopilot_figures
from numaward.kubernetes.manifests.autoscalers import read_autoscalers
from numaward.kubernetes.manifests.objects import objects
from numaward.kubernetes.manifests.pod_validation import first_fault
from numaward.kubernetes.manifests.workloads import read_manifests
from numaward.model.cluster.constraints import Scoring
from numaward.model.quantity import Quantity
from numaward.nodes.hosts import join_hosts
from numaward.planning.autopilot import Autopilot
from numaward.planning.plan import plan
from numaward.report.plan import plan_json
from tests.support import needs


def planned(*documents, bursting=None, fair_sharing=False, kubelets=None, scoring="LeastAllocated", loads=()):
    """Each document is a dict or YAML. `bursting`, true or false, makes it an Autopilot cluster.

    `kubelets` is {name: NodeState}, as snapshots would give. `loads` are as for --load.
    """
    texts = [each if isinstance(each, str) else json.dumps(each) for each in documents]
    found = [pair for text in texts for pair in objects(parse_documents(text.encode(), "input"))]
    autopilot = None if bursting is None else Autopilot(read_autopilot_figures(), bursting)
    autoscalers = read_autoscalers(found)
    result = plan(
        read_manifests(found, ("Node", "HorizontalPodAutoscaler")),
        first_fault,
        autopilot=autopilot,
        fair_sharing=fair_sharing,
        hosts=join_hosts({name: (state, None) for name, state in (kubelets or {}).items()}, found),
        scoring=Scoring(scoring),
        autoscalers=autoscalers,
        loads=read_loads(loads, autoscalers),
    )
    return json.loads(json.dumps(plan_json(result)))


def by_value(amounts):
    """Quantities at any depth, so that spellings do not matter."""
    if isinstance(amounts, dict):
        return {key: by_value(each) for key, each in amounts.items()}
    return None if amounts is None else Quantity.parse(str(amounts))


def recorded_cases(name):
    return [json.loads(line) for line in needs.shared(f"planning/{name}.jsonl").read_text().splitlines()]


def workload(kind="Pod", name="app", labels=None, count=None, containers=None, **pod_spec):
    """`containers` is {name: resources}."""
    listed = [{"name": key, "resources": value} for key, value in (containers or {"main": {}}).items()]
    spec = {"containers": listed, **pod_spec}
    if kind != "Pod":
        spec = {"template": {"spec": spec}, "parallelism" if kind == "Job" else "replicas": count}
    return {"kind": kind, "metadata": {"name": name, "labels": labels}, "spec": spec}


def node_manifest(name, cpu="8", memory="16Gi", labels=None, others=None, **spec):
    sizes = {"cpu": cpu, "memory": memory} | (others or {})
    status = {"capacity": sizes, "allocatable": sizes}
    return {"kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": spec, "status": status}
