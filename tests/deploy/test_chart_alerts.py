"""The chart fits each alert's command and links to the installation."""

import re

import pytest
import yaml

from tests.support.chart import CHART, helm, only, rendered


def annotations(spec):
    return [rule["annotations"] for group in spec["groups"] for rule in group["rules"] if "alert" in rule]


def test_commands_name_the_releases_namespace_and_links_are_whole():
    urls = {"grafanaUrl": "https://example.com/grafana/", "runbookUrl": "https://example.com/runbook?plain=0"}
    objects = rendered({"prometheusRule": {"enabled": True, **urls}}, "--namespace=watch")
    filled = annotations(only("PrometheusRule", objects)["spec"])
    plain = annotations(yaml.safe_load((CHART / "rules/numaward.yaml").read_text()))
    assert set(re.findall(r"(?:kubectl -n|--agent-namespace) (\S+)", " ".join(each["command"] for each in filled))) == {
        "watch"
    }
    assert all("--agent-namespace watch" in each["command"] for each in filled if "kubectl numaward" in each["command"])
    for after, before in zip(filled, plain, strict=True):
        assert after["dashboard_url"] == "https://example.com/grafana" + before["dashboard_url"]
        assert after["runbook_url"] == f"{urls['runbookUrl']}#{before['runbook_url'].partition('#')[2]}"


@pytest.mark.parametrize("url", ["grafana.example.com", "https://example.com/{{x}}", "https://example.com/a#b"])
@pytest.mark.parametrize("name", ["grafanaUrl", "runbookUrl"])
def test_a_url_that_would_break_the_link_is_refused(name, url):
    done = helm("template", CHART, values={"prometheusRule": {name: url}})
    assert done.returncode and name in done.stderr
