"""Scenario and trace files."""

from __future__ import annotations

import gzip
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def read_documents(path: Path) -> list[Json]:
    """Read one JSON document (.json) or one per line (.jsonl, .jsonl.gz)."""
    try:
        data = path.read_bytes()
        if path.suffix == ".json":
            return [json.loads(data)]
        if path.suffix == ".gz":
            data = gzip.decompress(data)
        return [json.loads(line) for line in data.splitlines() if line.strip()]
    except (OSError, EOFError, ValueError) as error:
        raise SystemExit(f"{path}: {error}; give a .json, .jsonl or .jsonl.gz file") from None


def write_documents(path: Path | None, documents: Iterable[Json]) -> None:
    """Write one document per line, to stdout if there is no path."""
    data = "".join(json.dumps(document, separators=(",", ":")) + "\n" for document in documents).encode()
    if path is None:
        sys.stdout.buffer.write(data)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)
