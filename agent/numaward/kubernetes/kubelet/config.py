"""Reads the kubelet's configuration, with its precedence: the file, then drop-ins, then flags."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from numaward.host.root import Root
from numaward.kubernetes.documents.fields import Field
from numaward.kubernetes.documents.reader import parse_documents
from numaward.kubernetes.kubelet import flags as kubelet_flags
from numaward.kubernetes.kubelet.drop_ins import patched, with_drop_ins
from numaward.kubernetes.kubelet.flags import Flag
from numaward.model.errors import InputError
from numaward.model.idset import MAX_ID
from numaward.model.pod import Amounts
from numaward.model.settings import DEFAULT_EVICTION_HARD, KubeletSettings, MemoryReservation

MAX_FILE_BYTES = 1 << 20
KIND = "KubeletConfiguration"

_MERGED_KEY = "(merged evictions)"  # no field of the kubelet's; it carries `merged_evictions` among the fields
CONFIGZ_KEY = "kubeletconfig"
_KEYS_OF_OTHER_FILES = {"clusters", "users", "contexts", "spec", "data", "steps", "policyName"}
_DEFAULTS = KubeletSettings()


def parse_kubelet_settings(document: object) -> KubeletSettings:
    """The settings of one parsed configuration, or of saved /configz output."""
    field = Field.of(document, "kubelet configuration")
    return merged_settings(only_configuration([field], field.place), [], [])


def as_configuration(settings: KubeletSettings) -> dict[str, object]:
    """The fields that give these settings, as /configz would list them."""

    def texts(amounts: Amounts) -> dict[str, str]:
        return {name: str(size) for name, size in amounts.items()}

    return {
        "cpuManagerPolicy": settings.cpu_policy,
        "cpuManagerPolicyOptions": dict(settings.cpu_options),
        "memoryManagerPolicy": settings.memory_policy,
        "topologyManagerPolicy": settings.topology_policy,
        "topologyManagerScope": settings.topology_scope,
        "topologyManagerPolicyOptions": dict(settings.topology_options),
        "reservedSystemCPUs": str(settings.reserved_cpus),
        "kubeReserved": texts(settings.kube_reserved),
        "systemReserved": texts(settings.system_reserved),
        "reservedMemory": [{"numaNode": it.numa_node, "limits": texts(it.limits)} for it in settings.reserved_memory],
        "kubeReservedCgroup": settings.kube_reserved_cgroup,
        "systemReservedCgroup": settings.system_reserved_cgroup,
        "evictionHard": dict(settings.eviction_hard),
        "featureGates": dict(settings.feature_gates),
        "maxPods": settings.max_pods,
        "podsPerCore": settings.pods_per_core,
        "cpuCFSQuota": settings.cpu_cfs_quota,
        "failCgroupV1": settings.fail_cgroup_v1,
    }


def drop_in_paths(root: Root, folder: str) -> Iterator[str]:
    """The drop-ins under a folder, in the kubelet's order: by name, and each subfolder in its turn."""
    subfolders = root.folders(folder)
    for name in sorted(root.names(folder)):
        if name in subfolders:
            yield from drop_in_paths(root, posixpath.join(folder, name))
        elif name.endswith(".conf"):
            yield posixpath.join(folder, name)


def configuration_in(data: bytes, name: str) -> Field:
    return only_configuration(parse_documents(data, name), name)


def only_configuration(documents: Sequence[Field], place: str) -> Field:
    """The one KubeletConfiguration among the documents. kubeadm's own input has other kinds beside it."""
    found = [
        document
        for document in documents
        if isinstance(document.value, dict)
        and document.get("kind").text() in ("", KIND)
        and _KEYS_OF_OTHER_FILES.isdisjoint(document.value)
    ]
    if len(found) == 1:
        return found[0]
    cause = "is empty" if not documents else f"holds {len(found)} configurations" if found else f"is not a {KIND}"
    raise InputError(f"{place}: {cause}; give one in the format of the kubelet's --config file")


def merged_settings(file: Field | None, drop_ins: Sequence[Field], flags: Sequence[Flag]) -> KubeletSettings:
    return _settings(_merged_fields(file, drop_ins, flags))


def _merged_fields(file: Field | None, drop_ins: Sequence[Field], flags: Sequence[Flag]) -> dict[str, Field]:
    fields = with_drop_ins(file_fields(file), drop_ins)
    for key, value in kubelet_flags.configuration_of(flags).items():
        fields[key] = patched(fields.get(key), value) if key == "featureGates" else value
    if file and (written := file.get("evictionHard")).is_set and file.get("mergeDefaultEvictionSettings").boolean():
        fields[_MERGED_KEY] = written._replace(value=list(DEFAULT_EVICTION_HARD.keys() - written.mapping().keys()))
    return fields


def file_fields(file: Field | None) -> dict[str, Field]:
    """The main file's fields, with the default eviction thresholds. A kubelet without a file has none of those."""
    if file is None:
        return {}
    if file.get(CONFIGZ_KEY).is_set:
        return dict(file.get(CONFIGZ_KEY).entries())
    fields, eviction = dict(file.entries()), file.get("evictionHard")
    if not eviction.is_set or file.get("mergeDefaultEvictionSettings").boolean():
        fields["evictionHard"] = eviction._replace(value={**DEFAULT_EVICTION_HARD, **eviction.mapping()})
    return fields


def _settings(fields: Mapping[str, Field]) -> KubeletSettings:
    def get(key: str) -> Field:
        return fields.get(key, Field(None, ""))

    def texts(key: str) -> dict[str, str]:
        return {name: value.text() for name, value in get(key).entries()}

    def count(key: str) -> int:
        return get(key).integer() if get(key).is_set else 0

    return KubeletSettings(
        cpu_policy=get("cpuManagerPolicy").text() or _DEFAULTS.cpu_policy,
        cpu_options=texts("cpuManagerPolicyOptions"),
        memory_policy=get("memoryManagerPolicy").text() or _DEFAULTS.memory_policy,
        topology_policy=get("topologyManagerPolicy").text() or _DEFAULTS.topology_policy,
        topology_scope=get("topologyManagerScope").text() or _DEFAULTS.topology_scope,
        topology_options=texts("topologyManagerPolicyOptions"),
        reserved_cpus=get("reservedSystemCPUs").ids(),
        kube_reserved=get("kubeReserved").amounts(),
        system_reserved=get("systemReserved").amounts(),
        reserved_memory=tuple(map(_reservation, get("reservedMemory").items())),
        kube_reserved_cgroup=get("kubeReservedCgroup").text(),
        system_reserved_cgroup=get("systemReservedCgroup").text(),
        eviction_hard=texts("evictionHard"),
        merged_evictions=frozenset(each.text() for each in get(_MERGED_KEY).items()),
        fail_cgroup_v1=get("failCgroupV1").boolean() if get("failCgroupV1").is_set else None,
        feature_gates={name: value.boolean() for name, value in get("featureGates").entries()},
        max_pods=count("maxPods") or _DEFAULTS.max_pods,
        pods_per_core=count("podsPerCore"),
        cpu_cfs_quota=get("cpuCFSQuota").boolean(default=_DEFAULTS.cpu_cfs_quota),
    )


def _reservation(entry: Field) -> MemoryReservation:
    node = entry.get("numaNode")
    return MemoryReservation(node.integer(highest=MAX_ID) if node.is_set else 0, entry.get("limits").amounts())
