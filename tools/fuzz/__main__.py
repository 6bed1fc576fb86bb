"""Fuzzes each target in a process of its own. It goes on past a find, and keeps one input for each place that fails."""

from __future__ import annotations

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

# Changing bytes seldom makes a document that still parses, so most changes put one of these in a value's place.
_VALUE = re.compile(rb'"[^"\n]*"(?!:)|\[[^\[\]\n]*\]|\{[^{}\n]*\}|(?<![\w./-])[\w./-]++(?!"?:)')
_ODD_VALUES = [
    *b"0 -1 1 0.5 65535 65536 2147483647 18446744073709551615 1e100 1e308 1e999 NaN".split(),
    *b'null true "" "x" [] {} [[]]'.split(),
    *(b"[null]", b'{"": null}', b'"\\ud800"', b'"\\u0000"', b'"0-65535"', b'"-1"', b"9" * 400, b"9" * 5000, b""),
]
_SECONDS_FOR_ONE_INPUT = 30


def mutate(data: bytes, most: int, seed: int) -> bytes:
    chance, values = random.Random(seed), list(_VALUE.finditer(data))
    if not values or chance.random() < 0.3:
        return atheris.Mutate(data, most)
    old = chance.choice(values)
    new = chance.choice(_ODD_VALUES) if chance.random() < 0.8 else chance.choice(values)[0]
    return (data[: old.start()] + new + data[old.end() :])[:most]


def fuzz(name: str, corpus: Path, seconds: int, finds: Path) -> None:
    """Never returns: libFuzzer ends the process."""
    with atheris.instrument_imports(include=["numaward"]):
        from fuzz.targets import TARGETS

        for number, seed in enumerate(TARGETS[name].seeds()):
            TARGETS[name].run(seed)  # commands import as they run
            (corpus / str(number)).write_bytes(seed)

    def run(data: bytes) -> None:
        try:
            TARGETS[name].run(data)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = next((each for each in reversed(frames) if "/numaward/" in each.filename), frames[-1])
            find = finds / f"{name}-{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
            if not find.exists():
                find.write_bytes(data)
                find.with_suffix(".txt").write_text(traceback.format_exc())

    limits = [f"-max_total_time={seconds}", f"-timeout={_SECONDS_FOR_ONE_INPUT}", "-rss_limit_mb=1024"]
    options = ["-max_len=16384", "-len_control=0", f"-artifact_prefix={finds}/{name}-"]
    atheris.Setup(["fuzz", str(corpus), *limits, *options], run, custom_mutator=mutate)
    atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser(prog="fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help="of those in targets.py; by default all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--finds", type=Path, help="a folder for what fails; by default a new one")
    parser.add_argument("--corpus", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.corpus:
        fuzz(options.targets[0], options.corpus, options.seconds, options.finds)
    from fuzz.targets import TARGETS

    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)}; choose from {', '.join(TARGETS)}")
    finds = options.finds or Path(tempfile.mkdtemp(prefix="numaward-finds-"))
    finds.mkdir(exist_ok=True)
    failed = False
    for name in options.targets or TARGETS:
        with tempfile.TemporaryDirectory() as corpus:
            command = [sys.executable, "-m", "fuzz", name, f"--seconds={options.seconds}", f"--finds={finds}"]
            done = subprocess.run([*command, f"--corpus={corpus}"], capture_output=True, text=True, errors="replace")
        found = [each for each in finds.glob(f"{name}-*") if each.suffix != ".txt"]
        ending = done.stderr.splitlines()[-20 if done.returncode else -1 :]
        print(f"{name}: {os.linesep.join(ending)}", *found, sep="\n  ", flush=True)
        failed |= bool(found or done.returncode)
    return failed


if __name__ == "__main__":
    sys.exit(main())
