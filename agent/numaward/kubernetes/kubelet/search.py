"""Finds the kubelet under a root: its process, its configuration, its socket and the version in its program file."""

import functools
import os
import posixpath
import re
import stat
from pathlib import Path
from typing import NamedTuple

from numaward.host.root import Root
from numaward.kubernetes.kubelet import flags as kubelet_flags
from numaward.kubernetes.kubelet.config import KIND, configuration_in, drop_in_paths, merged_settings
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

# The linker stores a string that the build sets between zero bytes. Go's other strings have none.
_STAMP = re.compile(rb"\0(v1\.[0-9]{2,3}\.[0-9]{1,4}(?:[-+][-+.0-9A-Za-z]{1,60})?)(?=\0)")
_CHUNK_BYTES = 1 << 20
_OVERLAP_BYTES = 128
_MOST_BYTES = 512 << 20


def find_kubelet_settings(root: Root) -> KubeletSettings | None:
    """The kubelet's settings, or None if this root does not show them. Raises InputError for a malformed file."""
    if running := find_process(root):
        _, (_, *arguments) = running
        flags = kubelet_flags.parse_flags(arguments, "the kubelet's command line")
    else:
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


def find_process(root: Root) -> tuple[int, list[str]] | None:
    """The kubelet's PID and command line. Any pod can call its process `kubelet`, so those in pods do not count."""
    for pid in sorted(int(name) for name in root.names("proc") if name.isdecimal()):
        words = (root.read(f"proc/{pid}/cmdline") or "").split("\0")
        if posixpath.basename(words[0]) == "kubelet" and "kubepods" not in (root.read(f"proc/{pid}/cgroup") or ""):
            return pid, words
    return None


def find_socket(root: Root) -> Path | None:
    """The PodResources socket of a live root. One under any other root does not speak for that root's machine."""
    return root.path.absolute() / SOCKET if root.live and root.path and root.exists(SOCKET) else None


def find_kubelet_version(root: Root) -> str | None:
    """The kubelet's version, or None unless the root is live and shows the kubelet's process and program."""
    if not (root.live and root.path and (process := find_process(root))):
        return None
    pid, (started_as, *_) = process
    # `exe` is what really runs, but reading it takes privileges.
    for program in (root.path / f"proc/{pid}/exe", root.path / posixpath.normpath(f"/{started_as}").lstrip("/")):
        try:
            status = program.stat()
            if stat.S_ISREG(status.st_mode) and status.st_size <= _MOST_BYTES:
                return _stamp_of(program, (status.st_ino, status.st_mtime_ns))
        except OSError:
            continue
    return None


@functools.lru_cache(maxsize=1)
def _stamp_of(program: Path, identity: tuple[int, int]) -> str | None:
    """The version stamped into the program, or None if it holds none or several. `identity` keys the cache."""
    stamps: set[bytes] = set()
    with program.open("rb", buffering=0) as file:
        for offset in range(0, os.fstat(file.fileno()).st_size, _CHUNK_BYTES):
            stamps.update(_STAMP.findall(os.pread(file.fileno(), _CHUNK_BYTES + _OVERLAP_BYTES, offset)))
    return stamps.pop().decode() if len(stamps) == 1 else None
