"""`kubectl numaward preflight`: would a change to the kubelets be safe on every node of a pool?"""

import typer

from numaward.cli.options import Format, NewConfigOption, NewVersionOption, OutputOption
from numaward.cli.plugin import options


def preflight(
    command: typer.Context,
    kubelet_config: NewConfigOption = None,
    kubelet_version: NewVersionOption = None,
    selector: options.NodeSelector = None,
    output: OutputOption = Format.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
    agent_namespace: options.AgentNamespace = options.DEFAULT_AGENT_NAMESPACE,
    timeout: options.Timeout = options.DEFAULT_TIMEOUT,
    parallel: options.Parallel = options.DEFAULT_PARALLEL,
) -> None:
    """Check new kubelet settings or an upgrade against a pool.

    Each of the pool's workloads is judged against every node that it could land on. It changes nothing.

    Exit status 1 if there is a blocker on any node.
    """
    from numaward.cli.commands.preflight import read_change
    from numaward.cli.fleet import show_preflights
    from numaward.fleet.cluster import node_of
    from numaward.fleet.objects import node_manifests, pod_listing
    from numaward.fleet.questions import preflight_on

    written, version = read_change(kubelet_config, kubelet_version)
    with options.reaching(command) as cluster:
        nodes = node_manifests(cluster.nodes(selector))
        fleet = cluster.fleet(nodes)
        listing = pod_listing(pod for pod in cluster.pods(None) if node_of(pod) in nodes)
        answers = preflight_on(fleet, written, version, listing, nodes)
    show_preflights(answers, as_json=output is Format.JSON)
