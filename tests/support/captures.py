"""The captured and generated machines in the shared folder, each read once."""

import functools

from numaward.host.archive import open_root
from numaward.host.topology import read_machine
from tests.support.needs import shared


@functools.cache
def captured_machine(archive_name):
    generated = shared("kubelet-reference/machines") / archive_name
    return read_machine(open_root(generated if generated.exists() else shared(f"machines/{archive_name}")))
