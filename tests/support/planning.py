"""Plans manifests in this process, and gives the JSON that the command would print."""

import json

from numaward.cli.plan_json import plan_json
from numaward.kubernetes.autopilot import read_autopilot_figures
from numaward.kubernetes.documents import parse_documents
from numaward.kubernetes.manifests import objects
from numaward.kubernetes.pod_validation import first_fault
from numaward.kubernetes.workloads import read_manifests
from numaward.model.quantity import Quantity
from numaward.planning.autopilot import Autopilot
from numaward.planning.plan import plan
from tests.support import needs


def planned(*documents, bursting=None, fair_sharing=False):
    """Each document is a dict or YAML. `bursting`, true or false, makes it an Autopilot cluster."""
    texts = [each if isinstance(each, str) else json.dumps(each) for each in documents]
    found = [pair for text in texts for pair in objects(parse_documents(text.encode(), "input"))]
    autopilot = None if bursting is None else Autopilot(read_autopilot_figures(), bursting)
    result = plan(read_manifests(found), first_fault, autopilot=autopilot, fair_sharing=fair_sharing)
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
