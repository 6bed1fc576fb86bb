"""The least that Allocate could take: a gRPC server whose one call appends its request to a database, durably."""

from __future__ import annotations

import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

SERVICE, METHOD = "Bare", "Commit"


def main(socket: str, file: str) -> None:
    database = sqlite3.connect(file, check_same_thread=False)
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE calls (request BLOB)")

    def commit(request: bytes, context: grpc.ServicerContext) -> bytes:
        with database:
            database.execute("INSERT INTO calls VALUES (?)", (request,))
        return b""

    calls = grpc.method_handlers_generic_handler(SERVICE, {METHOD: grpc.unary_unary_rpc_method_handler(commit)})
    server = grpc.server(ThreadPoolExecutor(1), [calls])
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
