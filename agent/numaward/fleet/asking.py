"""Puts one question to many nodes side by side. A node that fails is named, and the others still answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from numaward.model.errors import AgentUnreachable, InputError
from numaward.nodes.node import Node

_Answer = TypeVar("_Answer")

Opener = Callable[[], AbstractContextManager[Node]]
Progress = Callable[[int, int], None]  # nodes done, of how many


class LeftOut(NamedTuple):
    """A pod that was asked about, and of which the answer says nothing."""

    namespace: str
    pod: str
    node: str | None
    reason: str
    running: bool  # so it could have been measured, and the answer is partial


@dataclass(frozen=True)
class Answers(Generic[_Answer]):
    by_node: Mapping[str, _Answer]  # in the order of their names
    unanswered: Mapping[str, str] = field(default_factory=dict)  # the cause, by node
    left_out: tuple[LeftOut, ...] = ()

    @property
    def partial(self) -> bool:
        return bool(self.unanswered) or any(each.running for each in self.left_out)


@dataclass(frozen=True)
class Fleet:
    openers: Mapping[str, Opener]  # by the node's name
    parallel: int = 1
    progress: Progress = lambda done, total: None

    def ask(self, question: Callable[[str, Node], _Answer]) -> Answers[_Answer]:
        """Each node's answer. An opener sets its own deadline."""

        def ask_one(name: str) -> _Answer:
            with self.openers[name]() as node:
                return question(name, node)

        answers: dict[str, _Answer] = {}
        unanswered: dict[str, str] = {}
        pool = ThreadPoolExecutor(self.parallel)
        try:
            asked = {pool.submit(ask_one, name): name for name in self.openers}
            self.progress(0, len(asked))
            for done, future in enumerate(as_completed(asked), 1):
                try:
                    answers[asked[future]] = future.result()
                except (InputError, AgentUnreachable) as error:
                    unanswered[asked[future]] = str(error)
                self.progress(done, len(asked))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for the rest
        return Answers(dict(sorted(answers.items())), dict(sorted(unanswered.items())))
