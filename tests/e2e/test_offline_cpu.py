"""A held CPU goes offline and comes back under a running agent. It needs a node that may be disturbed."""

import json
import shlex

from numaward.model.idset import IdSet
from tests.e2e.agents import HOME, install
from tests.e2e.cluster import PATIENCE_SECONDS, Cluster

# One process on the node does it all, since an emulated node is slow to start Python.
_STORY = f"""
import json, pathlib, re, subprocess, sys, time, urllib.request
from numaward.client import Client
serve = [sys.executable, "-m", "numaward", "serve", "--owner", "agent", "--metrics-address", "127.0.0.1:0",
         "--socket", "{HOME}/run/agent.sock", "--state-dir", "{HOME}/state"]
def start():
    process = subprocess.Popen(serve, stdout=subprocess.PIPE, text=True)
    url = next(found[1] for line in process.stdout if (found := re.search(r"curl -s (.*)/metrics", line)))
    return process, url, Client("{HOME}/run/agent.sock", timeout={PATIENCE_SECONDS})
def look(until):
    deadline = time.monotonic() + 120
    while not until(client.allocations()) and time.monotonic() < deadline:
        time.sleep(0.5)
    state, get = client.allocations(), lambda path: urllib.request.urlopen(url + path).read().decode()
    return dict(held=[each.containers[0].cpus for each in state.allocations], shared=state.shared_cpus,
                warnings=list(state.warnings), online=client.topology().online_cpus, health=get("/healthz"),
                scraped="numaward_numa_hit_total" in get("/metrics"),
                offered=client.allocate(cpus=2, dry_run=True).containers[0].cpus)
process, url, client = start()
cpu = int(re.findall("[0-9]+", client.allocate(pod="test/held", cpus=2).containers[0].cpus)[-1])
switch, seen = pathlib.Path(f"/sys/devices/system/cpu/cpu{{cpu}}/online"), dict(cpu=cpu)
try:
    seen["before"] = look(lambda state: True)
    switch.write_text("0")
    seen["offline"] = look(lambda state: state.warnings)
    process.kill()
    process.wait()
    process, url, client = start()
    seen["restarted"] = look(lambda state: True)
    switch.write_text("1")
    seen["back"] = look(lambda state: not state.warnings)
finally:
    switch.write_text("1")
    process.terminate()
print(json.dumps(seen | dict(status=process.wait())))
"""


def test_the_allocation_is_kept_and_flagged_and_the_agent_goes_on(tmp_path):
    cluster = Cluster()
    try:
        install(cluster, tmp_path)
        seen = json.loads(cluster.on_node(f"PYTHONPATH={HOME}/lib python3 -c {shlex.quote(_STORY)}"))
    finally:
        cluster.on_node(f"rm -rf {HOME}")
    before, lost = seen["before"], IdSet([seen["cpu"]])
    assert not before["warnings"]
    for moment in (seen["offline"], seen["restarted"]):
        assert IdSet.parse(moment["online"]) == IdSet.parse(before["online"]) - lost
        assert (moment["held"], moment["health"], moment["scraped"]) == (before["held"], "ok\n", True)
        assert any("offline" in warning for warning in moment["warnings"])
        for free in (moment["shared"], moment["offered"]):
            assert free and not IdSet.parse(free) & IdSet.parse(*before["held"])
    assert (seen["back"], seen["status"]) == (before, 0)
