"""Reads `plan --load`, and finds the autoscaler that each load is for."""

import re
from collections.abc import Iterable, Sequence

from numaward.kubernetes.documents.fields import Field, shortened
from numaward.model.cluster.autoscalers import Autoscaler
from numaward.model.pod import CPU
from numaward.model.quantity import ZERO, Quantity
from numaward.model.wording import some

_LOAD = re.compile(r"(?:([^/:=]+)/)?([^/:=]+)(?::([^:=]+))?=(.*\d.*)")


def read_loads(texts: Iterable[str], autoscalers: Sequence[Autoscaler]) -> dict[Autoscaler, dict[str, Quantity]]:
    """The loads, by the metric's name. NAME is the workload's, or failing that its autoscaler's."""
    loads: dict[Autoscaler, dict[str, Quantity]] = {}
    for text in texts:
        match = _LOAD.fullmatch(text.strip())
        field = Field(match and match[4], f"--load {shortened(text)}")
        if not match:
            raise field.error("is not a load; write it like web=1500m or shop/web:memory=6Gi")
        namespace, name, metric = match[1], match[2], match[3] or CPU
        if field.quantity() < ZERO:
            raise field.error("is negative; write the total that all replicas use")
        nearby = [each for each in autoscalers if namespace in (None, each.target.namespace)]
        meant = [each for each in nearby if each.target.name == name] or [each for each in nearby if each.name == name]
        if not meant:
            way_out = f"name one of {some(each.target for each in autoscalers)}" if autoscalers else "add one to -f"
            raise field.error(f"no HorizontalPodAutoscaler scales that; {way_out}")
        if len(targets := dict.fromkeys(each.target for each in meant)) > 1:
            raise field.error(f"could mean {some(targets)}; add the namespace")
        watched = dict.fromkeys(each.name for autoscaler in meant for each in autoscaler.metrics)
        if metric not in watched:
            way_out = f"write {some(f'{name}:{each}=...' for each in watched)}" if watched else "leave it out"
            raise field.error(f"its autoscaler does not watch {shortened(metric)}; {way_out}")
        for autoscaler in meant:
            loads.setdefault(autoscaler, {})[metric] = field.quantity()
    return loads
