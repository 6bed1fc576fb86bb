"""Which NVIDIA GPUs a container names. This is the only code that looks at a container's environment."""

import re

from numaward.daemon.nri.proto import nri_pb2 as wire
from numaward.model.runtime import NamedGpus

_NO_GPU = {"", "none", "void"}
_CDI_ANNOTATION = "cdi.k8s.io/"  # how CDI devices travelled before they had a field
_CDI_GPU = re.compile(r"(?:[^/=]+\.)?nvidia\.com/(?:gpu|claim)=(.+)")
_DEVICE_NODE = re.compile(r"/dev/nvidia([0-9]{1,4})")


def named_gpus(container: wire.Container) -> NamedGpus:
    visible = _visible_devices(container)
    # The variable takes CDI names too. Anything else in it may be acted on by the legacy hook.
    plain = [name for name in visible if not _CDI_GPU.fullmatch(name)]
    cdi = [*visible, *(device.name for device in container.cdi_devices)]
    for key in sorted(container.annotations):
        if key.startswith(_CDI_ANNOTATION):
            cdi += container.annotations[key].split(",")
    names = plain + [match[1] for name in cdi if (match := _CDI_GPU.fullmatch(name))]
    minors = {int(match[1]) for node in container.linux.devices if (match := _DEVICE_NODE.fullmatch(node.path))}
    return NamedGpus(tuple(dict.fromkeys(names)), tuple(sorted(minors)), legacy_hook=bool(plain))


def _visible_devices(container: wire.Container) -> list[str]:
    value = _setting(container, b"NVIDIA_VISIBLE_DEVICES=")
    if value is None:
        # The hook takes this for an image from before the variable, and gives it every GPU.
        old_image = _setting(container, b"CUDA_VERSION=") and not _setting(container, b"NVIDIA_REQUIRE_CUDA=")
        return ["all"] if old_image else []
    names = (name.strip() for name in value.decode(errors="replace").split(","))
    return [name for name in names if name not in _NO_GPU]


def _setting(container: wire.Container, prefix: bytes) -> bytes | None:
    """The last one counts: an image's `all` comes before the device plugin's choice."""
    entries = reversed(container.environment)
    return next((entry.removeprefix(prefix) for entry in entries if entry.startswith(prefix)), None)
