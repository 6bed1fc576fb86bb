import pytest

from numaward.diagnosis.diagnose import about, diagnose
from numaward.model.observation import Observation, Window
from numaward.model.text import clean
from numaward.model.thresholds import Thresholds
from numaward.wire.findings import decode_diagnosis, encode_diagnosis
from tests.support.nodes import Node, container_id, sample_of


@pytest.mark.parametrize(
    ("text", "stored", "shown"),
    [
        ("café\n", "café\n", "café\n"),
        ("a\udcff", "a\\xff", "a?"),
        ("a\ud800", "a?", "a?"),
        ("\x1b[2J\t\u202e", "\x1b[2J\t\u202e", "?[2J??"),
    ],
)
def test_only_what_cannot_be_carried_or_shown_is_replaced(text, stored, shown):
    assert (clean(text), clean(text, for_terminal=True)) == (stored, shown)


def test_names_that_are_not_utf_8_are_read_diagnosed_and_sent():
    observations = []
    for uptime, throttled in ((100, 0), (110, 90)):
        node = Node()
        node.cgroup("/a\udcff", seconds=uptime // 2, quota=50_000, throttled=throttled)
        node.container()
        node.links.clear()
        node.link(container_id("app"), pod="b\udcfe")
        node.files["proc/uptime"] = f"{uptime} 0\n"
        observations.append(Observation(sample_of(node.root())))
    diagnosis = diagnose(Window(*observations), Thresholds())
    assert decode_diagnosis(encode_diagnosis(diagnosis)) == diagnosis
    assert [finding.subject.cgroup for finding in about(diagnosis, "/a\udcff").findings] == ["/a\\xff"]
    assert "b\\xfe" in {verdict.subject.pod for verdict in diagnosis.ruled_out}
