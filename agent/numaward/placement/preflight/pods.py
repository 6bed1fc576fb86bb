"""What becomes of each pod on the restarted node, and what they leave of the shared pool."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from numaward.model.decision import PlacedPod, invalid_pod
from numaward.model.gaps import Gap
from numaward.model.idset import IdSet
from numaward.model.pod import CPU, PODS, Container, ContainerKind, Pod, is_extended
from numaward.model.preflight import Concern, NodePods, OrderSearch, PodForecast, PodOutcome, SharedPool
from numaward.model.quantity import ZERO, Quantity
from numaward.placement import capacity
from numaward.placement.admission import Admitted, admit
from numaward.placement.explain.pinning import pin_faults
from numaward.placement.preflight.orders import Orders, search_orders, shape_key
from numaward.placement.refusal import spelled
from numaward.placement.state import NodeState

_ONE_CPU = Quantity.of(1)


@dataclass(frozen=True)
class PodsVerdict:
    forecasts: tuple[PodForecast, ...]
    search: OrderSearch
    shared_pool: SharedPool | None
    blockers: tuple[Concern, ...]
    unchecked: tuple[Gap, ...]


def judge_pods(node: NodeState, given: NodePods, pinning_expected: bool) -> PodsVerdict:
    """The forecast for each pod on the empty `node`, and the blockers. Raises `BudgetExceeded`."""
    alone = [(pod, admit(node, pod)) for pod in given.pods]
    viable = {pod.ref: outcome.pod for pod, outcome in alone if isinstance(outcome, Admitted)}
    excess = _excess(node, list(viable.values()))
    # While the totals fit, a pod that holds nothing to itself can neither fail nor make another fail.
    rivals = [pod for pod in given.pods if pod.ref in viable and (excess or _holds_anything(viable[pod.ref]))]
    orders = search_orders(node, rivals)

    forecasts = [
        _forecast(node, pod, outcome.pod, orders, pinning_expected)
        if isinstance(outcome, Admitted)
        else PodForecast(pod.ref, PodOutcome.NEVER_ADMITTED, refusal=outcome.decision)
        for pod, outcome in alone
    ]
    for pod in given.visitors:
        # The scheduler sends no pod to a node that is too small for it, or that lacks its devices.
        decision = admit(node, pod).decision
        if not decision.admitted and _would_be_sent(node, pod):
            forecasts.append(PodForecast(pod.ref, PodOutcome.NEVER_ADMITTED, refusal=decision))
    for ref, message in given.invalid:
        refusal = invalid_pod(message, node.shared_cpus)
        forecasts.append(PodForecast(ref, PodOutcome.NEVER_ADMITTED, refusal=refusal))
    left_out = {pod.ref for pod in rivals} - set(orders.fullest.pods)
    running = [placed for ref, placed in viable.items() if ref not in left_out]
    gaps = [gap for _, outcome in alone for gap in outcome.decision.unchecked]
    return PodsVerdict(
        forecasts=tuple(forecasts),
        search=orders.search,
        shared_pool=shared_pool(orders.fullest, running),
        blockers=tuple(_blockers(forecasts, len(left_out), orders.search, excess)),
        unchecked=tuple(dict.fromkeys((*gaps, *_unknown_devices(node, given.pods)))),
    )


def shared_pool(node: NodeState, running: Sequence[PlacedPod] = ()) -> SharedPool | None:
    if not node.setup.policy.static_cpus:
        return None
    # A pod whose init container is its largest is charged for that, but has pinned no less.
    charges = (capacity.requested([placed], CPU) - Quantity.of(_exclusive_cpus(placed)) for placed in running)
    requested = sum((max(ZERO, charge) for charge in charges), ZERO)
    return SharedPool(node.shared_cpus, node.shared_cpus & node.setup.reserved_cpus, requested)


def _would_be_sent(node: NodeState, pod: Pod) -> bool:
    offered = node.setup.allocatable
    requests = ((name, size) for name, size in pod.effective_request.items() if name in offered or is_extended(name))
    return all(size <= offered.get(name, ZERO) for name, size in requests)


def _forecast(node: NodeState, pod: Pod, placed: PlacedPod, orders: Orders, pinning_expected: bool) -> PodForecast:
    cpus = _exclusive_cpus(placed)
    unpinned = [each for each, got in zip(pod.containers, placed.containers, strict=True) if not got.cpus]
    surprise = pinning_expected and _looks_meant_for_pinning(pod, unpinned, partly_pinned=bool(cpus))
    outcome = PodOutcome.UNPINNED_BY_SURPRISE if surprise else PodOutcome.PINNED if cpus else PodOutcome.SHARED
    forecast = PodForecast(pod.ref, outcome, cpus, pin_faults(pod, node.setup.policy) if surprise else ())
    failure = orders.failures.get(shape_key(pod))
    if failure is None:
        return forecast
    # The search refused a pod of this shape, which may have been another. If so, the two change places.
    before = [failure.refused if each is pod else each for each in failure.before]
    others = failure.node.pods.items()
    state = replace(failure.node, pods={failure.refused.ref if ref == pod.ref else ref: each for ref, each in others})
    order = tuple(each.ref for each in (*before, pod))
    return replace(
        forecast, outcome=PodOutcome.ORDER_DEPENDENT, refusal=admit(state, pod).decision, failing_order=order
    )


def _looks_meant_for_pinning(pod: Pod, unpinned: Sequence[Container], partly_pinned: bool) -> bool:
    """Whether an unpinned part has a CPU request of 1 or more and an equal limit, which users expect to pin it."""
    parts = [each.resources for each in unpinned if each.kind is not ContainerKind.INIT]
    parts += [pod.resources] if pod.resources and not partly_pinned else []
    return any(_ONE_CPU <= part.requests.get(CPU, ZERO) == part.limits.get(CPU) for part in parts)


def _exclusive_cpus(placed: PlacedPod) -> int:
    lasting = (each for each in placed.containers if each.kind is not ContainerKind.INIT)
    return len(IdSet.union(each.cpus for each in lasting if each.cpus))


def _holds_anything(placed: PlacedPod) -> bool:
    return any(each.cpus or each.memory or each.devices for each in placed.containers)


def _excess(node: NodeState, pods: Sequence[PlacedPod]) -> list[str]:
    """A sentence for each resource of which the pods together request more than the node allows."""
    found = []
    for resource, limit in node.setup.allocatable.items():
        if (total := capacity.requested(pods, resource)) > limit:
            asked = f"are {total}" if resource == PODS else f"request {spelled(resource, total)} of {resource}"
            found.append(f"they {asked}, and the node allows {spelled(resource, limit)}")
    return found


def _blockers(
    forecasts: Sequence[PodForecast], left_out: int, search: OrderSearch, excess: Sequence[str]
) -> Iterator[Concern]:
    for each in forecasts:
        if each.outcome is PodOutcome.NEVER_ADMITTED and each.refusal:
            problem = f"{each.ref} can never be admitted ({each.refusal.reason}): {each.refusal.message}"
            yield Concern("pod_never_admitted", problem, "change the pod or the settings, or keep it off this node")
    if left_out:
        orders = "every arrival order" if search.exhaustive or excess else f"all {search.orders_tried} orders tried"
        problem = (
            f"the pods do not all fit: {'; '.join(excess) or f'in {orders}, at least {left_out} would be refused'}"
        )
        yield Concern("pods_do_not_fit", problem, "move some to another node, shrink them, or loosen the settings")


def _unknown_devices(node: NodeState, pods: Sequence[Pod]) -> Iterator[Gap]:
    asked = {resource for pod in pods for resource, size in pod.effective_request.items() if size}
    for resource in sorted(filter(is_extended, asked - set(node.setup.devices))):
        yield Gap("devices_not_found", resource)
