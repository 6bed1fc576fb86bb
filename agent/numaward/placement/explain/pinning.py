"""What keeps a pod from getting exclusive CPUs, and the least change that would give it some."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from numaward.model.allocation import Owner
from numaward.model.explanation import Change, Fix, FixKind, PinFault, PinFaultCode
from numaward.model.idset import IdSet
from numaward.model.pod import CPU, MEMORY, Amounts, Container, ContainerKind, Pod, Qos
from numaward.model.quantity import ZERO, Quantity
from numaward.model.wording import some
from numaward.placement.admission import as_seen, has_pod_level_resources
from numaward.placement.explain.node_fixes import restart_price
from numaward.placement.explain.trials import Trials, changes_between, resources_field, under_settings, with_amount
from numaward.placement.policy import PodLevel, Policy
from numaward.placement.state import NodeState

_PLACEHOLDERS = {CPU: Quantity(500), MEMORY: Quantity.of(256 << 20)}  # also the least that a new limit gets
_NOUNS = {CPU: "CPU", MEMORY: "memory"}


def pin_faults(pod: Pod, policy: Policy) -> tuple[PinFault, ...]:
    """The reasons why lasting containers are not pinned, the most fundamental first."""
    faults, pod = [], as_seen(pod, policy)
    if not policy.static_cpus:
        message = "the CPU manager's policy is none, so nothing is pinned on this node"
        faults.append(PinFault(PinFaultCode.POLICY_NONE, None, "cpuManagerPolicy", message))
    by_pod = policy.pod_level is PodLevel.SETS_QOS and pod.resources is not None and pod.qos is Qos.GUARANTEED
    if pod.resources is not None and not by_pod:
        passed_over = policy.pod_level is PodLevel.UNPINS and has_pod_level_resources(pod)
        effect = "the CPU manager passes over it" if passed_over else f"it counts as {pod.qos}"
        message = f"the pod has pod-level resources, so {effect}"
        faults.append(PinFault(PinFaultCode.POD_LEVEL_RESOURCES, None, "spec.resources", message))
    if by_pod:  # only the containers' CPU requests are left to matter
        unpinned = (each for each in _lasting(pod) if not (_cpu(each) and _cpu(each).is_whole))
        return (*faults, *(_fraction_fault(pod, each) for each in unpinned))
    spoilers = [fault for container in pod.containers for fault in _qos_faults(pod, container)]
    # A fractional helper beside a whole app is meant to share, and is no reason why the app is not pinned.
    fractional = _lasting(pod) if not (faults or spoilers) else _meant_for_pinning(pod)
    return (*faults, *spoilers, *(_fraction_fault(pod, each) for each in fractional if not _cpu(each).is_whole))


def pinning_fixes(node: NodeState, pod: Pod, trials: Trials) -> Iterator[Fix]:
    """The fixes that give exclusive CPUs to a pod of which nothing is pinned."""
    settings, target = node.setup.settings, node
    setting_changes: list[Change] = []
    if not node.setup.policy.static_cpus:
        settings = replace(settings, cpu_policy="static")
        setting_changes.append(Change("cpuManagerPolicy", "static"))
        if not (settings.reserved_cpus or settings.kube_reserved.get(CPU) or settings.system_reserved.get(CPU)):
            settings = replace(settings, reserved_cpus=IdSet([min(node.setup.view.cores)]))
            setting_changes.append(Change("reservedSystemCPUs", str(settings.reserved_cpus)))
        if not (restarted := under_settings(node, settings)):
            return
        target = restarted
    step = target.setup.packer.step
    raised, lowered = _guaranteed(pod, max, step), _guaranteed(pod, min, step)
    for edited in (raised,) if raised == lowered else (raised, lowered):
        placed = trials.placed(target, edited)
        if not (placed and placed.cpus):
            continue
        steps, prices = _steps(pod, edited, lowering=edited is not raised), _prices(pod, edited)
        if setting_changes:
            # Unquoted, a single CPU is a number, and the kubelet does not load the file.
            reserving = "".join(f' with {each.field}: "{each.value}"' for each in setting_changes[1:])
            steps.insert(0, f"turn on the static CPU manager{reserving}")
            drain = "the node must be drained and its CPU checkpoint removed (check with `numaward preflight`)"
            prices.insert(0, drain if node.setup.owner is Owner.KUBELET else restart_price(node.setup))
        summary = ", and ".join(steps) + _placeholders(pod, edited)
        kind = FixKind.SETTINGS if setting_changes else FixKind.MANIFEST
        changes = (*setting_changes, *changes_between(pod, edited))
        yield Fix(kind, summary[:1].upper() + summary[1:], "; ".join(prices), placed.containers, changes)


def _qos_faults(pod: Pod, container: Container) -> Iterator[PinFault]:
    field = resources_field(pod, container)
    for resource, noun in _NOUNS.items():
        request, limit = container.resources.requests.get(resource), container.resources.limits.get(resource)
        if limit and request == limit:
            continue
        side, problem = "limits", f"has no {noun} limit"
        if limit:
            side, problem = "requests", f"requests {request or 0} of {noun} with a limit of {limit}"
        makes = "makes" if pod.resources is None else "without the pod-level resources would make"
        message = f"container {container.name} {problem}, which {makes} the pod {replace(pod, resources=None).qos}"
        yield PinFault(PinFaultCode.NOT_GUARANTEED, container.name, f"{field}.{side}.{resource}", message)


def _fraction_fault(pod: Pod, container: Container) -> PinFault:
    message = f"container {container.name} requests {_cpu(container)} of CPU, which is not a whole number"
    if not _cpu(container):
        message = f"container {container.name} requests no CPU of its own"
    field = f"{resources_field(pod, container)}.requests.cpu"
    return PinFault(PinFaultCode.FRACTIONAL_CPU, container.name, field, message)


def _guaranteed(pod: Pod, pick: Callable[[list[Quantity]], Quantity], step: int) -> Pod:
    """The pod with requests equal to limits everywhere, and with whole CPUs where pinning is the aim."""
    edited, aims = replace(pod, resources=None), _meant_for_pinning(pod)
    for container in pod.containers:
        for resource, start in _PLACEHOLDERS.items():
            sides = container.resources.requests, container.resources.limits
            if pod.resources and container in aims[:1] and not any(side.get(resource) for side in sides):
                sides = _left_over(pod, pod.resources.requests), _left_over(pod, pod.resources.limits)
            size = pick([side[resource] for side in sides if side.get(resource)] or [start])
            if container not in aims and size != (limit := container.resources.limits.get(resource)):
                # A request says what it usually needs. As a limit, a small one would throttle or kill it.
                size = max(size, min(limit or start, start))
            if resource == CPU and (container in aims or size.is_whole):
                size = Quantity.of(-(-size.units // step) * step)
            edited = with_amount(edited, container.name, resource, size, limit_too=True)
    return edited


def _left_over(pod: Pod, pod_level: Amounts) -> Amounts:
    """The pod-level amounts that no container claims, which a container without requests has been using."""
    claimed = replace(pod, resources=None, overhead={}).effective_request
    return {name: max(ZERO, size - claimed.get(name, ZERO)) for name, size in pod_level.items()}


def _steps(pod: Pod, edited: Pod, lowering: bool) -> list[str]:
    steps = ["remove the pod-level resources"] if pod.resources is not None else []
    if names := [each.name for each in pod.containers if any(_qos_faults(pod, each))]:
        steps.append(f"{'lower limits to requests' if lowering else 'set equal requests and limits'} in {some(names)}")
    for old, new in zip(pod.containers, edited.containers, strict=True):
        if _cpu(old) and _cpu(new).is_whole and _cpu(new) not in (_cpu(old), old.resources.limits.get(CPU)):
            steps.append(f"round the CPUs of {new.name} up to {_cpu(new)}")
    return steps


def _placeholders(pod: Pod, edited: Pod) -> str:
    """A remark on the amounts that the fix had to invent, if there are any."""
    invented = [
        f"{size} of {noun} for {new.name}"
        for old, new in zip(pod.containers, edited.containers, strict=True)
        for resource, noun in _NOUNS.items()
        if (size := new.resources.limits[resource])
        not in (old.resources.requests.get(resource), old.resources.limits.get(resource))
        if not (resource == CPU and _cpu(old) and size.is_whole)
        if not (pod.resources and size > _PLACEHOLDERS[resource])
    ]
    return f". Put real needs in place of these placeholders: {some(invented)}" if invented else ""


def _prices(pod: Pod, edited: Pod) -> list[str]:
    """The costs of this edit, in words."""
    reserves = any(edited.effective_request[name] > pod.effective_request.get(name, ZERO) for name in _NOUNS)
    capped = any(
        not (limit := old.resources.limits.get(name)) or new.resources.limits[name] < limit
        for old, new in zip(pod.containers, edited.containers, strict=True)
        for name in _NOUNS
    )
    return [
        *["it reserves more of the node"] * reserves,
        *["it can burst less, and may be throttled or killed sooner"] * capped,
        "a pinned container cannot use more CPUs than its own",
    ]


def _meant_for_pinning(pod: Pod) -> list[Container]:
    """The containers that already ask for whole CPUs, or else the largest."""
    whole = [each for each in _lasting(pod) if _cpu(each) and _cpu(each).is_whole]
    return whole or sorted(_lasting(pod), key=lambda each: (each.kind is not ContainerKind.APP, -_cpu(each).milli))[:1]


def _lasting(pod: Pod) -> list[Container]:
    return [each for each in pod.containers if each.kind is not ContainerKind.INIT]


def _cpu(container: Container) -> Quantity:
    return container.resources.requests.get(CPU, ZERO)
