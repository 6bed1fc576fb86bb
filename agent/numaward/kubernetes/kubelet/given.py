"""Reads the settings that a user names, in any format, and lays a patch over the node's present ones."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from numaward.host.root import DirectoryRoot
from numaward.kubernetes.documents.fields import Field
from numaward.kubernetes.documents.reader import as_text, is_folder, name_of, read_bytes
from numaward.kubernetes.kubelet import config, distributions
from numaward.kubernetes.kubelet import flags as kubelet_flags
from numaward.kubernetes.kubelet.config import CONFIGZ_KEY, KIND, MAX_FILE_BYTES
from numaward.kubernetes.kubelet.distributions import Format, Section
from numaward.kubernetes.kubelet.drop_ins import overruled_fields
from numaward.kubernetes.kubelet.flag_names import unknown_flags
from numaward.kubernetes.kubelet.flags import Flag
from numaward.kubernetes.kubelet.strictness import FIELDS, ignored_fields, missing_header, spellings, wrong_types
from numaward.model.errors import InputError
from numaward.model.gaps import Gap
from numaward.model.pod import CPU, MEMORY
from numaward.model.preflight import PresentNode, Proposal
from numaward.model.quantity import ZERO, Quantity
from numaward.model.settings import KubeletSettings, MemoryReservation

_ADDED_FLAGS = re.compile(r"^(export\s+)?KUBELET_(EXTRA|KUBEADM)_ARGS=", re.MULTILINE)
_MAIN_FILE = "kubelet.conf"  # OpenShift's and kOps'; any other *.conf alone is a drop-in
_EVICTED_MEMORY = "memory.available"
_FLAGS_PATCH, _DROP_IN = Format("a file of flags", ""), Format("a drop-in", "")


@dataclass
class GivenSettings:
    """The layers of --kubelet-config or --policy."""

    file: Field | None = None
    drop_ins: list[Field] = field(default_factory=list)
    flags: list[Flag] = field(default_factory=list)
    formats: list[Format] = field(default_factory=list)  # of the layers that are patches
    wrapped: list[Field] = field(default_factory=list)  # the layers that need no header
    k3s_files: set[str] = field(default_factory=set)  # a later `kubelet-arg` replaces their flags

    @property
    def is_patch(self) -> bool:
        return self.file is None and bool(self.formats)

    def over(self, present: KubeletSettings | None, cpu_policy: str = "") -> KubeletSettings:
        """The settings that result. Where the `present` ones are unknown, a checkpoint may tell `cpu_policy`."""
        if not self.is_patch:
            return config.merged_settings(self.file, self.drop_ins, self.flags)
        cpu_policy = cpu_policy or ("static" if "cpuManagerPolicyOptions" in self._written else "none")
        beneath = config.as_configuration(present or KubeletSettings(cpu_policy=cpu_policy))
        if any(each.replaces_maps for each in self.formats):
            beneath = {key: value for key, value in beneath.items() if key not in self._written - {"featureGates"}}
        file = Field({CONFIGZ_KEY: beneath}, "the node's present settings")
        settings = config.merged_settings(file, self.drop_ins, self.flags)
        if settings.reserved_cpus and any(each.clears_cgroups for each in self.formats):
            settings = replace(settings, kube_reserved_cgroup="", system_reserved_cgroup="")
        if present is None:
            settings = _with_assumed_reservations(settings)
        if self._reserves_memory(present):
            settings = _with_reserved_memory(settings)
        return settings

    def unknown_fields(self, present: KubeletSettings | None) -> tuple[str, ...]:
        """The fields that neither a patch nor the node gives."""
        return tuple(name for name in FIELDS if name not in self._written) if self.is_patch and not present else ()

    def proposal(self, node: PresentNode | None = None, version: str | None = None) -> Proposal:
        """The settings, with what the kubelet, a stricter reader, would make of the files."""
        present = node.settings if node else None
        settings = self.over(present, node.cpu_checkpoint.policy if node and node.cpu_checkpoint else "")
        written = ([] if self.file is None else [self.file]) + self.drop_ins
        layers = [
            (each.get(CONFIGZ_KEY) if each.get(CONFIGZ_KEY).is_set else each, each is not self.file) for each in written
        ]
        own_files = [each for each in written if not each.get(CONFIGZ_KEY).is_set and each not in self.wrapped]
        gaps = []
        if self.is_patch and present is None:
            gaps.append(Gap("patch_base_unknown"))
        elif self._reserves_memory(present) and settings.memory_policy == "Static":
            gaps.append(Gap("reserved_memory_assumed"))
        return Proposal(
            settings,
            fail_cgroup_v1=settings.fail_cgroup_v1,
            blockers=(
                *(fault for layer, drop_in in layers for fault in wrong_types(layer, drop_in=drop_in)),
                *unknown_flags(self.flags, version),
            ),
            warnings=(
                *(slip for layer, drop_in in layers for slip in ignored_fields(layer, drop_in=drop_in)),
                *overruled_fields(config.file_fields(self.file), self.drop_ins),
                *(slip for layer in own_files for slip in missing_header(layer)),
            ),
            unchecked=tuple(gaps),
            assumed_fields=self.unknown_fields(present),
            clears_cpu_checkpoint=any(each.clears_checkpoint for each in self.formats),
        )

    @property
    def _written(self) -> set[str]:
        in_files = {name for name in FIELDS for each in self.drop_ins if spellings(each.mapping(), name)}
        return in_files | kubelet_flags.configuration_of(self.flags).keys()

    def _reserves_memory(self, present: KubeletSettings | None) -> bool:
        by_itself = present is None or any(each.reserves_memory for each in self.formats)
        return (
            self.is_patch
            and by_itself
            and "reservedMemory" not in self._written
            and not (present and present.reserved_memory)
        )


def read_given(paths: Sequence[Path]) -> GivenSettings:
    """Files in any format, folders of drop-ins and files of flags. A second whole file counts as a drop-in."""
    given = GivenSettings()
    files: list[Field] = []
    for path in paths:
        name = name_of(path)
        if is_folder(path):
            found = [path / each for each in config.drop_in_paths(DirectoryRoot(path), "")]
            if not found and len(paths) == 1:
                raise InputError(f"{name}: holds no drop-ins (*.conf); name the configuration file itself")
            given.drop_ins += [config.configuration_in(read_bytes(each, MAX_FILE_BYTES), str(each)) for each in found]
            continue
        data = read_bytes(path, MAX_FILE_BYTES)
        if kubelet_flags.is_flags_file(text := as_text(data)):
            _add_flags(given, text, name, alone=len(paths) == 1)
            continue
        documents = distributions.documents_in(data, name)
        own = any(isinstance(each.value, dict) and each.value.get("kind") == KIND for each in documents)
        sections = [] if own else distributions.sections_in(documents, is_json=text.lstrip().startswith("{"))
        given.flags += distributions.kubeadm_flags(documents) if own else []
        for section in sections:
            _add_section(given, files, section)
        if sections:
            _check_sections(sections, name, alone=len(paths) == 1)
        elif path.suffix == ".conf" and path.name != _MAIN_FILE and len(paths) == 1:
            given.drop_ins.append(_recognised(config.only_configuration(documents, name)))
            given.formats.append(_DROP_IN)
        else:
            files.append(_recognised(config.only_configuration(documents, name)))
    given.file, given.drop_ins = files[0] if files else None, files[1:] + given.drop_ins
    return given


def read_usable(paths: Sequence[Path]) -> GivenSettings:
    """Like `read_given`, but it raises InputError for a bad value, and for a flag that no kubelet has."""
    given = read_given(paths)
    for fault in unknown_flags(given.flags):
        raise InputError(f"{fault.problem}; {fault.way_out}")
    given.over(None)
    return given


def read_kubelet_settings(paths: Sequence[Path]) -> KubeletSettings:
    """The settings with nothing beneath them but the kubelet's defaults, as for the agent's own policy."""
    given = read_usable(paths)
    return config.merged_settings(given.file, given.drop_ins, given.flags)


def _add_flags(given: GivenSettings, text: str, name: str, *, alone: bool) -> None:
    flags = kubelet_flags.parse_flags_file(text, name)
    if alone and not flags:
        raise InputError(f"{name}: holds no flags; give the kubelet's configuration file")
    given.flags += flags
    if _ADDED_FLAGS.search(text) or (alone and (_named_file(flags) or not kubelet_flags.configuration_of(flags))):
        given.formats.append(_FLAGS_PATCH)


def _add_section(given: GivenSettings, files: list[Field], section: Section) -> None:
    if section.resets_flags:
        given.flags = [flag for flag in given.flags if flag.source not in given.k3s_files]
    if section.format is distributions.K3S:
        given.k3s_files.update(flag.source for flag in section.flags)
    given.flags += section.flags
    if section.config and section.format.whole:
        files.append(_recognised(section.config))
        return
    given.formats.append(section.format)
    if section.config:
        given.drop_ins.append(section.config)
        given.wrapped.append(section.config)


def _check_sections(sections: Sequence[Section], name: str, *, alone: bool) -> None:
    form, flags = sections[0].format, [flag for each in sections for flag in each.flags]
    if alone and (flag := _named_file(flags)):
        raise flag.field.error("names further settings; give them with another --kubelet-config")
    if not (form.whole or flags or any(each.config and _has_known_field(each.config) for each in sections)):
        raise InputError(f"{name}: is {form.name} that sets nothing that bears on placement; check the fields' names")


def _named_file(flags: Sequence[Flag]) -> Flag | None:
    return next((flag for flag in flags if flag.name in ("config", "config-dir")), None)


def _has_known_field(document: Field) -> bool:
    return any(spellings(document.mapping(), name) for name in FIELDS)


def _recognised(document: Field) -> Field:
    """The document, unless nothing shows that it is meant for a kubelet. It would read as all defaults."""
    inner = document.get(CONFIGZ_KEY) if document.get(CONFIGZ_KEY).is_set else document
    if document.get("kind").text() == KIND or _has_known_field(inner):
        return document
    way_out = next((slip.way_out for slip in ignored_fields(inner, drop_in=False)), None)
    way_out = way_out or f"give a {KIND}, or a distribution's file that has kubelet settings"
    raise document.error(f"has no kubelet setting that numaward knows; {way_out}")


def _with_assumed_reservations(settings: KubeletSettings) -> KubeletSettings:
    """The settings with the least reservations that let them start, since the distribution may add its own."""
    kube, system = dict(settings.kube_reserved), dict(settings.system_reserved)
    if settings.cpu_policy == "static" and not (settings.reserved_cpus or CPU in {*kube, *system}):
        kube[CPU] = Quantity.of(1)
    missing = sum(each.limits.get(MEMORY, ZERO).milli for each in settings.reserved_memory) - _kept_memory(settings)
    if missing > 0 and not (MEMORY in kube and MEMORY in system):
        side = system if MEMORY in kube else kube
        side[MEMORY] = Quantity(side.get(MEMORY, ZERO).milli + missing)
    return replace(settings, kube_reserved=kube, system_reserved=system)


def _with_reserved_memory(settings: KubeletSettings) -> KubeletSettings:
    if settings.memory_policy != "Static":
        return settings
    return replace(settings, reserved_memory=(MemoryReservation(0, {MEMORY: Quantity(_kept_memory(settings))}),))


def _kept_memory(settings: KubeletSettings) -> int:
    """What reservedMemory must add up to, in thousandths of a byte. A threshold in percent is left out."""
    try:
        evicted = Quantity.parse(settings.eviction_hard.get(_EVICTED_MEMORY, "0"))
    except ValueError:
        evicted = ZERO
    return evicted.milli + sum(
        each.get(MEMORY, ZERO).milli for each in (settings.kube_reserved, settings.system_reserved)
    )
