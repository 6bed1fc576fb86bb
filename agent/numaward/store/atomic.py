"""Replaces a file all at once, so that neither a reader nor a crash ever meets half of it."""

import os
import tempfile
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """Replace the file with one that only its owner may read. After an OSError, the old one is as it was."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".numaward-", suffix=".new")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
