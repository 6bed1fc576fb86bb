"""How GKE Autopilot changes or rejects a pod's requests, by its documentation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from numaward.model.cluster.autopilot import AutopilotFigures, ComputeClass
from numaward.model.cluster.workloads import Workload
from numaward.model.pod import CPU, EPHEMERAL_STORAGE, MEMORY, NVIDIA_GPU, Amounts, ContainerKind
from numaward.model.quantity import ZERO, Quantity
from numaward.planning.edits import AdmissionDenied, Editor

_GKE = "cloud.google.com/"
_GENERAL = "general-purpose"
_ACCELERATORS = {f"{_GKE}gke-accelerator": NVIDIA_GPU, f"{_GKE}gke-tpu-accelerator": "google.com/tpu"}
_PLATFORM_DOMAINS = ("cloud.google.com", "gke.io", "kubernetes.io", "nvidia.com", "google.com")
_CPU_STEP = 250
_MIB, _GIB = 1 << 20, 1 << 30
_DAEMONS_ON_GPU_NODES = {CPU: Quantity.parse("2"), MEMORY: Quantity.parse("14Gi")}


@dataclass(frozen=True)
class Autopilot:
    figures: AutopilotFigures
    bursting: bool = True


def apply(editor: Editor, workload: Workload, autopilot: Autopilot) -> None:
    """Edits the pod as Autopilot would. Raises `AdmissionDenied`."""
    name = _class_name(workload)
    if name not in autopilot.figures.classes:
        editor.assumptions.append(f"the compute class {name} is not modelled, so Autopilot's changes are left out")
        return
    if editor.pod.resources is not None:
        editor.assumptions.append("how Autopilot treats pod-level resources is unknown; only containers were changed")
    if any(each.kind is ContainerKind.SIDECAR for each in editor.pod.containers):
        editor.assumptions.append("Autopilot was taken to treat sidecars as app containers")
    if "pod anti-affinity" in workload.unmodelled and not workload.anti_affinity:
        editor.assumptions.append("preferred anti-affinity was taken not to raise Autopilot's minimum")
    rules = "DaemonSet" if workload.kind == "DaemonSet" else name
    _Mutation(editor, workload, autopilot, rules).run()


def _class_name(workload: Workload) -> str:
    name = workload.constraints.selected(f"{_GKE}compute-class")
    if name is None and any(map(workload.constraints.selected, _ACCELERATORS)):
        return "Accelerator"
    return _GENERAL if name in (None, "autopilot", "autopilot-arm") else str(name)


def _is_separated(workload: Workload) -> bool:
    constraints = workload.constraints
    own_pool = any(
        each.key and constraints.selected(each.key) == each.value
        for each in constraints.tolerations
        if not each.key.rpartition("/")[0].endswith(_PLATFORM_DOMAINS)
    )
    lasting = workload.annotations.get("cluster-autoscaler.kubernetes.io/safe-to-evict") == "false"
    return own_pool or lasting or workload.anti_affinity


class _Mutation:
    def __init__(self, editor: Editor, workload: Workload, autopilot: Autopilot, name: str) -> None:
        self._editor, self._workload, self._autopilot, self._name = editor, workload, autopilot, name
        self._class: ComputeClass = autopilot.figures.classes[name]
        self._separated = _is_separated(workload) and bool(self._class.separated_minimum)
        containers = editor.pod.containers
        self._lasting = [index for index, each in enumerate(containers) if each.kind is not ContainerKind.INIT]
        primary = workload.annotations.get("autopilot.gke.io/primary-container")
        self._primary = min(
            self._lasting,
            key=lambda index: (containers[index].name != primary, containers[index].kind is not ContainerKind.APP),
            default=0,
        )
        if primary and all(containers[index].name != primary for index in self._lasting):
            editor.assumptions.append(f"the primary container {primary} is no app container; the first was taken")

    def run(self) -> None:
        everyone = range(len(self._editor.pod.containers))
        if not self._lasting:
            return
        for index in everyone:
            self._lower_to_limits(index)
        for index in self._lasting:
            self._fill_in(index)
        self._raise_to_minimum()
        self._round_cpu()
        self._keep_ratio()
        self._check_maximum()
        for index in everyone:
            if index not in self._lasting:
                self._fill_in_init(index)
            self._set_limits(index)

    def _lower_to_limits(self, index: int) -> None:
        resources = self._editor.resources(index)
        for resource in (CPU, MEMORY, EPHEMERAL_STORAGE):
            if resource in resources.limits and resources.requests[resource] > resources.limits[resource]:
                self._editor.set(index, "requests", resource, resources.limits[resource], "lowered to the limit")

    def _fill_in(self, index: int) -> None:
        editor, requests, storage = self._editor, self._editor.resources(index).requests, self._class.storage
        cpu, memory = requests.get(CPU), requests.get(MEMORY)
        if not cpu and not memory:
            for resource, size in (self._class.separated_default if self._separated else self._class.default).items():
                editor.set(index, "requests", resource, size, f"{self._name} default")
        elif not (cpu and memory) and not self._class.gib_per_cpu:
            for resource, size in self._class.default.items():
                if not requests.get(resource):
                    editor.assumptions.append(f"which {resource} request it gets is unknown; the default was taken")
                    editor.set(index, "requests", resource, size, f"{self._name} default")
        elif not (cpu and memory):
            missing, size = (MEMORY, self._least_memory(cpu)) if cpu else (CPU, self._least_cpu(memory or ZERO))
            editor.set(index, "requests", missing, size, f"the least within the {self._name} ratio")
            if len(set(self._class.gib_per_cpu)) > 1:
                editor.assumptions.append(f"which {missing} request Autopilot fills in is unknown; the least was taken")
        disk = requests.get(EPHEMERAL_STORAGE)
        size, rule = (max(disk, storage["minimum"]), "minimum") if disk else (storage["default"], "default")
        editor.set(index, "requests", EPHEMERAL_STORAGE, size, f"{self._name} {rule}")

    def _raise_to_minimum(self) -> None:
        least = self._class.bursting_minimum if self._autopilot.bursting else self._class.minimum
        for resource, size in (self._class.separated_minimum if self._separated else least).items():
            if self._separated and self._workload.anti_affinity and self._total(resource) < size:
                message = f"with pod anti-affinity it must request {size} of {resource}, not {self._total(resource)}"
                raise AdmissionDenied("anti_affinity_below_minimum", message)
            self._raise(resource, size, f"{self._name} minimum" + " for separated pods" * self._separated)

    def _round_cpu(self) -> None:
        if not self._autopilot.bursting and self._name != "DaemonSet":
            rounded = Quantity(-(-self._total(CPU).milli // _CPU_STEP) * _CPU_STEP)
            if rounded > self._total(CPU) and not self._class.minimum:
                self._editor.assumptions.append(f"Autopilot was taken to round the CPU of {self._name} pods too")
            self._raise(CPU, rounded, f"without bursting, a multiple of {_CPU_STEP}m")

    def _keep_ratio(self) -> None:
        if self._class.gib_per_cpu:
            least, most = self._class.gib_per_cpu
            rule = f"{self._name} ratio of {f'{least:g} to ' * (least != most)}{most:g} GiB a CPU"
            self._raise(CPU, self._least_cpu(self._total(MEMORY)), rule)
            self._round_cpu()
            if self._total(MEMORY).milli < self._total(CPU).milli * Fraction(least) * _GIB:
                self._raise(MEMORY, self._least_memory(self._total(CPU)), rule)

    def _check_maximum(self) -> None:
        if self._name == "DaemonSet":
            if self._total(CPU) > _DAEMONS_ON_GPU_NODES[CPU] or self._total(MEMORY) > _DAEMONS_ON_GPU_NODES[MEMORY]:
                most_of = " CPUs and ".join(map(str, _DAEMONS_ON_GPU_NODES.values()))
                self._editor.assumptions.append(f"on A100 and L4 nodes all DaemonSets get {most_of}; not checked")
            return
        hardware, most = self._maximum()
        if not most:
            self._editor.assumptions.append(f"Autopilot's maximum for {hardware} is unknown, and was not checked")
        if self._name == "Scale-Out" and not self._workload.constraints.selected("kubernetes.io/arch"):
            on_arm = self._autopilot.figures.maximums["Scale-Out/arm64"]
            if any(self._total(resource) > size for resource, size in on_arm.items()):
                self._editor.assumptions.append("Scale-Out without an architecture was taken as amd64")
        for resource, size in {EPHEMERAL_STORAGE: self._class.storage["maximum"], **most}.items():
            if self._total(resource) > size:
                message = f"it requests {self._total(resource)} of {resource}, and {hardware} allows {size}"
                raise AdmissionDenied("above_maximum", message)

    def _maximum(self) -> tuple[str, Amounts]:
        selected: Callable[[str], str | None] = self._workload.constraints.selected
        hardware, variant = self._name, selected("kubernetes.io/arch")
        if self._name == "Balanced":
            variant = "intel" if "intel" in (selected(f"{_GKE}requested-min-cpu-platform") or "").lower() else None
        elif self._name == "Performance":
            hardware = (selected(f"{_GKE}machine-family") or "an unnamed machine series").lower()
            variant = "local-ssd" if selected(f"{_GKE}gke-ephemeral-storage-local-ssd") == "true" else None
        for label, resource in _ACCELERATORS.items() if self._name == "Accelerator" else ():
            if model := selected(label):
                hardware, variant = model.lower(), str(self._total(resource))
        maximums = self._autopilot.figures.maximums
        key = f"{hardware}/{variant}"
        return (key, maximums[key]) if key in maximums else (hardware, maximums.get(hardware, {}))

    def _fill_in_init(self, index: int) -> None:
        for resource in (CPU, MEMORY):
            if not self._editor.resources(index).requests.get(resource) and self._total(resource):
                self._editor.set(index, "requests", resource, self._total(resource), "the app containers' total")

    def _set_limits(self, index: int) -> None:
        resources = self._editor.resources(index)
        for resource in (CPU, MEMORY, EPHEMERAL_STORAGE):
            request, limit = resources.requests.get(resource), resources.limits.get(resource)
            if not request:
                continue
            if limit is not None and limit < request:
                self._editor.assumptions.append("Autopilot was taken to raise a limit that its new request passes")
            if resource == EPHEMERAL_STORAGE:
                if limit is not None and limit > request:
                    self._editor.assumptions.append("Autopilot was taken to lower a storage limit to its request")
                self._editor.set(index, "limits", resource, request, "always the request")
            elif not self._autopilot.bursting:
                self._editor.set(index, "limits", resource, request, "without bursting, the request")
            elif limit is not None and limit < request:
                self._editor.set(index, "limits", resource, request, "follows the request")

    def _total(self, resource: str) -> Quantity:
        return sum((self._editor.resources(index).requests.get(resource, ZERO) for index in self._lasting), ZERO)

    def _raise(self, resource: str, total: Quantity, rule: str) -> None:
        """Raises the pod's request to `total`, by adding to the primary container."""
        if (missing := total - self._total(resource)) > ZERO:
            held = self._editor.resources(self._primary).requests.get(resource, ZERO)
            self._editor.set(self._primary, "requests", resource, held + missing, rule)

    def _least_memory(self, cpu: Quantity) -> Quantity:
        mib = Fraction(cpu.milli, 1000) * Fraction(self._class.gib_per_cpu[0]) * 1024
        return Quantity.of(math.ceil(mib) * _MIB)

    def _least_cpu(self, memory: Quantity) -> Quantity:
        return Quantity(math.ceil(Fraction(memory.milli, _GIB) / Fraction(self._class.gib_per_cpu[1])))
