"""Runs the command line as a user does, and returns its exit status and its output.

`run` calls the real entry point in this process, because starting Python costs more than most commands do. `spawn`
starts a process, for tests of the process itself: its imports, its signals or its interpreter's settings.
"""

import contextlib
import functools
import json
import logging
import os
import resource
import subprocess
import sys
import tempfile
import threading
from unittest import mock

from numaward.cli.main import main

NUMAWARD = [sys.executable, "-m", "numaward"]

_OWN_THEIR_PROCESS = ("serve", "exec")  # they set signal handlers, or replace the program


def spawn(*arguments, stdin=None, env=None, timeout=120):
    command = [*NUMAWARD, *map(str, arguments)]
    return subprocess.run(
        command, input=stdin or "", capture_output=True, text=True, env=_environment(env), timeout=timeout
    )


def run(*arguments, stdin=None, env=None):
    """Like `spawn`, but an exception that escapes from the command fails the test with its traceback."""
    if arguments and arguments[0] in _OWN_THEIR_PROCESS:
        return spawn(*arguments, stdin=stdin, env=env)
    argv = ["numaward", *map(str, arguments)]
    with _file(stdin or "") as given, _file() as stdout, _file(errors="backslashreplace") as stderr:
        with (
            mock.patch.multiple(sys, argv=argv, stdin=given, stdout=stdout, stderr=stderr),
            mock.patch.dict(os.environ, _environment(env)),
            _as_a_new_process(),
        ):
            try:
                main()
            except SystemExit as ending:
                status = ending.code or 0
        return subprocess.CompletedProcess(argv, status, _contents(stdout), _contents(stderr))


def run_json(*arguments, status=0, **options):
    done = run(*arguments, "-o", "json", **options)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def refusal(*arguments, status=2, **options):
    """The one line of a command that must fail without printing a result."""
    done = run(*arguments, **options)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    (line,) = done.stderr.splitlines()
    return line


def _environment(overrides):
    return os.environ | {"COLUMNS": "100"} | (overrides or {})


@contextlib.contextmanager
def _file(text="", errors="strict"):
    """A standard stream. It is a real file, because commands also use its descriptor and its bytes."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors=errors) as file:
        file.write(text)
        file.seek(0)
        yield file


def _contents(file):
    file.seek(0)
    return file.read()


@contextlib.contextmanager
def _as_a_new_process():
    """Empty caches before and after, warnings on standard error, and the limit on open files put back."""
    warnings = logging.StreamHandler()
    warnings.setLevel(logging.WARNING)
    thread = threading.get_ident()  # an agent on other threads of this process logs too
    warnings.addFilter(lambda record: record.thread == thread)
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    _clear_caches()
    logging.root.addHandler(warnings)
    try:
        yield
    finally:
        logging.root.removeHandler(warnings)
        _clear_caches()
        resource.setrlimit(resource.RLIMIT_NOFILE, open_files)


def _clear_caches():
    cached_function = type(functools.cache(print))
    for name, module in list(sys.modules.items()):
        if name.startswith("numaward."):
            for value in list(vars(module).values()):
                if isinstance(value, cached_function):
                    value.cache_clear()
