import pytest

from numaward.daemon.nri import messages
from numaward.daemon.nri.framing import Channel, Message, encode
from numaward.daemon.nri.plugin import registration
from numaward.daemon.nri.proto import nri_pb2 as wire
from numaward.model.idset import IdSet
from numaward.model.pod import Qos
from numaward.model.runtime import CpuUpdate, NamedGpus, Reply, RuntimeResources
from tests.support.nri import entries
from tests.support.nri_wire import dig, pack, unpack

VISIBLE = "NVIDIA_VISIBLE_DEVICES="


def container(fields):
    return messages.read_container(wire.Container.FromString(pack(fields)))


def reply(call_id, payload):
    return encode(Message(Channel.PLUGIN, call_id, wire.Response(payload=payload).SerializeToString()))


def test_bytes_that_a_real_runtime_accepted():
    assert encode(Message(Channel.RUNTIME, 1, registration())) == bytes.fromhex(
        "0000000200000048 0000003e000000010100 0a1c6e72692e706b672e6170692e7631616c706861312e52756e74696d65"
        "120e5265676973746572506c7567696e1a0e0a086e756d617761726412023939"
    )
    configured = wire.ConfigureReply(events=0x9).SerializeToString()
    assert reply(1, configured) == bytes.fromhex("000000010000000e 00000004000000010200 12021009")
    assert reply(3, messages.encode_reply(Reply(), "new")) == bytes.fromhex("000000010000000a 00000000000000030200")
    pinned = messages.encode_reply(Reply(adjustment=CpuUpdate("new", IdSet.parse("0-3"))), "new")
    assert reply(9, pinned) == bytes.fromhex("0000000100000019 0000000f000000090200 120d0a0b3209120712053203302d33")


def test_a_reply_holds_nothing_that_would_fail_the_creation():
    one, two = IdSet([1]), IdSet([2])
    updates = [CpuUpdate("a", one), CpuUpdate("new", one), CpuUpdate("b", one), CpuUpdate("a", two)]
    sent = unpack(messages.encode_reply(Reply(updates), "new"))[2]
    assert [(dig(u, 1), dig(u, 2, 1, 2, 6), dig(u, 3)) for u in sent] == [(b"a", b"2", 1), (b"b", b"1", 1)]


def test_updates_that_differ_in_one_value_are_not_mixed_up():
    changes = [{}, {"mems": IdSet([1])}, {"quota": 500}, {"lift_quota": True}, {"lift_quota": True, "quota": 500}]
    sent = unpack(messages.encode_reply(Reply([CpuUpdate(str(n), **change) for n, change in enumerate(changes)])))[1]
    read = [(dig(u, 2, 1, 2, 7), dig(u, 2, 1, 2, 2, 1, default=None)) for u in sent]
    assert read == [(b"", None), (b"1", None), (b"", 500), (b"", -1), (b"", -1)]


@pytest.mark.parametrize(
    ("parent", "qos"),
    [
        ("/kubepods/pod0a-1b", Qos.GUARANTEED),
        ("/kubepods/besteffort/pod0a-1b", Qos.BEST_EFFORT),
        ("/kubepods.slice/kubepods-pod0a_1b.slice", Qos.GUARANTEED),
        ("/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod0a_1b.slice", Qos.BURSTABLE),
        ("kubepods-besteffort-pod0a_1b.slice", Qos.BEST_EFFORT),
        ("/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod0a_1b.slice", Qos.GUARANTEED),
        ("/system.slice", None),
        ("", None),
    ],
)
def test_qos_comes_from_the_cgroup_parent(parent, qos):
    assert messages.read_pod(wire.Pod.FromString(pack({8: {3: parent}}))).qos is qos


def test_zero_is_unset_and_a_lifted_quota_is_negative():
    resources = container({11: {3: {1: {1: {}}, 2: {1: {1: 2048}, 2: {1: -1}, 3: {}, 6: "4,5"}}}}).resources
    assert resources == RuntimeResources(shares=2048, quota=-1, cpus=IdSet.parse("4-5"))


@pytest.mark.parametrize(
    ("fields", "gpus"),
    [
        ({8: ["PATH=/bin", f"MY_{VISIBLE}all", b"BINARY=\xff"]}, NamedGpus()),
        *(({8: [f"{VISIBLE}all", VISIBLE + nothing]}, NamedGpus()) for nothing in ("", "none", "void")),
        ({8: [f"{VISIBLE}all"]}, NamedGpus(("all",), legacy_hook=True)),
        ({8: [f"{VISIBLE}all", f"{VISIBLE}GPU-a, 1"]}, NamedGpus(("GPU-a", "1"), legacy_hook=True)),
        ({8: [f"{VISIBLE}nvidia.com/gpu=GPU-a"]}, NamedGpus(("GPU-a",))),
        ({20: [{1: "k8s.device-plugin.nvidia.com/gpu=GPU-a"}, {1: "example.com/nic=0"}]}, NamedGpus(("GPU-a",))),
        ({6: entries({"cdi.k8s.io/x": "nvidia.com/gpu=0,nvidia.com/gpu=1"})}, NamedGpus(("0", "1"))),
        ({8: [f"{VISIBLE}GPU-a"], 20: {1: "nvidia.com/gpu=GPU-a"}}, NamedGpus(("GPU-a",), legacy_hook=True)),
        ({11: {2: [{1: f"/dev/nvidia{end}"} for end in (3, "ctl", "-uvm", 0)]}}, NamedGpus(minors=(0, 3))),
    ],
)
def test_gpus_are_found_however_they_are_named(fields, gpus):
    found = container(fields).gpus
    assert found == gpus
    assert bool(found) == (gpus != NamedGpus())


def test_no_environment_is_kept_or_shown():
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": "PASSWORD=hunter2", "numaward/pin": "no"}
    read = container({6: entries(annotations), 8: ["PASSWORD=hunter2", f"{VISIBLE}GPU-a"]})
    pod = messages.read_pod(wire.Pod(annotations=annotations))
    assert pod.annotations == {"numaward/pin": "no"}
    assert "hunter2" not in repr(read) and "GPU-a" not in repr(read)


@pytest.mark.parametrize(
    ("environment", "hooked"),
    [
        (["CUDA_VERSION=12.4"], True),
        (["CUDA_VERSION=12.4", "NVIDIA_REQUIRE_CUDA="], True),
        (["CUDA_VERSION=12.4", "NVIDIA_REQUIRE_CUDA=cuda>=12.4"], False),
        (["CUDA_VERSION=12.4", VISIBLE], False),
        (["CUDA_VERSION="], False),
    ],
)
def test_the_hook_gives_every_gpu_to_an_image_that_names_only_its_cuda_version(environment, hooked):
    gpus = container({8: environment}).gpus
    assert (gpus.legacy_hook, gpus.names) == (hooked, ("all",) if hooked else ())
