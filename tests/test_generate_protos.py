import shutil
import subprocess
import sys

from tests.support.needs import REPOSITORY


def generate(repository, *flags):
    command = [sys.executable, repository / "tools" / "generate_protos.py", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_check_fails_until_the_code_is_generated_again(tmp_path):
    shutil.copytree(REPOSITORY / "proto", tmp_path / "proto")
    (tmp_path / "tools").mkdir()
    shutil.copy(REPOSITORY / "tools" / "generate_protos.py", tmp_path / "tools")
    orphan = tmp_path / "agent" / "gone_pb2.py"
    orphan.parent.mkdir()
    orphan.touch()

    checked = generate(tmp_path, "--check")
    assert checked.returncode == 1
    assert "podresources_pb2.pyi" in checked.stderr
    assert orphan.exists()

    assert generate(tmp_path).returncode == 0
    assert not orphan.exists()
    assert generate(tmp_path, "--check").returncode == 0
