"""Follows a pod through its changes, and keeps which rule made each."""

from dataclasses import replace

from numaward.model.cluster.plan import Edit
from numaward.model.pod import Amounts, Pod, Resources
from numaward.model.quantity import Quantity


class AdmissionDenied(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Editor:
    def __init__(self, pod: Pod) -> None:
        self.pod = pod
        self.stage = ""
        self.edits: list[Edit] = []
        self.assumptions: list[str] = []

    def resources(self, index: int) -> Resources:
        return self.pod.containers[index].resources

    def set(self, index: int, side: str, resource: str, size: Quantity, rule: str) -> None:
        """Sets a request or limit of the container at `index`. `side` is `requests` or `limits`."""
        containers = list(self.pod.containers)
        old = containers[index]
        amounts = getattr(old.resources, side)
        if amounts.get(resource) != size:
            self.edits.append(Edit(self.stage, old.name, f"{side}.{resource}", amounts.get(resource), size, rule))
            containers[index] = replace(old, resources=replace(old.resources, **{side: {**amounts, resource: size}}))
            self.pod = replace(self.pod, containers=tuple(containers))

    def adopt(self, edited: Pod, rule: str) -> None:
        """Take over a pod that other code has changed."""
        pairs = zip(self.pod.containers, edited.containers, strict=True)
        parts: list[tuple[str | None, Resources, Resources]] = [(a.name, a.resources, b.resources) for a, b in pairs]
        for name, old, new in (*parts, (None, self.pod.resources or Resources(), edited.resources or Resources())):
            self._note(name, "requests", old.requests, new.requests, rule)
            self._note(name, "limits", old.limits, new.limits, rule)
        self._note(None, "overhead", self.pod.overhead, edited.overhead, rule)
        self.pod = edited

    def _note(self, container: str | None, side: str, old: Amounts, new: Amounts, rule: str) -> None:
        self.edits += [
            Edit(self.stage, container, f"{side}.{resource}", old.get(resource), size, rule)
            for resource, size in new.items()
            if old.get(resource) != size
        ]
