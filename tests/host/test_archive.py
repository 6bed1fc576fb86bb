import tarfile

import pytest

from numaward.host import archive
from numaward.host.archive import open_root
from numaward.model.errors import InputError
from tests.support.machines import write_tree


def pack(tmp_path, compression="", top="."):
    folder = write_tree(tmp_path / "tree", {"sys/a/one": "1\n", "sys/a/two": "2\n"}, {"sys/b": "a"})
    (folder / "sys/empty").mkdir()
    (folder / "sys/same").hardlink_to(folder / "sys/a/one")
    with tarfile.open(tmp_path / "node.tar", f"w:{compression}", format=tarfile.GNU_FORMAT) as packed:
        packed.add(folder, top)
    return tmp_path / "node.tar"


@pytest.mark.parametrize("top", [".", "node-7"])
@pytest.mark.parametrize("compression", ["", "gz", "xz"])
def test_an_archive_reads_like_its_folder(tmp_path, compression, top):
    root = open_root(pack(tmp_path, compression, top))
    assert (root.read("sys/b/two"), root.read("sys/same"), root.folders("sys")) == ("2\n", "1\n", ["a", "empty"])


def test_an_archive_cut_anywhere_is_refused(tmp_path):
    path = pack(tmp_path)
    whole = path.read_bytes()
    for length in range(0, len(whole.rstrip(b"\0")), 256):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="cut short"):
            open_root(path)


@pytest.mark.parametrize(
    ("name", "cause"), [("missing", "No such file"), ("text", "not a tar archive"), (".", "no sys/"), ("x" * 300, "")]
)
def test_what_is_no_root_is_refused_with_the_way_out(tmp_path, name, cause):
    (tmp_path / "text").write_text("hello")
    with pytest.raises(InputError, match=f"{cause}.*give a folder"):
        open_root(tmp_path / name)


@pytest.mark.parametrize("limit", ["MAX_ARCHIVE_BYTES", "MAX_ARCHIVE_ENTRIES"])
def test_an_archive_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(archive, limit, 3)
    with pytest.raises(InputError, match="unpack it and pass the folder"):
        open_root(pack(tmp_path))


def test_an_archive_nested_too_deep_is_refused(tmp_path):
    with tarfile.open(tmp_path / "deep.tar", "w") as packed:
        packed.addfile(tarfile.TarInfo("sys/fs/cgroup/" + "a/" * 3000 + "cpu.max"))
    with pytest.raises(InputError, match="nest over 100 deep"):
        open_root(tmp_path / "deep.tar")
