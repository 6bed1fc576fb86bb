"""Reads a ledger that a running agent may have locked. It changes nothing."""

from pathlib import Path

from numaward.model.allocation import Allocation
from numaward.store.ledger import Ledger, LedgerError

_LEDGER_ATTEMPTS = 3  # a write of the agent's in the midst of a reading looks like damage


class _UnlockedLedger(Ledger):
    """A ledger that exists, and is only loaded."""

    def _lock_folder(self) -> None:
        """Takes no lock: the agent has it, and loading changes nothing."""

    def _create(self) -> None:
        raise self._damaged("the file is empty")


def read_ledger(folder: Path, attempts: int = _LEDGER_ATTEMPTS) -> list[Allocation] | None:
    """The allocations in a state folder, or None where it has no ledger. Raises LedgerError."""
    ledger = _UnlockedLedger(folder)
    try:
        ledger.path.stat()
        return ledger.load()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise LedgerError(f"{ledger.path}: {error.strerror}; run as the agent's user, or check --state-dir") from None
    except LedgerError:
        if attempts == 1:
            raise
        return read_ledger(folder, attempts - 1)
