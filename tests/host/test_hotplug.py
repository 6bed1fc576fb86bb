import subprocess
import sys

import pytest

from numaward.host import hotplug
from tests.support.machines import machine_tree, write_tree
from tests.support.needs import lacking, program, superuser

# The kernel passes on a uevent that root sends it, to the listeners of that network namespace alone.
WATCH_AND_SEND = r"""
import pathlib, queue, select, socket, struct, sys
from numaward.daemon.machine_watch import MachineWatcher, Pace
from numaward.host import hotplug
from numaward.host.root import DirectoryRoot

def send(path, subsystem):
    body = f"change@{path}\0ACTION=change\0DEVPATH={path}\0SUBSYSTEM={subsystem}\0".encode()
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15) as kernel:
        kernel.sendto(struct.pack("IHHII", 16 + len(body), 16, 1, 0, 0) + body, (0, 0))

events = hotplug.listen()
for path, subsystem in [("/devices/virtual/net/veth0", "net"), ("/devices/system/cpu/cpu1", "cpu")]:
    send(path, subsystem)
    assert select.select([events], [], [], 20)[0]
    print(events.take())

folder, changes = pathlib.Path(sys.argv[1]), queue.Queue()
root = DirectoryRoot(folder)
root.live = True
watcher = MachineWatcher(root, changes.put, print, Pace(poll=999, rescan=999, debounce=0.05))
watcher.start()
(folder / "sys/devices/system/cpu/isolated").write_text("3\n")
send("/devices/system/cpu/cpu3", "cpu")
while not (isolated := changes.get(timeout=20).isolated_cpus):
    pass
print(isolated)
watcher.stop()
"""


def test_a_kernel_event_refreshes_the_machine_but_a_pods_interface_does_not(tmp_path):
    superuser()
    isolated = [program("unshare"), "--net"]
    if subprocess.run([*isolated, "true"]).returncode or not hotplug.listen():
        lacking("needs network namespaces and libudev")
    command = [*isolated, sys.executable, "-c", WATCH_AND_SEND, write_tree(tmp_path, *machine_tree())]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.stdout.split() == ["False", "True", "3"], done.stderr


def test_a_missing_libudev_is_no_error(monkeypatch):
    loader = pytest.importorskip("pyudev._ctypeslib.utils")
    monkeypatch.setattr(loader, "find_library", lambda name: None)
    assert hotplug.listen() is None
