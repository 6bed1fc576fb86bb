"""Cases recorded from the API server and from Kueue, and those worked out from Autopilot's documentation."""

import pytest

from numaward.model.errors import InputError
from tests.support import needs
from tests.support.planning import by_value, planned, recorded_cases


def test_the_api_servers_answers():
    cases = recorded_cases("admission")
    assert len(cases) == 400
    for case in cases:
        documents, expect = (*case["limit_ranges"], *case.get("runtime_classes", ()), case["pod"]), case["expect"]
        if expect["reason"] in ("malformed", "bad_limit_range"):
            with pytest.raises(InputError, match=r"spec\.limits" if expect["reason"] != "malformed" else "resources"):
                planned(*documents)
            continue
        (result,) = planned(*documents)["workloads"]
        for key in ("admitted", "reason", "qos"):
            assert result[key] == expect[key], case["name"]
        for key in ("containers", "effective_request", "pod_resources"):
            assert by_value(result[key]) == by_value(expect.get(key)), case["name"]


def mentioned(actual, expected):
    if not isinstance(expected, dict):
        return actual
    return {key: mentioned(actual.get(key), each) for key, each in expected.items()}


def test_autopilots_documented_rules():
    wrong = []
    for case in (cases := recorded_cases("autopilot")):
        (result,), expect = planned(case["manifest"], bursting=case["bursting"])["workloads"], case["expect"]
        result, expect = (each | {"containers": by_value(each.get("containers") or {})} for each in (result, expect))
        if mentioned(result, expect) != expect:
            wrong.append(case["name"])
    assert wrong == [case["name"] for case in cases if case.get("disputed")]


def with_usage(manifest, usage):
    held = usage.get(manifest["metadata"]["name"], {}) if manifest["kind"] == "ClusterQueue" else {}
    flavors = [
        {"name": flavor, "resources": [{"name": resource, "total": size} for resource, size in sizes.items()]}
        for flavor, sizes in held.items()
    ]
    return manifest | {"status": {"flavorsReservation": flavors}}


def test_kueues_answers():
    cases = recorded_cases("cohorts")
    assert len(cases) == 27
    for case in cases:
        manifests, expect = [with_usage(each, case["usage"]) for each in case["manifests"]], case["expect"]
        result = planned(*manifests, *case["jobs"], fair_sharing=case["fair_sharing"])
        queues = {each["name"]: each for each in result["queues"] if each["kind"] == "ClusterQueue"}
        assert sorted(name for name, each in queues.items() if each["inactive"]) == expect["inactive"], case["name"]
        for key in ("available", "potential"):
            actual = {name: each[key] for name, each in queues.items() if not each["inactive"]}
            assert by_value(actual) == by_value(expect[key]), (case["name"], key)
        shares = {f"{each['kind']}/{each['name']}": each["share"] or 0 for each in result["queues"]}
        assert mentioned(shares, expect.get("share", {})) == expect.get("share", {}), case["name"]
        jobs = {each["name"]: each["quota"] for each in result["workloads"]}
        assert jobs.keys() == expect["jobs"].keys()
        for name, verdict in expect["jobs"].items():
            assert (jobs[name]["admitted"], jobs[name]["flavors"]) == (verdict["admitted"], verdict.get("flavors")), (
                case["name"],
                name,
            )
            assert by_value(jobs[name]["charged"]) == by_value(verdict.get("charged")), (case["name"], name)


@pytest.mark.parametrize("bursting", [None, True, False])
def test_public_manifests_are_admitted(bursting):
    files = sorted(needs.shared("planning/manifests").glob("*.yaml"))
    workloads = [each for file in files for each in planned(file.read_text(), bursting=bursting)["workloads"]]
    assert len(workloads) == 18
    assert [each["name"] for each in workloads if not each["admitted"]] == []
