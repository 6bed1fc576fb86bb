"""Answers the runtime's calls on one connection.

An error in a reply fails a pod, and a late reply holds up every pod. So whatever goes wrong in the handler becomes an
empty success, sent in time, and `out_of_step` asks for a fresh Synchronize.
"""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from google.protobuf.message import DecodeError

from numaward.daemon.nri import messages
from numaward.daemon.nri.framing import MAX_MESSAGE_SENT, ProtocolError
from numaward.daemon.nri.proto import nri_pb2 as wire
from numaward.daemon.nri.worker import Late, Worker
from numaward.model.runtime import Call, Reply, RuntimeContainer, RuntimeEvent, RuntimePod

NAME = "numaward"
INDEX = "99"  # last, so that a cpuset from another plugin is seen and left alone; setting both would fail the container
DEFAULT_DEADLINE_SECONDS = 2.0
HANDLER_SHARE = 0.5  # of the deadline. The rest is for a busy machine to get the reply out.
MAX_SYNCHRONIZE_BYTES = 64 << 20
MAX_SYNCHRONIZE_ITEMS = 20_000

_FAILED_PRECONDITION = 9
_UNIMPLEMENTED = 12
_MAX_REFUSAL_LENGTH = 1000
_EVENTS = {event.value: event for event in Call}

log = logging.getLogger(__name__)


class Handler(Protocol):
    """The code that decides. It is called on one thread, while every container operation on the node waits.

    If a call raises or is late, the runtime gets an empty success, so what the handler meant to send is lost, and
    events that come while it is late are not delivered. `disconnected`, `connected` and `synchronize` then follow.
    No event is delivered on a connection until `synchronize` has returned in time.
    """

    def connected(self, runtime: str) -> None:
        """Takes the runtime's name and version."""

    def disconnected(self) -> None:
        """Follows each `connected`, also when the session is stopped."""

    def synchronize(self, pods: Sequence[RuntimePod], containers: Sequence[RuntimeContainer]) -> Reply:
        """Takes every container that has not exited. The pods include stopped ones, and nothing marks them."""

    def handle(self, event: RuntimeEvent) -> Reply: ...


class _Refusal(Exception):
    pass


def registration() -> bytes:
    """The RegisterPlugin request. It is our only call, since an UpdateContainers can deadlock the runtime."""
    payload = wire.Registration(name=NAME, index=INDEX).SerializeToString()
    return wire.Request(service=messages.RUNTIME_SERVICE, method="RegisterPlugin", payload=payload).SerializeToString()


def check_registration(body: bytes) -> None:
    try:
        status = wire.Response.FromString(body).status
    except DecodeError:
        raise ProtocolError("the reply to RegisterPlugin cannot be decoded") from None
    if status.code:
        raise ProtocolError(f"the runtime refused the plugin with code {status.code}; its log has the reason")


