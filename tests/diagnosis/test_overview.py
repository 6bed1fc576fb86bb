import pytest

from numaward.diagnosis.overview import NoFigure, Pool, overview
from numaward.model.idset import IdSet
from numaward.model.thresholds import Thresholds
from tests.support.stories import Story


def seen(story, reserved=""):
    return overview(story.window(), Thresholds(), IdSet.parse(reserved))


def test_rows_follow_the_diagnosis_and_then_their_use():
    story = Story()
    story.container("calm", used=1)
    story.container("busy", used=30)
    story.container("bursty", limit=1, used=3, periods=100, throttled=10, stalled=0.3)
    story.container("starved", limit=0.1, used=1, periods=100, throttled=90, stalled=5)
    rows = seen(story).rows
    assert [row.subject.pod for row in rows] == ["starved", "bursty", "busy", "calm"]
    assert tuple(finding for row in rows for finding in row.findings) == story.diagnosis().findings
    assert [row.throttled_ratio for row in rows] == [0.9, 0.1, NoFigure.DOES_NOT_APPLY, NoFigure.DOES_NOT_APPLY]


def test_a_pod_s_quota_shows_as_its_container_s_throttling():
    story = Story()
    story.container(used=5)
    story.pod("web", limit=0.5, used=5, periods=100, throttled=40)
    (row,) = seen(story).rows
    assert (row.limit_cores, row.throttled_ratio) == (NoFigure.DOES_NOT_APPLY, 0.4)


def test_what_is_unknown_is_told_from_what_does_not_apply():
    story = Story()
    story.container("blind", pinned="2,10", used=3)
    pinned, roaming = story.container("pinned", pinned="1,9", used=2), story.container("roaming", used=1)
    story.memory(pinned, 30, 10)
    story.memory(roaming, 30, 10)
    story.threads(pinned, [(0.95, 0.05, 0, 1)])
    story.threads(roaming, [(0, 0, 0, 3)])
    assert [(row.wait_ratio, row.remote_ratio) for row in seen(story).rows] == [
        (NoFigure.UNKNOWN, NoFigure.UNKNOWN),
        (pytest.approx(0.05), 0.25),
        (NoFigure.DOES_NOT_APPLY, NoFigure.DOES_NOT_APPLY),
    ]


def test_cpus_come_by_node_and_core_with_their_owners():
    story = Story()
    story.container("db", pinned="1,9")
    story.load([9], busy=0.75)
    cpus = seen(story, reserved="0").cpus
    assert [each.cpu for each in cpus] == [0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15]
    assert [each.pool for each in cpus[:4]] == [Pool.RESERVED, Pool.SHARED, Pool.PINNED, Pool.PINNED]
    assert (cpus[3].pod, cpus[3].busy_ratio, cpus[8].numa_node) == ("shop/db", pytest.approx(0.75), 1)
