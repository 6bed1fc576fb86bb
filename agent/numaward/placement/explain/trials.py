"""Tries out changes, within a limit on the work for one explanation."""

from __future__ import annotations

from numaward.model.decision import PlacedPod
from numaward.model.pod import Pod
from numaward.placement.admission import Admitted, admit
from numaward.placement.search import Budget, BudgetExceeded
from numaward.placement.state import NodeState

MAX_STEPS = 400_000

_STEPS_A_CONTAINER = 40  # what placing one costs besides searching


class Trials:
    """Once the work is spent every trial fails, which can lose a fix but never offers a wrong one."""

    def __init__(self) -> None:
        self._budget = Budget(MAX_STEPS)
        self.exhausted = False

    def placed(self, node: NodeState, pod: Pod) -> PlacedPod | None:
        try:
            self._budget.spend(_STEPS_A_CONTAINER * len(pod.containers) + len(node.pods) // 4)
            outcome = admit(node, pod, self._budget)
        except BudgetExceeded:
            self.exhausted = True
            return None
        return outcome.pod if isinstance(outcome, Admitted) else None
