"""Generates Python code and its type stubs from every file under proto/.

python tools/generate_protos.py            write them under agent/
python tools/generate_protos.py --check    fail if what is there differs
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]

# Folder under proto/ -> folder under agent/. An outside service keeps its own protobuf package, since that is on the
# wire, but its code lives under our import path.
DESTINATIONS = {
    "numaward": "numaward",
    "nri": "numaward/daemon/nri/proto",
    "podresources": "numaward/kubernetes/kubelet/proto",
}


def generate(protos: Path) -> dict[Path, bytes]:
    """The generated files, by their path under agent/."""
    sources = []
    for proto in sorted(protos.rglob("*.proto")):
        folder, *rest = proto.relative_to(protos).parts
        if folder not in DESTINATIONS:
            sys.exit(f"{proto}: its code has no place to go; add {folder!r} to DESTINATIONS in {Path(__file__).name}")
        sources.append("/".join([DESTINATIONS[folder], *rest]))
    scripts = Path(sysconfig.get_path("scripts"))
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "grpc_tools.protoc", *sources]
        command += [f"-I{to}={protos / folder}" for folder, to in DESTINATIONS.items() if (protos / folder).is_dir()]
        command += [f"--plugin={scripts / plugin}" for plugin in ("protoc-gen-mypy", "protoc-gen-mypy_grpc")]
        command += [f"--python_out={out}", f"--grpc_python_out={out}"]
        command += [f"--mypy_out=quiet:{out}", f"--mypy_grpc_out=quiet:{out}"]
        if status := subprocess.run(command, cwd=out).returncode:
            sys.exit(status)
        # NRI is spoken over ttrpc, so its gRPC stubs have no use.
        made = (path for path in Path(out).rglob("*.py*") if not path.name.startswith("nri_pb2_grpc"))
        return {path.relative_to(out): path.read_bytes() for path in made}


def committed(code: Path) -> dict[Path, bytes]:
    paths = [*code.rglob("*_pb2*.py"), *code.rglob("*_pb2*.pyi")]
    return {path.relative_to(code): path.read_bytes() for path in paths}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="change nothing; exit 1 if the code is out of date")
    check = parser.parse_args().check
    code = REPOSITORY / "agent"
    wanted, present = generate(REPOSITORY / "proto"), committed(code)
    stale = sorted(path for path in wanted.keys() | present.keys() if wanted.get(path) != present.get(path))
    if check and stale:
        sys.exit(f"out of date under agent/: {', '.join(map(str, stale))}; run python tools/generate_protos.py")
    for path in stale:
        if path in wanted:
            (code / path).parent.mkdir(parents=True, exist_ok=True)
            (code / path).write_bytes(wanted[path])
        else:
            (code / path).unlink()


if __name__ == "__main__":
    main()
