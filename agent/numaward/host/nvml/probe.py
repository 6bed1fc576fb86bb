"""The child process that talks to the NVIDIA driver. It is run as a script and imports nothing of ours.

It prints a JSON object a line, either a GPU's facts or `{"problem": text}`, so that what it learnt before a hang
or a crash is kept. Its one argument is the number of seconds after which it ends itself.
"""

import json
import signal
import sys
from collections.abc import Callable
from typing import Any

import pynvml

_CPU_WORDS, _NODE_WORDS = 8192 // 64, 1024 // 64  # Linux's limits
_LINK_TO_GPU, _LINK_TO_SWITCH, _LINK_TO_UNKNOWN = 0, 2, 0xFF

_NO_DRIVER = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
_BROKEN_GPU = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED)


def main() -> None:
    signal.alarm(int(sys.argv[1]))  # in case the parent is killed while the driver hangs
    try:
        pynvml.nvmlInit()
        try:
            for index in range(pynvml.nvmlDeviceGetCount()):
                _report_gpu(index)
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        if error.value not in _NO_DRIVER:
            _emit({"problem": str(error)})


def _report_gpu(index: int) -> None:
    try:
        _emit(_facts(pynvml.nvmlDeviceGetHandleByIndex(index)))
    except pynvml.NVMLError as error:
        if error.value != pynvml.NVML_ERROR_NO_PERMISSION:  # a GPU that this container was not given
            _emit({"problem": f"GPU {index}: {error}"})


def _facts(gpu: object) -> dict[str, object]:
    links = [link for link in range(pynvml.NVML_NVLINK_MAX_LINKS) if _ask(pynvml.nvmlDeviceGetNvLinkState, gpu, link)]
    far_kinds = {link: _ask(pynvml.nvmlDeviceGetNvLinkRemoteDeviceType, gpu, link) for link in links}
    far_ends = [
        _ask(pynvml.nvmlDeviceGetNvLinkRemotePciInfo, gpu, link)
        for link, kind in far_kinds.items()
        if kind in (_LINK_TO_GPU, _LINK_TO_UNKNOWN, None)  # where the driver cannot tell, the address will
    ]
    return {
        "bus_id": pynvml.nvmlDeviceGetPciInfo(gpu).busId,
        "uuid": _ask(pynvml.nvmlDeviceGetUUID, gpu),
        "model": _ask(pynvml.nvmlDeviceGetName, gpu),
        "cpu_affinity": _members(_ask(pynvml.nvmlDeviceGetCpuAffinity, gpu, _CPU_WORDS)),
        "memory_affinity": _members(
            _ask(pynvml.nvmlDeviceGetMemoryAffinity, gpu, _NODE_WORDS, pynvml.NVML_AFFINITY_SCOPE_NODE)
        ),
        "memory_node": _ask(pynvml.nvmlDeviceGetNumaNodeId, gpu),
        "nvlink_bus_ids": sorted({end.busId for end in far_ends if end is not None}),
        "nvswitch_links": list(far_kinds.values()).count(_LINK_TO_SWITCH),
        "mig_uuids": _mig_uuids(gpu),
    }


def _mig_uuids(gpu: object) -> list[str]:
    mode = _ask(pynvml.nvmlDeviceGetMigMode, gpu)
    if not mode or mode[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
        return []
    slots = range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, gpu) or 0)
    handles = filter(None, (_ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu, slot) for slot in slots))
    return [uuid for handle in handles if (uuid := _ask(pynvml.nvmlDeviceGetUUID, handle))]


def _ask(call: Callable[..., Any], *arguments: object) -> Any:
    """The result of an NVML call, or None where this driver or this GPU has no answer."""
    try:
        return call(*arguments)
    except pynvml.NVMLError as error:
        if error.value in _BROKEN_GPU:
            raise
        return None
    except UnicodeDecodeError:  # the binding takes the driver's text for UTF-8
        return None


def _members(words: list[int] | None) -> list[int]:
    return [64 * index + bit for index, word in enumerate(words or ()) for bit in range(64) if word >> bit & 1]


def _emit(line: dict[str, object]) -> None:
    print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
