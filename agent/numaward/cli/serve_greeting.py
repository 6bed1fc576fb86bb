"""What `serve` prints once it listens: where it is, and commands to try."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Iterator

from numaward import __version__
from numaward.daemon.agent import Agent, AgentConfig
from numaward.host.example import EXAMPLE_NAME
from numaward.model.allocation import Owner
from numaward.model.wording import counted


def greeting(config: AgentConfig, agent: Agent) -> Iterator[str]:
    root, machine, state = config.root, agent.machine(), agent.state
    numaward, socket = _own_command(), f"--socket {shlex.quote(str(config.socket))}"
    size = f"{counted(len(machine.online_cpus), 'CPU')} on {counted(len(machine.numa_nodes), 'NUMA node')}"
    if root.name == EXAMPLE_NAME:
        yield "There is no /sys here, so this machine cannot be read."
    yield f"numaward {__version__} is serving {'this machine' if root.live else root.name}: {size}."
    yield f"  socket        {config.socket}"
    yield f"  query socket  {config.query_socket}"
    yield f"  metrics       {agent.url}/metrics"
    yield f"  state         {config.state_dir.absolute()}"
    yield f"  CPUs' owner   the {state.owner}: {state.owner_reason}"
    if enforcement := config.enforcement:
        yield f"  {'handing back' if enforcement.undo else 'enforcing':<12}  through {enforcement.socket}"
    yield "\nTry, in another terminal:"
    elsewhere = root.name not in ("/", EXAMPLE_NAME)
    yield f"  {numaward} topology" + (f" --root {shlex.quote(os.path.abspath(root.name))}" if elsewhere else "")
    if state.owner is Owner.AGENT and not state.ledger_problem:
        yield f"  {numaward} allocate default/demo --cpus 1 --ttl 10m {socket}"
        yield f"  {numaward} allocations {socket}"
        yield f"  {numaward} release default/demo {socket}"
    else:
        yield f"  {numaward} allocate --cpus 1 --dry-run {socket}"
    yield f"  curl -s {agent.url}/metrics"


def _own_command() -> str:
    """What starts this very installation from any folder, as shortly as the PATH allows."""
    script = os.path.abspath(sys.argv[0])
    if script.endswith("__main__.py"):
        return shlex.join([sys.executable, "-m", "numaward"])
    found = shutil.which("numaward")
    return "numaward" if found and os.path.realpath(found) == os.path.realpath(script) else shlex.quote(script)
