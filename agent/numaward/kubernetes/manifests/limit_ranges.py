"""Reads a LimitRange, with the defaults and the checks that the API server applies to the object itself."""

from collections.abc import Iterator
from itertools import combinations

from numaward.kubernetes.documents.fields import Field
from numaward.kubernetes.manifests.pod_validation import is_resource_name
from numaward.model.cluster.workloads import LimitRangeItem
from numaward.model.pod import HUGE_PAGES_PREFIX, Amounts, is_extended

_ASCENDING = ("min", "defaultRequest", "default", "max")
_RATIO = "maxLimitRequestRatio"


def read_bounds(limit_range: Field) -> Iterator[LimitRangeItem]:
    """The Container and Pod items of a LimitRange. Raises InputError if the API server would refuse it."""
    name, seen = limit_range.get("metadata").get("name").text(), set()
    for item in limit_range.get("spec").get("limits").items():
        item.allow_only("type", *_ASCENDING, _RATIO)
        kind = item.get("type").text()
        if "/" not in kind:
            item.get("type").one_of("Container", "Pod", "PersistentVolumeClaim")
        if kind in seen:
            raise item.get("type").error(f"{kind} is listed twice; merge the two items")
        seen.add(kind)
        values = _checked(item, kind)
        if kind in ("Container", "Pod"):
            amounts = [values[key] for key in ("min", "max", "default", "defaultRequest", _RATIO)]
            yield LimitRangeItem(name, kind == "Pod", *amounts)


def _checked(item: Field, kind: str) -> dict[str, Amounts]:
    values: dict[str, Amounts] = {key: item.get(key).amounts() for key in (*_ASCENDING, _RATIO)}
    for key, amounts in values.items():
        if kind == "Pod" and amounts and key.startswith("default"):
            raise item.get(key).error("a Pod item takes no defaults; move it to a Container item")
        for resource in amounts:
            if kind in ("Container", "Pod") and not is_resource_name(resource):
                raise item.get(key).get(resource).error("there is no such resource; write cpu, memory or domain/name")
    if kind == "Container":
        values["default"] = {**values["max"], **values["default"]}
        values["defaultRequest"] = {**values["min"], **values["default"], **values["defaultRequest"]}
    for lower, higher in combinations(_ASCENDING, 2):
        for resource, size in values[lower].items():
            if size > values[higher].get(resource, size):
                raise item.error(
                    f"{lower} {resource} of {size} is above {higher} of {values[higher][resource]}; correct one"
                )
    for resource, ratio in values[_RATIO].items():
        least, most = values["min"].get(resource), values["max"].get(resource)
        if ratio.milli < 1000 or (least and most is not None and ratio.milli / 1000 > most.milli / least.milli):
            raise item.get(_RATIO).get(resource).error(f"{ratio} is out of range; give from 1 to max divided by min")
    for resource, limit in values["default"].items():
        fixed = is_extended(resource) or resource.startswith(HUGE_PAGES_PREFIX)
        if fixed and values["defaultRequest"].get(resource, limit) != limit:
            raise item.get("defaultRequest").get(resource).error(f"must equal the default; write {limit}")
    return values
