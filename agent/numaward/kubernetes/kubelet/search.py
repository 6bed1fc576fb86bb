"""Finds the kubelet's configuration under a root: by its process's flags, or else where distributions keep it."""

from __future__ import annotations

import posixpath
from pathlib import Path
from typing import NamedTuple

from numaward.host.root import Root
from numaward.kubernetes.kubelet import flags as kubelet_flags
from numaward.kubernetes.kubelet.config import KIND, configuration_in, drop_in_paths, merged_settings
from numaward.kubernetes.kubelet.flags import Flag
from numaward.model.kubelet import SOCKET
from numaward.model.settings import KubeletSettings


class _Location(NamedTuple):
    file: str = ""
    drop_ins: str = ""


# The narrower paths come first: a node may keep an unused file at kubeadm's.
_USUAL_LOCATIONS = (
    _Location("etc/kubernetes/kubelet/config.json", "etc/kubernetes/kubelet/config.json.d"),  # EKS
    _Location("etc/kubernetes/kubelet/kubelet-config.json"),  # EKS on Amazon Linux 2
    _Location("etc/kubernetes/kubelet/config"),  # Bottlerocket
    _Location("home/kubernetes/kubelet-config.yaml"),  # GKE
    _Location("etc/default/kubeletconfig.json"),  # AKS
    _Location("etc/kubernetes/kubelet.yaml"),  # Talos
    _Location("var/lib/microshift/resources/kubelet/config/config.yaml"),
    _Location(drop_ins="var/lib/rancher/k3s/agent/etc/kubelet.conf.d"),
    _Location(drop_ins="var/lib/rancher/rke2/agent/etc/kubelet.conf.d"),
    _Location("var/lib/kubelet/config.yaml"),  # kubeadm
)
_OPENSHIFT_FILE = "etc/kubernetes/kubelet.conf"  # on kubeadm, this is a kubeconfig
_USUAL_FLAGS_FILES = ("var/lib/kubelet/kubeadm-flags.env", "etc/default/kubelet", "etc/sysconfig/kubelet")


def find_kubelet_settings(root: Root) -> KubeletSettings | None:
    """None when they cannot be learnt under this root. Raises InputError when a file is there but malformed."""
    flags = _running_kubelet_flags(root)
    running = flags is not None
    if flags is None:
        texts = {_name(root, path): root.read(path) or "" for path in _USUAL_FLAGS_FILES}
        flags = [flag for name, text in texts.items() for flag in kubelet_flags.parse_flags_file(text, name)]
    location = _Location(*(kubelet_flags.last_value(flags, name).lstrip("/") for name in ("config", "config-dir")))
    if not running and not location.file:
        usual = _usual_location(root)
        location = _Location(usual.file, location.drop_ins or usual.drop_ins)
        if not any(location) and not kubelet_flags.last_value(flags, "cpu-manager-policy"):
            return None  # these flags may be only a part, beside a file that is out of sight
    if location.drop_ins and not root.exists(location.drop_ins):
        return None
    paths = [location.file] if location.file else []
    paths += drop_in_paths(root, location.drop_ins) if location.drop_ins else []
    documents = []
    for path in paths:
        if (text := root.read(path)) is None:
            return None
        documents.append(configuration_in(text.encode(), _name(root, path)))
    return merged_settings(documents.pop(0) if location.file else None, documents, flags)


def _name(root: Root, path: str) -> str:
    return posixpath.join(root.name, path)


def _usual_location(root: Root) -> _Location:
    for file, drop_ins in _USUAL_LOCATIONS:
        if root.exists(file or drop_ins):
            return _Location(file, drop_ins if drop_ins and root.exists(drop_ins) else "")
    return _Location(_OPENSHIFT_FILE if KIND in (root.read(_OPENSHIFT_FILE) or "") else "")


def _running_kubelet_flags(root: Root) -> list[Flag] | None:
    """Any pod can call its process `kubelet`, so processes in pods are passed over."""
    for pid in sorted(int(name) for name in root.names("proc") if name.isdecimal()):
        program, *arguments = (root.read(f"proc/{pid}/cmdline") or "").split("\0")
        if posixpath.basename(program) == "kubelet" and "kubepods" not in (root.read(f"proc/{pid}/cgroup") or ""):
            return kubelet_flags.parse_flags(arguments, "the kubelet's command line")
    return None


def find_socket(root: Root) -> Path | None:
    """Only on a live root: a socket under any other does not speak for the machine that the root describes."""
    return root.path.absolute() / SOCKET if root.live and root.path and root.exists(SOCKET) else None
