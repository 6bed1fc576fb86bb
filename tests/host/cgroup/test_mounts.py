import subprocess
import sys

import pytest

from tests.support.needs import program, superuser

MOUNT = """
mount --no-mtab --mkdir -t tmpfs none "$0/sys/fs/cgroup"
mount --no-mtab --mkdir -t tmpfs -o "$2" none "$0/sys/fs/cgroup/cpu"
mount --no-mtab -o "remount,$1" "$0/sys/fs/cgroup"
exec "$3" -c "$4" "$0"
"""
ASK = """
import pathlib, sys
from numaward.host.cgroup.mounts import writable_cgroups
from numaward.host.root import DirectoryRoot
print(writable_cgroups(DirectoryRoot(pathlib.Path(sys.argv[1]))))
"""


@pytest.mark.parametrize(("top", "below", "found"), [("ro", "rw", True), ("ro", "ro", False), ("rw", "rw", False)])
def test_a_writable_controller_under_a_read_only_mount_is_found(tmp_path, top, below, found):
    superuser()
    command = [program("unshare"), "--mount", "sh", "-ec", MOUNT, tmp_path, top, below, sys.executable, ASK]
    told = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
    assert told == str(tmp_path / "sys/fs/cgroup/cpu" if found else None)
