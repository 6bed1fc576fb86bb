"""The calls, made on a real agent through the public client, raw stubs and grpcurl."""

import json
import subprocess

import grpc
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc

from numaward import __version__
from numaward.client import AgentError
from numaward.v1 import agent_pb2 as pb
from numaward.v1.agent_pb2_grpc import AgentServiceStub
from tests.support import needs
from tests.support.agent import emptied_afterwards, pod_manifest, running_agent


@pytest.fixture(scope="module")
def shared_agent():
    with running_agent() as agent:
        yield agent


@pytest.fixture
def agent(shared_agent):
    with emptied_afterwards(shared_agent):
        yield shared_agent


@pytest.fixture
def client(agent):
    return agent.client()


def failure(call, *arguments, **options):
    with pytest.raises(AgentError) as raised:
        call(*arguments, **options)
    return raised.value.code, str(raised.value)


def test_status_and_topology(agent, client):
    status = client.status()
    assert (status.version, status.root, status.live) == (__version__, str(agent.root), False)
    assert (status.owner, status.shared_cpus) == (pb.OWNER_AGENT, "0-15")
    assert status.policy.topology_manager_policy == "single-numa-node"
    assert not status.HasField("ledger_problem")
    assert [node.cpus for node in client.topology().numa_nodes] == ["0-3,8-11", "4-7,12-15"]


def test_hints_are_bounded_and_say_so(client):
    (every,) = client.hints(cpus=2)
    assert [(hint.numa_nodes, hint.preferred) for hint in every.hints] == [("0", True), ("1", True), ("0-1", False)]
    (cut,) = client.hints(pod_manifest(), limit=1)
    assert (len(cut.hints), cut.truncated, every.truncated) == (1, True, False)


def test_a_retry_gets_the_same_answer_and_other_resources_do_not(client):
    first = client.allocate(pod_manifest())
    assert (first.admitted, first.enforced, first.containers[0].cpus) == (True, False, "1,9")
    assert client.allocate(pod_manifest(cpu="2000m", memory=1073741824)) == first
    assert failure(client.allocate, pod_manifest(cpu=4))[0] is StatusCode.ALREADY_EXISTS
    (released,) = client.release(pod="shop/api")
    assert released.id == first.allocation_id
    assert client.release(pod="shop/api") == client.release(first.allocation_id) == []


def test_unnamed_requests_are_each_new(client):
    assert [client.allocate(cpus=2).containers[0].cpus for _ in range(2)] == ["1,9", "2,10"]
    assert [each.HasField("pod") for each in client.allocations().allocations] == [False, False]


def test_a_refusal_is_an_answer(client):
    refused = client.allocate(cpus=9)
    assert (refused.admitted, refused.reason, refused.cause.resource) == (False, "TopologyAffinityError", "cpu")
    assert not refused.HasField("allocation_id")
    invalid = client.allocate(pod_manifest(cpu=-1))
    assert (invalid.admitted, invalid.reason, invalid.shared_cpus) == (False, "invalid", "0-15")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"manifest": pod_manifest(memory="4GB")}, 'spec.containers[0].resources.limits.memory: "4GB" is not'),
        ({"manifest": {"spec": {"containers": "app"}}}, "spec.containers"),
        ({}, "asks for nothing"),
        ({"memory": "lots"}, "not a quantity"),
        ({"cpus": 1, "ttl": 0}, "ttl"),
        ({"cpus": 1, "ttl": -5}, "ttl"),
        ({"cpus": 1, "pod": "shop/"}, "pod.name"),
        ({"cpus": 1, "pod": "a/b/c"}, "pod.namespace"),
        ({"cpus": 1, "pod": "shop/\x1b[2J"}, "pod.name"),
        ({"cpus": 1, "pod": "shop/" + "€" * 100_000}, "pod.name"),
    ],
)
def test_a_malformed_request_is_an_invalid_argument(client, options, words):
    code, message = failure(client.allocate, **options)
    assert code is StatusCode.INVALID_ARGUMENT
    assert words in message


