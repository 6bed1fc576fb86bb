import pytest

from numaward.daemon.enforcer import handler as enforcer
from numaward.daemon.enforcer import loop as keeper
from numaward.daemon.nri import session
from tests.support.enforcing import prepared_node


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Not yet started, and quicker to look and to reconnect than a real one."""
    for name, seconds in {"TICK_SECONDS": 0.01, "LOOK_SECONDS": 0.2, "SECOND_LOOK_SECONDS": 0.1}.items():
        monkeypatch.setattr(keeper, name, seconds)
    monkeypatch.setattr(keeper, "SWEEP_SECONDS", 0.1)
    monkeypatch.setattr(enforcer, "QUIET_SECONDS", 0)
    monkeypatch.setattr(session, "RESYNCHRONIZE_SECONDS", 0.05)
    with prepared_node(tmp_path, lose_updates=True) as node:
        yield node
        if node.keeper:
            assert b'source="nri"} 0.0' in node.metrics.render(), "the session covered up a fault"


@pytest.fixture
def runtime(node):
    return node.runtime
