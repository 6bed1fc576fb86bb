from dataclasses import replace

from numaward.model.findings import NODE, Rule, Severity
from numaward.model.history import MAX_AGE_SECONDS, MAX_EPISODES, Episode, extended, seen_since
from tests.support.findings import diagnosis, finding


def played(*windows):
    episodes = ()
    for now, *findings in windows:
        episodes = extended(episodes, diagnosis(*findings), now)
    return episodes


def test_consecutive_windows_make_one_episode_that_keeps_the_worst():
    worst = finding(severity=Severity.SEVERE, weight=0.2, cgroup="/kubepods/restarted")
    episodes = played((1000, finding()), (1030, worst), (1060, finding(weight=0.9)), (1090,))
    assert episodes == (Episode(worst, 970, 1060),)


def test_a_flicker_is_one_episode_and_a_return_is_two():
    episodes = played((1000, finding()), (1030,), (1060, finding()), (2000, finding()))
    assert [(each.first_seen, each.last_seen) for each in episodes] == [(970, 1060), (1970, 2000)]


def test_pods_rules_and_numa_nodes_each_have_their_own():
    full = [replace(finding(rule=Rule.NUMA_NODE_FULL), subject=NODE, evidence={"numa_node": n}) for n in (0, 1)]
    findings = [finding(), finding("web"), finding(rule=Rule.LIMIT_TOO_LOW), *full]
    assert played((1000, *findings), (1030, *findings)) == tuple(Episode(each, 970, 1030) for each in findings)


def test_old_episodes_go():
    assert len(played((1000, finding()), (1000 + MAX_AGE_SECONDS,))) == 1
    assert played((1000, finding()), (1001 + MAX_AGE_SECONDS,)) == ()


def test_a_flood_of_info_does_not_push_out_a_warning():
    episodes = played((1000, finding()), (5000, *(finding(f"p{n}", Severity.INFO) for n in range(MAX_EPISODES + 5))))
    assert len(episodes) == MAX_EPISODES
    assert episodes[0].finding == finding()


def test_since_gives_what_lasted_into_the_span_gravest_first():
    episodes = played((1000, finding("old")), (2000, finding("bad", Severity.SEVERE)), (3000, finding("new")))
    assert [each.finding.subject.pod for each in seen_since(episodes, 1990)] == ["bad", "new"]
