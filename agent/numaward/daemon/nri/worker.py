"""The thread that a handler runs on, so that the session can stop waiting for it."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait


class Late(Exception):
    """The work did not finish in time. It goes on, and its result is dropped."""


class Worker:
    """Unlike an executor's, its thread does not hold up the process's exit when it hangs."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[tuple[Callable[[], bytes | None], Future[bytes]] | None] = queue.SimpleQueue()
        self._last: Future[bytes] | None = None
        self._busy_since = 0.0
        self._thread = threading.Thread(target=self._run, name="nri-handler", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._queue.put(None)

    @property
    def busy(self) -> bool:
        return self._last is not None and not self._last.done()

    @property
    def busy_seconds(self) -> float:
        return time.monotonic() - self._busy_since if self.busy else 0.0

    def call(self, work: Callable[[], bytes | None], until: float) -> bytes:
        """Run `work` after any that is late, and wait for it until that monotonic time. Raises Late, or as it does."""
        if not self.busy:
            self._busy_since = time.monotonic()
        result: Future[bytes] = Future()
        self._last = result
        self._queue.put((work, result))
        if not wait([result], until - time.monotonic()).done:
            raise Late
        return result.result()

    def _run(self) -> None:
        while task := self._queue.get():
            work, result = task
            try:
                result.set_result(work() or b"")
            except Exception as error:
                result.set_exception(error)
            del task, work, result  # a request holds secrets, which need not wait here for the next
