"""One look at the node's kubelet, for the running agent and for commands alike."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from numaward.host.cgroup.reader import CgroupReader
from numaward.host.proc.vmstat import read_page_size
from numaward.host.root import Root
from numaward.kubernetes.kubelet import checkpoints
from numaward.kubernetes.kubelet.config import read_kubelet_settings
from numaward.kubernetes.kubelet.search import find_kubelet_settings, find_kubelet_version, find_socket
from numaward.kubernetes.naming.cgroup_tree import read_cgroup_tree
from numaward.kubernetes.naming.log_links import NamedPod, running_pods, shared_namer
from numaward.model.errors import InputError
from numaward.model.kubelet import FOLDER, Census, KubeletFacts, SeenPod, minor_version
from numaward.model.pod import Qos
from numaward.store.snapshot_parts import stored_kubelet

_ATTEMPTS = 3

_Checkpoint = TypeVar("_Checkpoint")


class KubeletReader:
    """A snapshot has none of the kubelet's files, but what was learnt from them. For one thread at a time."""

    def __init__(
        self,
        root: Root,
        config: Sequence[Path] = (),
        version: str | None = None,
        on_error: Callable[[str], None] = lambda source: None,
    ) -> None:
        """Raises InputError if the configuration or version that was named cannot be used."""
        if config:
            read_kubelet_settings(config)
        if version is not None:
            minor_version(version)
        self._root = root
        self._config = config
        self._version = version
        self._on_error = on_error
        self._namer = shared_namer(root)
        self._seen: tuple[list[NamedPod], tuple[SeenPod, ...]] = [], ()
        self._stored = stored_kubelet(root)

    def configured(self) -> KubeletFacts:
        """What holds until the kubelet restarts. It can cost a look at every process."""
        root = self._root
        if self._stored and not self._config:
            return replace(self._stored, version=self._version or self._stored.version)
        try:
            settings = read_kubelet_settings(self._config) if self._config else find_kubelet_settings(root)
            facts = KubeletFacts(bool(settings or root.exists(FOLDER) or running_pods(root)), settings)
        except InputError as error:
            self._on_error("kubelet_config")
            facts = KubeletFacts(present=True, settings_problem=f"its configuration is unusable ({error})")
        if not facts.present:
            return facts
        found = self._stored.version if self._stored else None
        return replace(facts, version=self._version or found or find_kubelet_version(root))

    def current(self, known: KubeletFacts) -> KubeletFacts:
        """The settings and version of `known`, with what changes from pod to pod read afresh."""
        if not known.present:
            return known
        if self._stored:
            return replace(
                self._stored,
                present=True,
                settings=known.settings,
                settings_problem=known.settings_problem,
                version=known.version,
            )
        lasting = KubeletFacts(True, known.settings, settings_problem=known.settings_problem, version=known.version)
        # The answer and the checkpoints belong together only if no pod was admitted between them.
        before = self._with_checkpoints(lasting)
        for _ in range(_ATTEMPTS):
            facts = self._with_answer(before)
            after = self._with_checkpoints(lasting)
            if after == before or not facts.resources:
                break
            before = after
        else:
            facts = replace(facts, cpu_checkpoint=None, memory_checkpoint=None, device_checkpoint=None)
        return replace(facts, census=self._census())

    def _with_answer(self, facts: KubeletFacts) -> KubeletFacts:
        if not (socket := find_socket(self._root)):
            return facts
        from numaward.kubernetes.kubelet.podresources import PodResourcesError, read_pod_resources

        try:
            return replace(facts, resources=read_pod_resources(socket))
        except PodResourcesError as error:
            self._on_error("podresources")
            return replace(facts, resources_problem=f"its PodResources socket gave no answer ({error})")

    def _with_checkpoints(self, facts: KubeletFacts) -> KubeletFacts:
        problems = []

        def read(reader: Callable[[Root], _Checkpoint | None]) -> _Checkpoint | None:
            try:
                return reader(self._root)
            except InputError as error:
                self._on_error("checkpoints")
                problems.append(str(error))
                return None

        return replace(
            facts,
            cpu_checkpoint=read(checkpoints.read_cpu_checkpoint),
            memory_checkpoint=read(checkpoints.read_memory_checkpoint),
            device_checkpoint=read(checkpoints.read_device_checkpoint),
            checkpoint_problems=tuple(problems),
        )

    def _census(self) -> Census | None:
        """A tree without the kubelet's cgroups proves nothing: it may be a container's view of itself."""
        tree = read_cgroup_tree(self._root)
        if tree is None or tree.unlisted or not (tree.pods or any("kubepods" in path for path in tree.others)):
            return None
        pods = self._namer.name(tree.pods)
        reader = CgroupReader(self._root, tree.mounts, read_page_size(self._root))
        cpusets = (
            reader.read_container(pod.cgroups.containers[container]).cpus
            for pod in pods
            if pod.cgroups.qos is not Qos.GUARANTEED
            for container in pod.containers
        )
        if pods is not self._seen[0]:
            self._seen = pods, tuple(map(_seen, pods))
        return Census(self._seen[1], next(filter(None, cpusets), None))


def _seen(pod: NamedPod) -> SeenPod:
    running = frozenset(link.container for link in pod.containers.values())
    started = running | {link.container for link in pod.without_cgroup}
    guaranteed, alive = pod.cgroups.qos is Qos.GUARANTEED, bool(pod.cgroups.containers)
    return SeenPod(pod.ref, guaranteed, alive, _shared(started), _shared(started - running))


@functools.lru_cache(maxsize=256)  # replicas have the same names, and even an empty set takes 200 bytes
def _shared(names: frozenset[str]) -> frozenset[str]:
    return names
