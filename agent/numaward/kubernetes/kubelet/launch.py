"""Finds how the kubelet under a root was started: its flags, its files and its folder, on each distribution."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from string import Template
from typing import NamedTuple

from numaward.host.root import Root
from numaward.kubernetes.documents.reader import parse_documents
from numaward.kubernetes.kubelet.config import KIND, drop_in_paths
from numaward.kubernetes.kubelet.distributions import K3S, k3s_flag, section_of
from numaward.kubernetes.kubelet.flags import Flag, last_value, parse_flags, parse_flags_file
from numaward.model.errors import InputError


class Launch(NamedTuple):
    """Its paths are under the root."""

    file: str = ""
    drop_ins: str = ""
    folder: str = ""  # --root-dir, where it is not the usual one
    flags: Sequence[Flag] = ()
    complete: bool = False  # the flags are all that there are, so a kubelet without a file has none
    reserves_in: str = ""  # where the reservations must be, if the file has none
    unseen: str = ""  # a path that may hold flags, and cannot be read


_OPENSHIFT_DROP_INS = "etc/openshift/kubelet.conf.d"
_OPENSHIFT = Launch("etc/kubernetes/kubelet.conf", _OPENSHIFT_DROP_INS, reserves_in=_OPENSHIFT_DROP_INS)
_OPENSHIFT_SIZES = "etc/node-sizing.env"  # it becomes --system-reserved, up to 4.21
_KUBESPRAY = Launch("etc/kubernetes/kubelet-config.yaml")
# The narrower paths come first: a node may keep an unused file at kubeadm's.
_USUAL = (
    Launch("etc/kubernetes/kubelet/config.json", "etc/kubernetes/kubelet/config.json.d"),  # EKS
    Launch("etc/kubernetes/kubelet/kubelet-config.json"),  # EKS on Amazon Linux 2
    Launch("etc/kubernetes/kubelet/config"),  # Bottlerocket
    Launch("home/kubernetes/kubelet-config.yaml"),  # GKE
    Launch("etc/default/kubeletconfig.json"),  # AKS
    Launch("etc/kubernetes/kubelet.yaml"),  # Talos
    Launch("var/lib/microshift/resources/kubelet/config/config.yaml"),
    Launch("run/k0s/kubelet/config.yaml", folder="var/lib/k0s/kubelet"),
    Launch("var/lib/k0s/kubelet-config.yaml", folder="var/lib/k0s/kubelet"),  # earlier k0s
    _KUBESPRAY,
    Launch("var/lib/kubelet/config.yaml"),  # kubeadm
)
_FLAGS_FILES = ("var/lib/kubelet/kubeadm-flags.env", "etc/default/kubelet", "etc/sysconfig/kubelet")
_UNIT_DROP_INS = "etc/systemd/system/kubelet.service.d"
_EXTRA_ARGS = "KUBELET_EXTRA_ARGS="
_KUBESPRAY_FLAGS = "etc/kubernetes/kubelet.env"
_SNAP = {"SNAP_DATA": "/var/snap/microk8s/current", "SNAP_COMMON": "/var/snap/microk8s/common"}
_MICROK8S_FLAGS = "var/snap/microk8s/current/args/kubelet"
_K3S_PROGRAMS = ("k3s", "k3s-server", "k3s-agent")


def find_launch(root: Root) -> Launch:
    """From the running process if it can be seen, and else from the usual files. Raises InputError."""
    _, words = find_process(root, ("kubelet", "kubelite", *_K3S_PROGRAMS)) or (0, [""])
    program = posixpath.basename(words[0])
    if program == "kubelet":
        return _with_flags(Launch(complete=True), parse_flags(words[1:], "the kubelet's command line"))
    if program in _K3S_PROGRAMS:
        return _rancher(root, "k3s", words)
    if program == "kubelite" or root.read(_MICROK8S_FLAGS):
        return _microk8s(root, last_value(parse_flags(words, ""), "kubelet-args-file").lstrip("/"))
    for name in ("k3s", "rke2"):
        if any(drop_in_paths(root, _rancher_drop_ins(name))):
            return _rancher(root, name, ())
    usual = _usual(root)
    kubespray = usual.file == _KUBESPRAY.file or root.read(_KUBESPRAY_FLAGS)
    flags = [flag for path in ([_KUBESPRAY_FLAGS] if kubespray else _FLAGS_FILES) for flag in _flags_in(root, path)]
    flags += [] if kubespray else _unit_extra_args(root)
    if usual.file == _OPENSHIFT.file and not usual.drop_ins:
        sizes = re.findall(r"^SYSTEM_RESERVED_(CPU|MEMORY)=(\S+)", root.read(_OPENSHIFT_SIZES) or "", re.MULTILINE)
        flags += [Flag("system-reserved", f"{name.lower()}={size}", f"/{_OPENSHIFT_SIZES}") for name, size in sizes]
    if last_value(flags, "config").lstrip("/") not in ("", usual.file):
        usual = Launch()
    return _with_flags(usual._replace(complete=bool(last_value(flags, "cpu-manager-policy"))), flags)


def find_process(root: Root, programs: Sequence[str] = ("kubelet",)) -> tuple[int, list[str]] | None:
    """The PID and command line of a process outside the pods, since any pod can call its process `kubelet`.

    The first of `programs` is preferred to the others.
    """
    other = None
    for pid in sorted(int(name) for name in root.names("proc") if name.isdecimal()):
        words = (root.read(f"proc/{pid}/cmdline") or "").split("\0")
        words = [*words[0].split(), *words[1:]] or [""]  # K3s rewrites its command line as one word
        program = posixpath.basename(words[0])
        if program not in programs or (program == "k3s" and {"server", "agent"}.isdisjoint(words[1:3])):
            continue
        if "kubepods" not in (root.read(f"proc/{pid}/cgroup") or ""):
            if program == programs[0]:
                return pid, words
            other = other or (pid, words)
    return other


def root_dir(flags: Sequence[Flag]) -> str:
    return _path(flags, "root-dir")


def _path(flags: Sequence[Flag], name: str) -> str:
    return posixpath.normpath(f"/{last_value(flags, name)}").lstrip("/")


def _with_flags(launch: Launch, flags: Sequence[Flag]) -> Launch:
    return launch._replace(
        file=_path(flags, "config") or launch.file,
        drop_ins=_path(flags, "config-dir") or launch.drop_ins,
        folder=root_dir(flags) or launch.folder,
        flags=flags,
    )


def _flags_in(root: Root, path: str) -> list[Flag]:
    return parse_flags_file(root.read(path) or "", posixpath.join(root.name, path))


def _unit_extra_args(root: Root) -> list[Flag]:
    """The last KUBELET_EXTRA_ARGS in the unit's drop-ins. To systemd, one in an environment file beats them all."""
    if any(re.search(f"^{_EXTRA_ARGS}", root.read(path) or "", re.MULTILINE) for path in _FLAGS_FILES):
        return []
    flags: list[Flag] = []
    for name in sorted(each for each in root.names(_UNIT_DROP_INS) if each.endswith(".conf")):
        path = f"{_UNIT_DROP_INS}/{name}"
        for line in re.findall(r"^Environment=(.+)", (root.read(path) or "").replace("\\\n", " "), re.MULTILINE):
            with suppress(ValueError):  # systemd too skips a line with an open quote
                for value in (each for each in shlex.split(line) if each.startswith(_EXTRA_ARGS)):
                    flags = parse_flags(shlex.split(value.removeprefix(_EXTRA_ARGS)), posixpath.join(root.name, path))
    return flags


