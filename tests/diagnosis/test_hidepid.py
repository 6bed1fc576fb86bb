import pytest

from numaward.snapshot.capture import archive_of, capture
from tests.support.commands import run_json
from tests.support.nodes import Node


@pytest.mark.parametrize(("options", "named"), [("rw,gid=27,hidepid=invisible", True), ("rw,hidepid=off", False)])
def test_missing_threads_are_put_down_to_hidepid(tmp_path, options, named):
    roots = []
    for seconds in (100, 110):
        node = Node()
        node.container(seconds=seconds)
        node.files |= {"proc/uptime": f"{seconds} 0", "proc/self/mounts": f"proc /host/proc proc {options} 0 0\n"}
        roots.append(node.root())
    (saved := tmp_path / "node.tar.xz").write_bytes(archive_of(capture(roots[1], 0, earlier=roots[0])))
    reasons = str(run_json("diagnose", "--root", saved)["not_measurable"])
    assert ("no threads" in reasons, "hidepid=invisible" in reasons, "supplementalGroups" in reasons) == (
        True,
        named,
        named,
    )
