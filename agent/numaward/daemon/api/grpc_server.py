"""One gRPC server on one socket. Each has its own threads and limits, so that a flood on one spares the other."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from numaward.daemon.api import sockets
from numaward.daemon.api.interceptor import CallGuard
from numaward.daemon.metrics.own import AgentMetrics
from numaward.v1 import agent_pb2
from numaward.v1.agent_pb2_grpc import AgentServiceServicer, add_AgentServiceServicer_to_server

MAX_REQUEST_BYTES = 1 << 20
MAX_CONNECTIONS = 256  # both sockets together stay within the usual 1024 descriptors
MAX_CALLS = 512  # running or waiting
WORKERS = 4  # they share one interpreter, so more would only slow the other socket down

_GRACE_SECONDS = 0.5  # for calls in progress; watchers are cut off after it
_SERVICE_NAME = agent_pb2.DESCRIPTOR.services_by_name["AgentService"].full_name


class GrpcServer:
    """A gRPC server that binds when it is made, to a path that `sockets.claim` holds."""

    def __init__(self, path: Path, mode: int, flag: str, metrics: AgentMetrics) -> None:
        self._server = grpc.server(
            ThreadPoolExecutor(WORKERS, thread_name_prefix="grpc"),
            interceptors=[CallGuard(metrics)],
            maximum_concurrent_rpcs=MAX_CALLS,
            options=[
                ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
                ("grpc.max_allowed_incoming_connections", MAX_CONNECTIONS),
            ],
        )
        sockets.bind(self._server, path, mode, flag)

    def start(self, service: AgentServiceServicer) -> None:
        add_AgentServiceServicer_to_server(service, self._server)
        checks = health.HealthServicer()
        checks.set(_SERVICE_NAME, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(checks, self._server)
        reflection.enable_server_reflection((_SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME), self._server)
        self._server.start()

    def stop(self) -> threading.Event:
        """Take no more calls. The event is set once the last has ended."""
        return self._server.stop(_GRACE_SECONDS)
