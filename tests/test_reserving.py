import time

import pytest
from support import parsed, totals

from mesh_cli import Conflict, Refused


def test_settle_and_release(agent):
    with agent.reserve("$0.30") as reserved:
        assert totals(agent) == (0, 0, 300_000)
        assert reserved.settle(tokens=1000).cost == (2000, "USD")
    with agent.reserve("$0.30") as reserved:
        reserved.release()
    assert totals(agent) == (2000, 0, 0)


def test_a_refused_block_never_runs(agent):
    with pytest.raises(Refused, match=r"\$1.00 left"), agent.reserve("$1.01"):
        pytest.fail("the work ran")


def test_a_block_that_reports_nothing_is_charged_its_estimate(agent):
    with agent.reserve("$0.30") as reserved:
        pass
    assert totals(agent) == (300_000, 300_000, 0)
    reserved.settle(cost="$0.10")
    assert totals(agent) == (100_000, 0, 0)


def test_a_block_that_meters_is_charged_that_unless_it_raises(agent):
    def work(error=None):
        with agent.reserve("$0.30") as reserved:
            reserved.meter(cost="$0.10")
            if error:
                raise error

    work()
    assert totals(agent) == (100_000, 0, 0)
    with pytest.raises(TimeoutError):
        work(TimeoutError())
    assert totals(agent) == (400_000, 200_000, 0)


def test_reservations_on_one_task_keep_their_own_metering(agent):
    with agent.reserve("$0.30", task="t") as first, agent.reserve("$0.30", task="t") as second:
        second.meter(cost="$0.20")
        first.settle(cost="$0.10")
    assert totals(agent) == (300_000, 0, 0)


def test_spend_that_may_be_a_siblings_does_not_stand_for_a_total(agent):
    with agent.reserve("$0.30", task="t"), agent.reserve("$0.30", task="t"):
        agent.meter("t", cost="$0.01")
    assert totals(agent) == (600_000, 590_000, 0)


def test_late_work_that_meters_beside_an_open_sibling_is_counted_once(agent, clock):
    late = agent.reserve("$0.30", task="t", ttl="1s")
    clock.now += 1000
    with agent.reserve("$0.30", task="t") as sibling:
        agent.meter("t", cost="$0.20")
        sibling.settle(cost="$0.05")
    late.settle(cost="$0.20")
    assert totals(agent) == (250_000, 0, 0)


def test_a_finished_id_cannot_guard_new_work(agent):
    with agent.reserve("$0.30", id="k") as reserved:
        reserved.settle(cost="$0.10")
    with pytest.raises(Conflict), agent.reserve("$0.30", id="k"):
        pytest.fail("the work ran")


def test_many_lapse_at_once(agent, clock, monkeypatch):
    monkeypatch.setattr("mesh_cli.ledger.reservations._LAPSES_PER_COMMIT", 3)
    for _ in range(10):
        agent.reserve("$0.10", ttl="1s")
    clock.now += 1000
    assert totals(agent) == (1_000_000, 1_000_000, 0)


def test_a_holder_that_dies(armed):
    id = armed("ledger", "reserve", "$0.80", "--ttl", "1s").stdout.strip()
    time.sleep(1)
    spend = armed.spend()
    assert (spend["total_micro"], spend["estimated_micro"], spend["reserved_micro"]) == (800_000, 800_000, 0)
    armed("ledger", "settle", id, "--cost", "$0.10")
    entries = parsed(armed("ledger", "entries", "--json").stdout)
    assert [(entry["kind"], entry["amount_micro"], entry["estimated"]) for entry in entries] == [
        ("estimate", 800_000, True),
        ("correction", -800_000, False),
        ("settle", 100_000, False),
    ]


def test_the_commands(armed):
    assert armed("ledger", "reserve", "$0.60", "--id", "k", "--task", "t").stdout == "k\n"
    refused = armed("ledger", "reserve", "$0.60", code=3)
    assert (refused.stdout, "$0.40 left" in refused.stderr) == ("", True)
    armed("ledger", "settle", "k", code=2)
    armed("ledger", "release", "unknown", code=2)
    armed("ledger", "release", "k")
    armed("ledger", "reserve", "$1")


def test_a_mistyped_home_never_means_no_limit(mesh):
    assert "no allowance is armed" in mesh("ledger", "reserve", "$1", code=3).stderr
    assert mesh.json("ledger", "reserve", "$1", "--no-allowance")["state"] == "open"
