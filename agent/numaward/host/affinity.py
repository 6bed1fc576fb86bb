"""Sets the calling thread's NUMA memory policy, which survives exec and passes to children.

https://man7.org/linux/man-pages/man2/set_mempolicy.2.html
"""

import ctypes
import errno
import os
import platform

from numaward.model.idset import IdSet

# The C library has no wrapper, and libnuma is often not installed.
_SET_MEMPOLICY = {"x86_64": 238, "aarch64": 237, "riscv64": 237, "loongarch64": 237, "ppc64le": 261, "s390x": 270}
_PREFERRED, _BIND, _PREFERRED_MANY = 1, 2, 5
_WORD_BITS = 64


def set_memory_policy(nodes: IdSet, *, bind: bool) -> None:
    """Prefer these NUMA nodes for new memory, or with `bind` allow no others. Raises OSError."""
    if (number := _SET_MEMPOLICY.get(platform.machine())) is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    preferred = _PREFERRED if len(nodes) == 1 else _PREFERRED_MANY
    mode = _BIND if bind else preferred
    words = [(nodes.bits >> shift) % 2**_WORD_BITS for shift in range(0, nodes.bits.bit_length(), _WORD_BITS)]
    mask = (ctypes.c_uint64 * len(words))(*words)
    size = ctypes.c_ulong(len(words) * _WORD_BITS + 1)  # the kernel reads one bit fewer than it is told
    if ctypes.CDLL(None, use_errno=True).syscall(ctypes.c_long(number), ctypes.c_long(mode), mask, size):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