def _usual(root: Root) -> Launch:
    """The first usual file that is there. An empty folder in its place is what mounting a missing path leaves."""

    def is_file(path: str) -> bool:
        return root.exists(path) and posixpath.basename(path) not in root.folders(posixpath.dirname(path))

    found = next((each for each in _USUAL if is_file(each.file)), None)
    if not found and KIND in (root.read(_OPENSHIFT.file) or ""):  # on kubeadm, that is a kubeconfig
        found = _OPENSHIFT
    found = found or Launch()
    return found if found.drop_ins and any(drop_in_paths(root, found.drop_ins)) else found._replace(drop_ins="")


def _microk8s(root: Root, named: str) -> Launch:
    path = next((each for each in (named, _MICROK8S_FLAGS) if each and root.read(each) is not None), None)
    if path is None:
        return Launch(unseen=named or _MICROK8S_FLAGS)
    flags = [each._replace(value=Template(each.value).safe_substitute(_SNAP)) for each in _flags_in(root, path)]
    return _with_flags(Launch(complete=True), flags)


def _rancher_drop_ins(name: str, data: str = "") -> str:
    return f"{data.strip('/') or f'var/lib/rancher/{name}'}/agent/etc/kubelet.conf.d"


def _rancher(root: Root, name: str, running: Sequence[str]) -> Launch:
    """K3s or RKE2: `kubelet-arg` in its files and then in its command line, over its drop-ins."""
    shown = [word for word in running if word.startswith("-")]
    words = running if shown else list(_unit_words(root, name))  # K3s hides its arguments once it has started
    own = parse_flags([{"-c": "--config", "-d": "--data-dir"}.get(word, word) for word in words], f"{name}'s arguments")
    main = last_value(own, "config").lstrip("/") or f"etc/rancher/{name}/config.yaml"
    if last_value(own, "config") and root.read(main) is None:
        return Launch(unseen=main)
    if running and not (words or root.exists("etc/rancher")):
        return Launch(unseen=main)
    further = sorted(each for each in root.names(f"{main}.d") if each.lower().endswith((".yaml", ".yml")))
    flags: list[Flag] = []
    data = ""
    for path in (main, *(f"{main}.d/{each}" for each in further)):
        if (text := root.read(path)) is None and root.exists(path):
            return Launch(unseen=path)
        for document in parse_documents((text or "").encode(), posixpath.join(root.name, path)):
            data = document.get("data-dir").text() or data
            if section := section_of(document, K3S):
                flags = [*([] if section.resets_flags else flags), *section.flags]
    flags += [k3s_flag(each.value, each.source) for each in own if each.name == "kubelet-arg"]
    drop_ins = _rancher_drop_ins(name, last_value(own, "data-dir") or data)
    launch = _with_flags(Launch(complete=root.exists(posixpath.dirname(drop_ins)) or bool(flags)), flags)
    # From 1.32 it copies the files that `config` and `config-dir` name among its own drop-ins.
    return launch._replace(file="", drop_ins=drop_ins) if any(drop_in_paths(root, drop_ins)) else launch


def _unit_words(root: Root, name: str) -> Iterator[str]:
    for unit in (name, f"{name}-agent", f"{name}-server"):
        path = f"etc/systemd/system/{unit}.service"
        commands = re.findall(r"^ExecStart=(.+)", (root.read(path) or "").replace("\\\n", " "), re.MULTILINE)
        try:
            yield from shlex.split(commands[-1]) if commands else ()
        except ValueError:
            raise InputError(f"{posixpath.join(root.name, path)}: a quote in ExecStart is never closed") from None