class Plugin:
    def __init__(self, handler: Handler, worker: Worker, on_fault: Callable[[], None]) -> None:
        self._handler = handler
        self._worker = worker
        self._on_fault = on_fault
        self._configured = False
        self._pods: list[RuntimePod] = []
        self._containers: list[RuntimeContainer] = []
        self._synchronize_bytes = 0
        self.synchronized = False
        self.out_of_step = False

    def answer(self, body: bytes, arrived: float) -> tuple[str | None, bytes]:
        """The name of the call, if it is one that we know, and the response. Raises ProtocolError."""
        try:
            request = wire.Request.FromString(body)
            name, response = self._respond(request, arrived)
        except (DecodeError, ValueError):
            raise ProtocolError("a request cannot be decoded") from None
        return name, response.SerializeToString()

    def close(self) -> None:
        if self._configured:
            until = time.monotonic() + (0 if self._worker.busy else DEFAULT_DEADLINE_SECONDS * HANDLER_SHARE)
            self._guarded("the end of the connection", self._handler.disconnected, until)

    def _respond(self, request: wire.Request, arrived: float) -> tuple[str | None, wire.Response]:
        deadline = request.timeout_nanoseconds / 1e9 if request.timeout_nanoseconds else DEFAULT_DEADLINE_SECONDS
        until = arrived + deadline * HANDLER_SHARE
        method = request.method if request.service == messages.PLUGIN_SERVICE else ""
        if method == "Configure":
            return method, self._configure(wire.ConfigureRequest.FromString(request.payload), until)
        if method == "Synchronize":
            return method, self._synchronize(request.payload, until)
        if method == "StateChange":
            change = wire.StateChange.FromString(request.payload)
            if event := _EVENTS.get(change.event):
                return event.name, self._event(event, wire.Event(pod=change.pod, container=change.container), until)
        elif method in Call.__members__:
            return method, self._event(Call[method], wire.Event.FromString(request.payload), until)
        elif not method:
            return None, wire.Response(status=wire.Status(code=_UNIMPLEMENTED, message="no such service"))
        return None, wire.Response()  # Shutdown, or an event that we did not ask for

    def _configure(self, request: wire.ConfigureRequest, until: float) -> wire.Response:
        if self._configured:
            raise ProtocolError("Configure came twice")
        self._configured = True
        runtime = f"{request.runtime_name} {request.runtime_version}".strip()
        self._guarded("Configure", partial(self._handler.connected, runtime), until)
        # Never empty, whatever the handler did: no mask means every event.
        return wire.Response(payload=wire.ConfigureReply(events=messages.EVENT_MASK).SerializeToString())

    def _synchronize(self, payload: bytes, until: float) -> wire.Response:
        """Collects the parts. An unreadable one ends the connection, or its containers would be taken for gone."""
        if not self._configured:
            raise ProtocolError("Synchronize came before Configure")
        self._synchronize_bytes += len(payload)
        if self._synchronize_bytes > MAX_SYNCHRONIZE_BYTES:
            raise ProtocolError(f"Synchronize is longer than {MAX_SYNCHRONIZE_BYTES} bytes")
        part = wire.SynchronizeRequest.FromString(payload)
        if len(self._pods) + len(self._containers) + len(part.pods) + len(part.containers) > MAX_SYNCHRONIZE_ITEMS:
            raise ProtocolError(f"Synchronize lists more than {MAX_SYNCHRONIZE_ITEMS} pods and containers")
        self._pods += map(messages.read_pod, part.pods)
        self._containers += map(messages.read_container, part.containers)
        if part.more:
            return wire.Response(payload=wire.SynchronizeReply(more=True).SerializeToString())
        pods, containers = self._pods, self._containers
        self._pods, self._containers, self._synchronize_bytes = [], [], 0
        response = self._unless_busy(
            "Synchronize", lambda: messages.encode_reply(self._handler.synchronize(pods, containers)), until
        )
        self.synchronized = response is not None
        return response or wire.Response()

    def _event(self, event: Call, request: wire.Event, until: float) -> wire.Response:
        if not self.synchronized:
            return wire.Response()
        return self._unless_busy(event.name, partial(self._deliver, event, request), until) or wire.Response()

    def _deliver(self, call: Call, request: wire.Event) -> bytes:
        reply = self._handler.handle(messages.read_event(call, request))
        if reply.refusal and call is Call.CreateContainer:
            raise _Refusal(reply.refusal)
        return messages.encode_reply(reply, request.container.id if call is Call.CreateContainer else None)

    def _unless_busy(self, name: str, work: Callable[[], bytes | None], until: float) -> wire.Response | None:
        """Like `_guarded`, but None at once while the handler is still late with an earlier call."""
        return None if self._worker.busy else self._guarded(name, work, until)

    def _guarded(self, name: str, work: Callable[[], bytes | None], until: float) -> wire.Response | None:
        """The response that `work` makes on the handler's thread. None if it failed or was late."""
        try:
            payload = self._worker.call(work, until)
            if len(payload) <= MAX_MESSAGE_SENT:
                return wire.Response(payload=payload)
            log.error("the reply to %s would take %d bytes, more than the runtime accepts", name, len(payload))
        except Late:
            log.warning("handling %s took too long; the runtime goes on without it", name)
        except Exception as error:
            if isinstance(error, _Refusal):
                reason = str(error)[:_MAX_REFUSAL_LENGTH]
                return wire.Response(status=wire.Status(code=_FAILED_PRECONDITION, message=reason))
            log.exception("could not handle %s; the runtime goes on without it", name)
        self.out_of_step = True
        self._on_fault()
        return None
