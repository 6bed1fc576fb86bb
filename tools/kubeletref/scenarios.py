"""Make random scenarios. The same seed, machine, theme and length always give the same scenario."""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence

from numaward.placement.releases import DEFAULT_RELEASE, KubeletRelease, Stage

from . import cpulist
from .catalogue import SUFFIX, Catalogue
from .files import Json
from .outline import PAGE_NAMES, Outline

THEMES = ["cpu-basic", "cpu-options", "topology", "memory", "devices", "init-containers", "mixed"]
POLICIES = ["best-effort", "restricted", "single-numa-node"]
GPU, NIC = "nvidia.com/gpu", "example.com/nic"
FULL, ACROSS_NUMA, BY_SOCKET = "full-pcpus-only", "distribute-cpus-across-numa", "align-by-socket"
ACROSS_CORES, STRICT = "distribute-cpus-across-cores", "strict-cpu-reservation"
UNCORE = "prefer-align-cpus-by-uncorecache"
CPU_OPTIONS = [FULL, ACROSS_NUMA, BY_SOCKET, ACROSS_CORES, STRICT, UNCORE]
CONFLICTS = [{FULL, ACROSS_CORES}, {ACROSS_NUMA, ACROSS_CORES}, {UNCORE, ACROSS_CORES}, {UNCORE, ACROSS_NUMA}]
MERGE_BUDGET = 100_000  # hint combinations the kubelet may have to try for one container
# The kubelet lists every set of NUMA nodes for each resource: seconds for a pod on 16 nodes, gigabytes beyond.
SLOW_NODES, MOST_NODES = 12, 16


def _compatible(options: Sequence[str]) -> bool:
    return not any(conflict <= set(options) for conflict in CONFLICTS)


