import time

import pytest
from hypothesis import settings
from support import DAY, MINUTE, Clock, Mesh, Peer, now_ms, open_at

import mesh_cli

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
settings.load_profile("seeded")


@pytest.fixture
def mesh(tmp_path):
    """The command, with a home that does not exist yet."""
    # The command runs on the real clock, and day ceilings start again at midnight UTC.
    to_midnight = DAY - now_ms() % DAY
    if to_midnight < MINUTE:
        time.sleep(to_midnight / 1000)
    return Mesh(tmp_path)


@pytest.fixture
def armed(mesh):
    """The command, under $1 a day at $0.002 for 1,000 tokens."""
    with mesh_cli.open_home(mesh.home) as agent:
        agent.set_allowance("$1", per_1k_tokens="$0.002")
    return mesh


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def agent(tmp_path, clock):
    """The Python API under the same allowance, on a clock that the test moves."""
    with open_at(tmp_path / "agent", clock) as agent:
        agent.set_allowance("$1", per_1k_tokens="$0.002")
        yield agent
        assert agent.audit().faults == []


@pytest.fixture
def peer(clock):
    """A requester on the test's clock. For the command, use `Peer()`."""
    return Peer(clock)
