import pytest

from numaward.daemon.nri import session
from tests.support.enforcing import prepared_node


@pytest.fixture
def node(monkeypatch):
    """Not yet started. Only the least time that a connection is kept, which is real time, is shortened."""
    monkeypatch.setattr(session, "RESYNCHRONIZE_SECONDS", 0.02)
    with prepared_node(lose_updates=True) as node:
        yield node
        if node.loop:
            assert b'source="nri"} 0.0' in node.metrics.render(), "the session covered up a fault"


@pytest.fixture
def runtime(node):
    return node.runtime
