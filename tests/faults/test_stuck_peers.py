"""A real agent beside a kubelet that never answers, and clients that never read."""

import contextlib
import socket
from pathlib import Path

import grpc
import pytest

from numaward.model.kubelet import SOCKET
from numaward.v1 import agent_pb2 as pb
from numaward.v1.agent_pb2_grpc import AgentServiceStub
from tests.support.agent import prepared_agent, running_agent, wait_until
from tests.support.machines import write_tree
from tests.support.nodes import Node, Scrape

pytestmark = pytest.mark.slow


def unsent_bytes(agent):
    """For each connection to its HTTP port, what the kernel still holds for the client."""
    port = f":{int(agent.address.rpartition(':')[2]):04X}"
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    return [int(row[4].partition(":")[0], 16) for row in rows if row[1].endswith(port) and row[3] == "01"]


def test_a_kubelet_socket_that_accepts_and_never_answers(still_serving):
    with prepared_agent() as agent, socket.socket(socket.AF_UNIX) as kubelet:
        root = agent.folder / "live"
        write_tree(root, {"var/lib/kubelet/config.yaml": "cpuManagerPolicy: none\n"}, {"sys/devices": "/sys/devices"})
        (root / SOCKET).parent.mkdir()
        kubelet.bind(str(root / SOCKET))
        kubelet.listen()
        agent.arguments += ["--root", root]
        agent.start()
        wait_until(lambda: Scrape(agent.get("/metrics")).value("collection_errors_total", source="podresources"))
        wait_until(lambda: "by its configuration" in agent.client().status().owner_reason)
        still_serving(agent)
        assert agent.client().allocate(cpus=1).allocation_id
        assert agent.stop() == 0


def test_clients_that_never_read_hold_up_neither_others_nor_the_stop(tmp_path, still_serving):
    node = Node()
    for number in range(200):  # long names make a scrape that no socket's buffer holds
        node.cgroup("/" + "/".join([*["long" * 60] * 12, str(number)]), quota=1000, throttled=1)
    node.root(tmp_path)
    with running_agent(root=tmp_path) as agent, contextlib.ExitStack() as stuck:
        host, _, port = agent.address.rpartition(":")
        for _ in range(3):
            scraper = stuck.enter_context(socket.socket())
            scraper.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            scraper.connect((host, int(port)))
            scraper.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        channel = stuck.enter_context(grpc.insecure_channel(f"unix:{agent.socket}"))
        watch = AgentServiceStub(channel).WatchAllocations(pb.WatchAllocationsRequest())
        wait_until(lambda: any(unsent_bytes(agent)))

        still_serving(agent)
        assert agent.client().allocate(cpus=1).allocation_id
        assert watch.is_active()
        assert agent.stop() == 0
