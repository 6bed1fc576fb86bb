import subprocess
import sys

from numaward.cli.main import build
from tests.support.commands import refusal, run
from tests.support.machines import machine_tree, write_tree


def test_help_loads_nothing_slow():
    script = "import sys; from numaward.cli.main import build; build(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "numaward.cli.allocate" in loaded
    assert not {"grpc", "google.protobuf", "yaml", "prometheus_client"} & set(loaded)


def test_an_option_is_read_from_its_variable(tmp_path):
    assert str(tmp_path) in refusal("topology", env={"NUMAWARD_ROOT": str(tmp_path)})
    options = [option for option in build().commands["serve"].params if "--state-dir" in option.opts]
    assert [option.envvar for option in options] == ["NUMAWARD_STATE_DIR"]


def test_a_usage_error_is_one_line_that_points_to_help():
    assert refusal("topology", "--rot", "/").endswith("see `numaward topology --help`")


def test_control_characters_in_a_message_stay_text():
    assert "\x1b" not in refusal("topology", "--root", "/absent\x1b[2J")


def test_a_terminal_without_unicode_gets_a_drawing(tmp_path):
    done = run("topology", "--root", write_tree(tmp_path, *machine_tree()), env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")