class Generator:
    def __init__(self, machine: Outline, theme: str, rng: random.Random, release: KubeletRelease) -> None:
        self.machine, self.theme, self.rng, self.release = machine, theme, rng, release
        self.options = self._cpu_options()
        self.policy = self._topology_policy()
        self.static_cpu = theme not in ("memory", "devices") or self._chance(0.85)
        memory_odds = {"memory": 1, "devices": 0.45, "init-containers": 0.45, "mixed": 0.7}.get(theme, 0)
        self.static_memory = self._chance(memory_odds) and any(machine.node_mib.values())
        self.static_memory &= len(machine.node_cpus) <= MOST_NODES and self._affordable(self.static_cpu + 1)
        device_odds = {"devices": 1, "init-containers": 0.5, "mixed": 0.7}.get(theme, 0)
        self.devices = self._devices() if self._chance(device_odds) else []

    def config(self) -> Json:
        config: Json = {"cpuManagerPolicy": "static" if self.static_cpu else "none"}
        if self.options and self.static_cpu:
            config["cpuManagerPolicyOptions"] = dict.fromkeys(self.options, "true")
            if any(self.release.cpu_options[option] is Stage.ALPHA for option in self.options):
                config["featureGates"] = {"CPUManagerPolicyAlphaOptions": True}
        config |= self._reserved_cpus()
        config["evictionHard"] = {"memory.available": "100Mi"}
        config["topologyManagerPolicy"] = self.policy
        if self.policy != "none":
            config["topologyManagerScope"] = self.rng.choice(["container", "pod"])
            options = {"prefer-closest-numa-nodes": "true"} if self._chance(0.4) and self.machine.has_distances else {}
            if len(self.machine.node_cpus) > 8:
                options["max-allowable-numa-nodes"] = str(len(self.machine.node_cpus))
            if options:
                config["topologyManagerPolicyOptions"] = options
        if self.static_memory:
            nodes = [node for node, mib in self.machine.node_mib.items() if mib > 1024] or [0]
            nodes = self.rng.choice([nodes[:1], nodes, nodes[-1:]])
            each = self.rng.choice([256, 512, 1024])
            owner = self.rng.choice(["kubeReserved", "systemReserved"])
            config.setdefault(owner, {})["memory"] = f"{each * len(nodes) - 100}Mi"
            config["memoryManagerPolicy"] = "Static"
            config["reservedMemory"] = [{"numaNode": node, "limits": {"memory": f"{each}Mi"}} for node in nodes]
        return config

    def steps(self, pods: int) -> list[Json]:
        """Keep the node nearly full, on the rough assumption that whatever fits is admitted."""
        steps: list[Json] = []
        live: dict[str, dict[str, float]] = {}

        def load() -> float:
            resources = {resource for shares in live.values() for resource in shares}
            return max((sum(shares.get(r, 0) for shares in live.values()) for r in resources), default=0)

        for number in range(pods):
            manifest, shares = self._pod(f"p{number}")
            ceiling = 1.0 if self._chance(0.85) else 1.5
            older = list(live)
            self.rng.shuffle(older)
            live[f"p{number}"] = shares
            while older and (load() > ceiling or self._chance(0.12)):
                name = older.pop()
                del live[name]
                steps.append({"remove": name})
            steps.append({"add": manifest})
            if load() > 1.0:
                del live[f"p{number}"]
                steps.append({"remove": f"p{number}"})  # left out of the trace if it was rejected
        return steps

    def _chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def _cpu_options(self) -> list[str]:
        if self.theme in ("cpu-options", "mixed"):
            count = self.rng.choice([1, 1, 2, 2, 3])
        else:
            count = 0 if self.theme in ("cpu-basic", "topology", "memory") else self.rng.choice([0, 0, 0, 1])
        nodes = sum(1 for cpus in self.machine.node_cpus.values() if cpus)
        usable = [option for option in CPU_OPTIONS if option != BY_SOCKET or self.machine.sockets <= nodes]
        usable = [option for option in usable if option in self.release.cpu_options]
        while not any(map(_compatible, itertools.combinations(usable, count))):
            count -= 1
        while True:
            options = self.rng.sample(usable, count)
            if _compatible(options):
                return sorted(options)

    def _topology_policy(self) -> str:
        most = MOST_NODES if "max-allowable-numa-nodes" in self.release.topology_options else 8
        if self.theme == "cpu-basic" or len(self.machine.node_cpus) > most:
            return "none"
        if BY_SOCKET in self.options:
            return self.rng.choice(POLICIES[:2])
        return (
            "none"
            if self._chance({"cpu-options": 0.6, "topology": 0}.get(self.theme, 0.12))
            else self.rng.choice(POLICIES)
        )

    def _reserved_cpus(self) -> Json:
        machine, rng = self.machine, self.rng
        most = max(1, len(machine.cpus) // 4)
        if self._chance(0.4):
            kube, system = rng.choice(
                [(100, 0), (500, 500), (1000, 200), (2000, 0), (1500, 1500), (0, 4000), (3000, 2500)]
            )
            if kube + system > most * 1000:
                kube, system = 500, 0
            return {key: {"cpu": f"{m}m"} for key, m in (("kubeReserved", kube), ("systemReserved", system)) if m}
        firsts = {cpus[0] for cpus in machine.node_cpus.values() if cpus}
        choices = [
            machine.cpus[:1],
            machine.cpus[:2],
            machine.cores[0],
            machine.cores[0] + machine.cores[-1],
            [cpu for core in machine.cores if firsts & set(core) for cpu in core],
            rng.sample(machine.cpus, min(3, most)),
        ]
        return {"reservedSystemCPUs": cpulist.join(set(rng.choice(choices)[:most]))}

    def _devices(self) -> list[Json]:
        rng = self.rng
        nodes = [node for node, cpus in self.machine.node_cpus.items() if cpus]
        homes = rng.choice([nodes, nodes, nodes[1::2] or nodes, nodes[1::2] or nodes, nodes[-1:]])
        count = rng.choice([4, 8, 8, 8])
        gpus = [[homes[index * len(homes) // count]] for index in range(count)]
        if self._chance(0.15):
            gpus = [[rng.choice(nodes)] for _ in gpus]
        ports = [[node] for node in rng.choice([homes, nodes[:1], nodes[::2], nodes])]
        odd = rng.random()
        if odd < 0.08:
            ports = [[]]
        elif odd < 0.16:
            ports.append([])
        elif odd < 0.24:
            ports = [nodes[index : index + 2] for index in range(0, len(nodes), 2)]
        nics = [port for port in ports for _ in range(max(2, 8 // len(ports)))]
        return [
            {"resource": resource, "id": f"{prefix}{index}", "numa": numa}
            for resource, prefix, places in ((GPU, "gpu", gpus), (NIC, "nic", nics))
            for index, numa in enumerate(places)
        ]

    def _cpu_count(self, containers: int) -> int:
        machine, rng = self.machine, self.rng
        total, node, threads = len(machine.cpus), machine.node_size, machine.threads
        if self._chance(0.3 if self.theme.startswith(("cpu", "topology")) else 0.15) and containers < 3:
            landmarks = [
                machine.l3_size,
                2 * machine.l3_size,
                node,
                node,
                node * 3 // 2,
                2 * node,
                total // machine.sockets,
            ]
            count = rng.choice([size for size in landmarks if size <= total * 0.7] or [total // 2])
            count += rng.choice([-2 * threads, -threads, -1, 0, 0, 1, threads])
        else:
            count = rng.randint(1, max(2, rng.choice([4, node // 2, total // 5, total // 4]) // containers))
        if self._chance(0.85 if FULL in self.options else 0.3):
            count += -count % threads
        return max(1, count)

    def _demand(self, containers: int, extras: list[str]) -> dict[str, int]:
        """Millicores, MiB and device counts for one container."""
        rng = self.rng
        demand = {"cpu": self._cpu_count(containers) * 1000, "memory": 16}
        if self._chance(0.1):
            demand["cpu"] = rng.choice([100, 500, 1500, 2500])
        if self.static_memory:
            share = rng.choice([0.02, 0.05, 0.1, 0.1, 0.2, 0.3, 0.45, 0.7, 1.2 if self._chance(0.7) else 2.2])
            demand["memory"] = max(16, int(max(self.machine.node_mib.values()) * share / containers) // 16 * 16)
        for resource in extras:
            if containers == 1 or self._chance(0.65):
                if resource in (GPU, NIC):
                    demand[resource] = rng.choice([1, 1, 1, 1, 2, 2, 3, 4][: 8 if containers == 1 else 5])
                else:
                    size = next(size for size, name in PAGE_NAMES.items() if name == resource)
                    pages = self.machine.node_pages[size] * rng.choice([0.1, 0.25, 0.25, 0.5, 1, 1.5]) / containers
                    demand[resource] = max(1, int(pages)) * size
        return demand

    def _extras(self) -> list[str]:
        """Resources beyond CPU and memory; each one multiplies the kubelet's work."""
        extras = [name for name, odds in ((GPU, 0.7), (NIC, 0.4)) if self.devices and self._chance(odds)]
        extras += [PAGE_NAMES[size] for size in self.machine.node_pages if self.static_memory and self._chance(0.3)]
        while extras and not self._affordable(self.static_cpu + self.static_memory + len(extras)):
            extras.pop(self.rng.randrange(len(extras)))
        return extras

    def _affordable(self, resources: int) -> bool:
        masks = 2 ** len(self.machine.node_cpus) - 1 if self.policy in POLICIES[:2] else 1
        return masks**resources <= MERGE_BUDGET

    def _pod(self, name: str) -> tuple[Json, dict[str, float]]:
        """The manifest, and the share of the node that it asks for, by resource."""
        rng = self.rng
        kinds = ["app"] * rng.choice([1, 1, 1, 1, 2, 2, 3])
        if self._chance({"init-containers": 0.75, "mixed": 0.2}.get(self.theme, 0)):
            kinds = rng.choices(["init", "sidecar"], [3, 2], k=rng.choice([1, 1, 2, 2, 3])) + kinds[:2]
        qos = rng.choices(["guaranteed", "burstable", "besteffort"], [88, 10, 2])[0]
        extras = self._extras()
        demands = [self._demand(len(kinds) - kinds.count("init"), extras) for _ in kinds]
        self._avoid_random_reuse(kinds, demands)
        weak = rng.randrange(len(kinds))  # one container is enough to make the pod Burstable
        spec: Json = {}
        for index, (kind, demand) in enumerate(zip(kinds, demands, strict=True)):
            if qos == "besteffort":
                demands[index] = demand = {key: count for key, count in demand.items() if key in (GPU, NIC)}
            limits = {key: self._quantity(key, amount) for key, amount in demand.items()}
            requests = dict(limits)
            if qos == "burstable" and index == weak:
                key = rng.choice(["cpu", "memory"])
                limits[key] = self._quantity(key, demand[key] * 2)
                if self._chance(0.3):
                    del limits[key]
            container: Json = {"name": f"{kind}{index}", "image": "app"}
            if requests:
                container["resources"] = {"requests": requests, "limits": limits}
            if kind == "sidecar":
                container["restartPolicy"] = "Always"
            spec.setdefault("containers" if kind == "app" else "initContainers", []).append(container)
        manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        return manifest, self._shares(kinds, demands)

    def _avoid_random_reuse(self, kinds: list[str], demands: list[dict[str, int]]) -> None:
        """A container that takes only some of an init container's devices gets a random subset."""
        # Under single-numa-node GPUs all come from one node; NICs may have none or two.
        resources = [NIC] if self.policy == "single-numa-node" else [GPU, NIC]
        for resource in resources:
            reusable = 0
            for kind, demand in zip(kinds, demands, strict=True):
                if resource in demand:
                    demand[resource] = max(demand[resource], reusable)
                    reusable = demand[resource] if kind == "init" else 0

    def _shares(self, kinds: list[str], demands: list[dict[str, int]]) -> dict[str, float]:
        machine = self.machine
        capacity = {"cpu": (len(machine.cpus) - 2) * 1000 or 1000, "memory": sum(machine.node_mib.values()) or 65536}
        capacity |= {
            PAGE_NAMES[size]: size * pages * len(machine.node_mib) for size, pages in machine.node_pages.items()
        }
        capacity |= {name: sum(device["resource"] == name for device in self.devices) for name in (GPU, NIC)}
        shares = {}
        for key in {key for demand in demands for key in demand}:
            amounts = [demand.get(key, 0) for demand in demands]
            running = sum(amount for kind, amount in zip(kinds, amounts, strict=True) if kind != "init")
            shares[key] = max(running, *amounts) / capacity[key]
        return shares

    def _quantity(self, resource: str, amount: int) -> str:
        if resource == "cpu":
            return f"{amount}m" if amount % 1000 or self._chance(0.05) else str(amount // 1000)
        if resource in (GPU, NIC):
            return str(amount)
        return f"{amount}Mi" if amount % 1024 else f"{amount // 1024}Gi"


def generate(
    machine_name: str, machine: Outline, theme: str, seed: int, pods: int, release: KubeletRelease = DEFAULT_RELEASE
) -> Json:
    name = f"{theme}.{machine_name}.{seed}"
    generator = Generator(machine, theme, random.Random(name), release)
    if len(machine.node_cpus) > SLOW_NODES and (generator.policy != "none" or generator.static_memory):
        pods = min(pods, 5)
    return {
        "name": name,
        "kubelet": release.version,
        "machine": machine_name + SUFFIX,
        "config": generator.config(),
        "devices": generator.devices,
        "steps": generator.steps(pods),
    }


def generate_batch(
    catalogue: Catalogue,
    machines: Sequence[str],
    themes: Sequence[str],
    seed: int,
    count: int,
    pods: int,
    release: KubeletRelease = DEFAULT_RELEASE,
) -> list[Json]:
    """Themes take turns, and every machine is used once before any twice."""
    rng, waiting, batch = random.Random(seed), [], []
    for index in range(count):
        waiting = waiting or rng.sample(machines, len(machines))
        name = waiting.pop().removesuffix(SUFFIX)
        outline = Outline.of(catalogue.machine(name))
        batch.append(generate(name, outline, themes[index % len(themes)], rng.randrange(10**9), pods, release))
    return batch
