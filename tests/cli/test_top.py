import contextlib
import fcntl
import os
import pty
import select
import signal
import subprocess
import termios
import time
from xml.etree import ElementTree

import pytest

from numaward.model.observation import PlacementFacts
from numaward.sampling.windows import WindowMaker
from sick_node import SNAPSHOT
from tests.support.cgroups import real_cgroup
from tests.support.commands import NUMAWARD, refusal, run, run_json
from tests.support.machines import write_tree
from tests.support.nodes import sample_of
from tests.support.stories import Story

ENTER_SCREEN, LEAVE_SCREEN, SHOW_CURSOR = "\x1b[?1049h", "\x1b[?1049l", "\x1b[?25h"


class Terminal:
    def __init__(self, ours, theirs):
        self.ours, self.theirs = ours, theirs

    def read_until(self, text):
        seen, deadline = b"", time.monotonic() + 60
        while text.encode() not in seen:
            assert time.monotonic() < deadline, seen
            seen += os.read(self.ours, 65536) if select.select([self.ours], [], [], 1)[0] else b""
        return seen.decode(errors="replace")


@contextlib.contextmanager
def in_terminal(*arguments):
    terminal = Terminal(*pty.openpty())
    termios.tcsetwinsize(terminal.ours, (24, 80))
    terminal.modes = termios.tcgetattr(terminal.theirs)
    terminal.process = subprocess.Popen(
        [*NUMAWARD, "top", *map(str, arguments)],
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal.theirs),
        env=os.environ | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"},
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    try:
        yield terminal
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.ours)
        os.close(terminal.theirs)


def test_json_of_the_example():
    document = run_json("top", "--root", SNAPSHOT)
    api, index = document["containers"][:2]
    assert (api["pod"], api["used_cores"], api["limit_cores"], api["throttled_ratio"]) == ("api-7d9f8", 1.96, 2, 0.96)
    assert (api["remote_ratio"], api["not_measurable"]) == (None, [])
    assert (index["cpus"], index["numa_nodes"], round(index["remote_ratio"], 2)) == ("1-4,33-36", "0", 0.78)
    owners = {each["cpu"]: (each["pool"], each["pod"]) for each in document["cpus"]}
    assert [owners[cpu] for cpu in (32, 33, 63)] == [("reserved", None), ("pinned", "search/index-0"), ("shared", None)]


def test_a_machine_without_a_kubelet_reserves_nothing_and_one_sample_gives_no_rates(tmp_path):
    story = Story()
    story.cgroup("/batch", limit=1)
    document = run_json("top", "--root", write_tree(tmp_path, story.nodes[1].files, story.nodes[1].links))
    assert {(each["pool"], each["busy_ratio"]) for each in document["cpus"]} == {("shared", None)}
    assert {"used_cores", "throttled_ratio", "wait_ratio"} <= set(document["containers"][0]["not_measurable"])


@pytest.mark.parametrize("view", ["text", "svg"])
def test_names_stay_text(tmp_path, view):
    story = Story()
    story.cgroup("/[red]<b>\x1b[2J\n", limit=1)
    done = run("top", "--root", write_tree(tmp_path, story.nodes[1].files, story.nodes[1].links), "-o", view)
    text = "".join(ElementTree.fromstring(done.stdout).itertext()) if view == "svg" else done.stdout
    assert "/[red]<b>?[2J?" in text


@pytest.mark.parametrize("interval", ["0", "soon", "1ms", "2d"])
def test_a_bad_interval(interval):
    assert refusal("top", "--interval", interval).startswith(f'numaward: --interval: "{interval}"')


def test_a_snapshot_is_printed_once_even_on_a_terminal():
    with in_terminal("--root", SNAPSHOT) as terminal:
        assert ENTER_SCREEN not in terminal.read_until("why: numaward diagnose")
        assert terminal.process.wait(30) == 0


@pytest.mark.parametrize(("ending", "status"), [(b"q", 0), (b"\x03", 0), (signal.SIGTERM, 143)])
def test_the_terminal_is_given_back(ending, status):
    with in_terminal("--interval", "1h") as terminal:
        assert ENTER_SCREEN in terminal.read_until("q quits")
        assert termios.tcgetattr(terminal.theirs) != terminal.modes
        os.write(terminal.ours, ending) if isinstance(ending, bytes) else terminal.process.send_signal(ending)
        assert SHOW_CURSOR in terminal.read_until(LEAVE_SCREEN)
        assert terminal.process.wait(30) == status
        assert termios.tcgetattr(terminal.theirs) == terminal.modes


@pytest.mark.slow
def test_the_live_view_follows_the_size_and_finds_a_real_limit():
    with real_cgroup() as group, in_terminal("--interval", "500ms") as terminal:
        terminal.read_until("q quits")
        group.limit(0.02).run()
        termios.tcsetwinsize(terminal.ours, (100, 250))
        terminal.read_until(" " * 150 + "\x1b[2mwhy")
        while not any(group.path in line and "limit-too-low" in line for line in frame(terminal)):
            assert group.stat("nr_periods") < 600


def frame(terminal):
    return terminal.read_until("q quits").splitlines()


def test_windows_slide_and_each_sample_is_taken_once():
    def root_after(seconds):
        story = Story(seconds)
        story.threads(story.container(used=seconds), [(seconds, seconds / 4, 3 * seconds, 1)])
        return story.roots()[1]

    maker = WindowMaker(root_after(0), least_seconds=5)
    windows = (maker.advance(root, sample_of(root), PlacementFacts()) for root in map(root_after, range(0, 12, 2)))
    assert next(windows).before is None
    for seconds in (2, 4, 6, 6, 6):
        window = next(windows)
        assert window.after.sample.uptime_seconds - window.before.sample.uptime_seconds == seconds
        (threads,) = window.threads.values()
        assert (threads.seconds, threads.run_ns, threads.wait_ns) == (seconds, seconds * 1e9, seconds * 0.25e9)
        assert (threads.migrations, threads.run_by_cpu) == (3 * seconds, {1: seconds * 1e9})
