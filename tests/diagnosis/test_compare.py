from numaward.diagnosis.compare import compare
from tests.support.stories import Story


def node(pod, kernel, limit, throttled, used):
    story = Story()
    story.put("proc/sys/kernel/osrelease", f"{kernel}\n")
    story.container(pod, limit=limit, periods=100, throttled=throttled, used=used)
    return story


def differences(slow, good):
    found = compare(slow.window(), slow.diagnosis(), good.window(), good.diagnosis())
    return {(each.subject, each.aspect): (each.here, each.there) for each in found}


def test_replicas_are_matched_and_only_what_differs_is_kept():
    slow, good = node("api-7d9f8b6c5-x2k4q", "4.19.0", 0.5, 90, 5), node("api-7d9f8b6c5-bb9zt", "6.12.0", 2, 0, 6)
    slow.container("backup", used=30)
    assert differences(slow, good) == {
        ("the node", "kernel"): ("4.19.0", "6.12.0"),
        ("the node", "pods"): ("2", "1"),
        ("shop/api/app", "findings"): ("limit-too-low", "none"),
        ("shop/api/app", "CPU limit"): ("0.5 CPU", "2 CPUs"),
        ("shop/api/app", "periods throttled"): ("90%", "0%"),
        ("shop/backup/app", "runs"): ("yes, using 3 CPUs", "no"),
    }


def test_noise_is_no_difference():
    assert differences(node("db-0", "6.12.0", 2, 0, 6), node("db-1", "6.12.0", 2, 0, 7)) == {}