@pytest.mark.parametrize("number", [float("nan"), float("inf"), 1e300])
def test_a_double_that_is_no_quantity_is_named(agent, number):
    request = pb.AllocateRequest(spec=pod_manifest(cpu=number)["spec"])
    with grpc.insecure_channel(f"unix:{agent.socket}") as channel, pytest.raises(grpc.RpcError) as raised:
        AgentServiceStub(channel).Allocate(request, timeout=30)
    assert raised.value.code() is StatusCode.INVALID_ARGUMENT
    assert "limits.cpu" in raised.value.details()


def test_garbled_and_huge_requests_are_refused_quietly(agent, client):
    huge = pod_manifest()
    huge["spec"]["hostname"] = "x" * (1 << 20)
    assert failure(client.allocate, huge)[0] is StatusCode.RESOURCE_EXHAUSTED
    with grpc.insecure_channel(f"unix:{agent.socket}") as channel, pytest.raises(grpc.RpcError):
        channel.unary_unary("/numaward.v1.AgentService/Allocate")(b"\xff\xff\xff", timeout=30)
    assert client.allocate(cpus=1).admitted
    assert "Traceback" not in agent.log


def test_the_query_socket_reads_and_tries_but_never_changes(agent, client):
    held = client.allocate(cpus=2, pod="shop/api")
    query = agent.client(query=True)
    tried = query.allocate(cpus=2, dry_run=True)
    assert (tried.containers[0].cpus, tried.HasField("allocation_id")) == ("2,10", False)
    assert failure(query.allocate, cpus=2)[0] is StatusCode.PERMISSION_DENIED
    assert failure(query.release, held.allocation_id)[0] is StatusCode.PERMISSION_DENIED
    assert [each.id for each in query.allocations().allocations] == [held.allocation_id]


def test_a_watcher_gets_the_state_at_once_and_after_each_change(agent, client):
    watch = agent.client(query=True).watch()
    before = next(watch)
    client.allocate(cpus=2, pod="shop/api")
    during = next(watch)
    client.release(pod="shop/api")
    after = next(watch)
    watch.close()
    assert [state.shared_cpus for state in (before, during, after)] == ["0-15", "0,2-8,10-15", "0-15"]
    assert before.revision < during.revision < after.revision
    assert during.allocations[0].pod == pb.PodReference(namespace="shop", name="api")


def test_calls_and_pools_are_exported(agent, client):
    def scrape():
        lines = (line.rsplit(" ", 1) for line in agent.get("/metrics").splitlines() if not line.startswith("#"))
        return {series: float(value) for series, value in lines}

    before = scrape()
    client.allocate(cpus=2)
    client.allocate(cpus=9, dry_run=True)
    failure(client.allocate)
    after = scrape()
    for series in (
        'numaward_allocation_requests_total{dry_run="false",result="admitted"}',
        'numaward_allocation_requests_total{dry_run="true",result="rejected"}',
        'numaward_allocation_requests_total{dry_run="false",result="error"}',
        'numaward_grpc_calls_total{code="INVALID_ARGUMENT",method="Allocate"}',
    ):
        assert after[series] - before.get(series, 0) == 1
    assert [after[f'numaward_numa_free_exclusive_cpus{{numa_node="{node}"}}'] for node in (0, 1)] == [5, 8]


@pytest.mark.parametrize("service", ["", "numaward.v1.AgentService"])
def test_both_sockets_report_their_health(agent, service):
    for socket in (agent.socket, agent.query_socket):
        with grpc.insecure_channel(f"unix:{socket}") as channel:
            answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service), 30)
        assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_grpcurl_needs_no_proto_file(agent):
    def grpcurl(socket, word, request=None):
        data = ["-d", json.dumps(request)] if request else []
        command = [needs.program("grpcurl"), "-plaintext", *data, f"unix://{socket}", word]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout

    for socket in (agent.socket, agent.query_socket):
        assert "numaward.v1.AgentService" in grpcurl(socket, "list").split()
    pod = {"namespace": "shop", "name": "api"}
    request = {"pod": pod, "spec": pod_manifest(memory=1073741824)["spec"], "ttl": "60s"}
    decision = json.loads(grpcurl(agent.socket, "numaward.v1.AgentService/Allocate", request))["decision"]
    assert decision["containers"][0]["cpus"] == "1,9"
    (released,) = json.loads(grpcurl(agent.socket, "numaward.v1.AgentService/Release", {"pod": pod}))["released"]
    assert released["id"] == decision["allocation_id"]
