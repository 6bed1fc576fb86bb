from numaward.diagnosis.compare import compare
from tests.support.stories import Story


def node(pod, kernel, limit, throttled, used):
    story = Story()
    story.put("proc/sys/kernel/osrelease", f"{kernel}\n")
    story.container(pod, limit=limit, periods=100, throttled=throttled, used=used)
    return story


def differences(slow, good, target=None):
    found = compare(slow.window(), slow.diagnosis(), good.window(), good.diagnosis(), target)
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


def test_a_target_is_compared_and_not_its_busiest_replica():
    slow, good = node("db-0", "4.19.0", 1, 0, 6), node("db-2", "6.12.0", 2, 0, 6)
    slow.container("db-1", limit=0.9, periods=100, throttled=90, used=9)
    slow.container("backup", used=30)
    good.container("db-2", "proxy", used=10)
    good.container("cache", used=10)
    of_container = {
        ("the node", "kernel"): ("4.19.0", "6.12.0"),
        ("the node", "pods"): ("3", "2"),
        ("shop/db/app", "CPU limit"): ("1 CPU", "2 CPUs"),
    }
    assert differences(slow, good, "shop/db-0/app") == of_container
    assert differences(slow, good, "shop/db-0") == of_container | {
        ("shop/db/proxy", "runs"): ("no", "yes, using 1 CPU")
    }
