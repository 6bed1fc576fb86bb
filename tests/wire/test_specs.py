import datetime

import pytest
from google.protobuf.struct_pb2 import Struct

from numaward.kubernetes.manifests.objects import parse_pod_spec
from numaward.model.pod import PodRef
from numaward.wire.specs import MAX_DEPTH, decode_spec, encode_spec


def travelled(spec):
    return decode_spec(Struct.FromString(encode_spec(spec).SerializeToString()))


@pytest.mark.parametrize(
    ("written", "milli"),
    [
        (2, 2000),
        (0.1, 100),
        (0.07, 70),
        (1.001, 1001),
        (1073741824, 1073741824_000),
        (2**53 + 1, (2**53 + 1) * 1000),
        (1e17, 10**20),
        ("500m", 500),
    ],
)
def test_quantities_arrive_exactly(written, milli):
    spec = travelled({"containers": [{"name": "app", "resources": {"limits": {"cpu": written}}}]})
    assert parse_pod_spec(spec, PodRef("a", "b")).containers[0].resources.limits["cpu"].milli == milli


def test_what_may_hold_secrets_stays_behind():
    container = {
        "name": "app",
        "env": [{"name": "TOKEN", "value": "hunter2"}],
        "command": ["hunter2"],
        "args": ["hunter2"],
        "livenessProbe": {"exec": {"command": ["hunter2"]}},
        "readinessProbe": {"httpGet": {"httpHeaders": [{"value": "hunter2"}]}},
    }
    spec = {key: [container] for key in ("containers", "initContainers", "ephemeralContainers")}
    assert b"hunter2" not in encode_spec(spec).SerializeToString()
    assert container["args"] == ["hunter2"]


def test_the_rest_arrives_as_it_was():
    spec = {"nodeSelector": {"env": "prod"}, "hostPID": True, "resources": {}, "volumes": [], "overhead": None}
    assert travelled(spec) == spec
    assert travelled({"hostname": datetime.date(2025, 1, 2)}) == {"hostname": "2025-01-02"}


def test_the_deepest_spec_arrives_and_a_deeper_one_is_refused():
    spec = 1
    for _ in range(MAX_DEPTH):
        spec = {"a": spec}
    assert travelled(spec) == spec
    with pytest.raises(ValueError, match="nested more than"):
        encode_spec({"a": spec})
