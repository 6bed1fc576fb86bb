"""Serves /metrics, /healthz and /readyz, with a cap on connections and a timeout for each."""

import contextlib
import logging
import re
import socket
import socketserver
import sys
import threading
import time
import zlib
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from prometheus_client.exposition import gzip_accepted

from numaward.daemon.metrics.exporter import Exporter
from numaward.daemon.metrics.render import CONTENT_TYPE
from numaward.model.errors import InputError

MAX_CONNECTIONS = 32
TIMEOUT_SECONDS = 10.0  # to send a whole request, and again to take the whole answer
_ROOM_SECONDS = 1.0  # for the thread of a connection that was ended to finish

_ADDRESS = re.compile(r"(?:\[([^\[\]]+)\]|([^:\[\]\s/]*)):([0-9]{1,5})")
_BUSY = b"HTTP/1.0 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n"

_log = logging.getLogger(__name__)


def parse_address(address: str, flag: str = "--metrics-address") -> tuple[str, int]:
    """The host and port in `HOST:PORT`. An empty host stands for every interface."""
    match = _ADDRESS.fullmatch(address)
    if not match or int(match[3]) > 65535:
        raise InputError(f"{flag}: {address!r} is not HOST:PORT; write 127.0.0.1:9747, [::1]:9747 or :9747")
    return match[1] or match[2], int(match[3])


class HttpServer:
    """Binds when it is made, and answers from `start` to `stop`."""

    def __init__(
        self, address: str, exporter: Exporter, healthy: Callable[[], bool], ready: Callable[[], bool]
    ) -> None:
        host, port = parse_address(address)
        try:
            listener = _listen(host, port)
        except (OSError, UnicodeError) as error:
            cause = (getattr(error, "strerror", None) or "not a host name").partition(" (while")[0]
            raise InputError(f"--metrics-address: cannot listen on {address}: {cause}; choose another") from error
        bound, self.port = listener.getsockname()[:2]
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1" if host else "127.0.0.1"}.get(bound, bound)
        self.url = f"http://[{reachable}]:{self.port}" if ":" in reachable else f"http://{reachable}:{self.port}"
        self._server = _Server(listener, exporter, {"/healthz": healthy, "/readyz": ready})
        self._thread = threading.Thread(target=self._server.serve_forever, name="http", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._server.shutdown()
        self._server.server_close()


def _listen(host: str, port: int) -> socket.socket:
    if not host and socket.has_dualstack_ipv6():
        return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    choices = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
    family, *_, place = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
    return socket.create_server(place, family=family)


def _gzip(parts: list[bytes]) -> bytes:
    """The parts as one gzip stream. Level 1 is several times as quick as the default, and little larger."""
    packer = zlib.compressobj(level=1, wbits=16 + zlib.MAX_WBITS)
    return b"".join([*map(packer.compress, parts), packer.flush()])


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, listener: socket.socket, exporter: Exporter, checks: dict[str, Callable[[], bool]]) -> None:
        socketserver.BaseServer.__init__(self, listener.getsockname(), _Handler)
        self.socket = listener
        self.exporter = exporter
        self.checks = checks
        self._slots = threading.BoundedSemaphore(MAX_CONNECTIONS)
        self._admitted: set[socket.socket] = set()  # those that hold a slot
        self.deadlines: dict[socket.socket, float] = {}  # of the clients that we wait for, oldest first

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Whether there is room. At the cap the slowest client is dropped, so that a health check gets through."""
        if not (room := self._slots.acquire(blocking=False)) and (slow := list(self.deadlines)):
            _hang_up(slow[0])
            room = self._slots.acquire(timeout=_ROOM_SECONDS)
        if room:
            self._admitted.add(request)
            self.deadlines[request] = time.monotonic() + TIMEOUT_SECONDS
            return True
        with contextlib.suppress(OSError):
            request.send(_BUSY, socket.MSG_DONTWAIT)
        return False

    def service_actions(self) -> None:
        # A socket's own timeout starts again with every byte, so it never ends a request that trickles in.
        for request, deadline in list(self.deadlines.items()):
            if deadline < time.monotonic():
                _hang_up(request)

    def shutdown_request(self, request: Any) -> None:
        """Closes any connection: one that was answered, one that was refused, or one that got no thread."""
        self.deadlines.pop(request, None)
        if request in self._admitted:
            self._admitted.remove(request)
            self._slots.release()
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(error := sys.exception(), OSError):  # clients may hang up
            _log.error("an HTTP request failed: %r", error)


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        del self.server.deadlines[self.connection]
        path = self.path.partition("?")[0]
        if path == "/metrics":
            if gzip_accepted(self.headers.get("Accept-Encoding", "")):
                self._answer(HTTPStatus.OK, _gzip(self.server.exporter.scrape_in_parts()), CONTENT_TYPE, "gzip")
            else:
                self._answer(HTTPStatus.OK, self.server.exporter.scrape(), CONTENT_TYPE)
        elif path not in self.server.checks:
            self._answer(HTTPStatus.NOT_FOUND, b"numaward serves /metrics, /healthz and /readyz\n")
        elif self.server.checks[path]():
            self._answer(HTTPStatus.OK, b"ok\n")
        else:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, b"not ok\n")

    do_HEAD = do_GET

    def _answer(self, status: HTTPStatus, body: bytes, content_type: str = "text/plain", encoding: str = "") -> None:
        self.server.deadlines[self.connection] = time.monotonic() + TIMEOUT_SECONDS
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        if encoding:
            self.send_header("Content-Encoding", encoding)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def version_string(self) -> str:
        return "numaward"

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since a line for every scrape would drown the agent's log."""
