import pytest

from numaward.host.archive import read_archive
from numaward.host.proc.threads import read_affinity, read_migrations, read_stat
from numaward.host.root import MemoryRoot
from numaward.snapshot.recording import RecordingRoot, pack

THREAD = "proc/7/task/8"


def replay(recording, folder):
    (folder / "node.tar.xz").write_bytes(b"".join(pack([*recording.entries(), *recording.thread_entries()], 0)))
    return read_archive(folder / "node.tar.xz")


@pytest.mark.parametrize(
    "path",
    [
        "proc/7/environ",
        "proc/7/cmdline",
        "proc/7/task/8/cmdline",
        "proc/cmdline",
        "var/lib/kubelet/config.yaml",
        "var/log/containers/a.log",
        "sys/class/dmi/id/product_serial",
        "sys/devices/system/cpu/../../../../proc/7/environ",
    ],
)
def test_a_reader_cannot_bring_in_a_file_that_is_not_allowed(path, tmp_path):
    node = MemoryRoot({"proc/7/environ": "secret", path: "secret"})
    recording = RecordingRoot(node)
    assert node.read(path) == "secret"
    assert recording.read(path) is None
    assert (recording.refused, list(recording.entries())) == ({path}, [])


def test_a_thread_keeps_its_figures_but_not_its_name(tmp_path):
    node = MemoryRoot(
        {
            f"{THREAD}/stat": f"8 (se)cret) S {' '.join(map(str, range(1, 50)))}\n",
            f"{THREAD}/sched": "secret (8, #threads: 1)\nse.nr_migrations   :   12\n",
            f"{THREAD}/status": "Name:\tsecret\nUid:\t1000\nCpus_allowed_list:\t2-3\n",
        }
    )
    recording, readers = RecordingRoot(node), (read_stat, read_migrations, read_affinity)
    for read in readers:
        read(recording, THREAD)
    again = replay(recording, tmp_path)
    assert [read(again, THREAD) for read in readers] == [read(node, THREAD) for read in readers]
    assert read_stat(again, THREAD).last_cpu == 36
    assert not any("cret" in entry.text for entry in recording.entries())


def test_a_file_is_read_once_so_that_the_replay_sees_what_the_readers_saw(tmp_path):
    files = {"proc/uptime": "1.00"}
    recording = RecordingRoot(MemoryRoot(files))
    recording.read("proc/uptime")
    files["proc/uptime"] = "2.00"
    assert recording.read("proc/uptime") == replay(recording, tmp_path).read("proc/uptime") == "1.00"


def test_listings_keep_files_and_folders_apart(tmp_path):
    top = "sys/fs/cgroup"
    recording = RecordingRoot(MemoryRoot({f"{top}/cgroup.controllers": "cpu", f"{top}/odd\udcff\nname/cpu.max": "max"}))
    names = recording.names(top)
    again = replay(recording, tmp_path)
    assert (again.names(top), again.folders(top)) == (names, ["odd\udcff\nname"])
