from datetime import UTC, datetime

import pytest
from support import HOUR, instant, jsonl, now_ms, offer, parsed

from mesh_cli import Conflict, Malformed, Money
from mesh_cli.core.documents import MAX_INTEGER


def test_overspend_is_booked_and_says_stop(armed):
    assert "used up" in armed("meter", "--task", "t", "--cost", "$5", code=3).stderr
    assert armed.spend()["total_micro"] == 5_000_000


def test_the_day_is_utc_whatever_the_time_zone(armed):
    at = ("--at", "2025-03-01T23:30:00-05:00")
    armed("meter", "--task", "t", "--cost", "$2.01", *at, env={"TZ": "America/Los_Angeles"})
    assert armed.spend()["by_day"] == {"2025-03-02": 2_010_000}


def test_an_id_is_booked_once(armed):
    for cost, code in (("$0.25", 0), ("$0.25", 0), ("$0.30", 2)):
        done = armed("meter", "--task", "t", "--id", "k1", "--cost", cost, code=code)
    assert "conflict: the id 'k1'" in done.stderr
    assert armed.spend()["total_micro"] == 250_000


@pytest.mark.parametrize(
    "change",
    [
        {"task": "u"},
        {"tokens": 2},
        {"context": "d"},
        {"at": "2030-01-01T00:00:00Z"},
        {"tokens": None, "cost": "$0.002"},
    ],
)
def test_a_retry_must_have_the_same_content(agent, clock, change):
    report = {"task": "t", "tokens": 1000, "context": "c", "id": "k"}
    agent.meter(**report)
    clock.now += HOUR
    agent.set_allowance(per_1k_tokens="$0.50")
    again = agent.meter(**report)
    assert (again.duplicate, again.cost) == (True, Money(2000, "USD"))
    with pytest.raises(Conflict):
        agent.meter(**report | change)


def test_a_stream_books_the_good_lines_and_names_the_bad(armed):
    good = {"id": "k", "task_id": "t", "context_id": "c", "tokens": 1000, "model": "any"}
    bad = [
        ({"tokens": 1}, "task_id is missing"),
        ({"task_id": "t"}, "neither"),
        ({"task_id": "t", "tokens": 1, "cost_micro": 1}, "both"),
        ({"task_id": "t", "tokens": True}, "tokens is true"),
        ({"task_id": "t", "cost_micro": 0.25}, "cost_micro is 0.25"),
        ({"task_id": "t", "cost_micro": "5"}, "cost_micro is the text"),
        ({"task_id": "t", "cost_micro": -1}, "cost_micro is -1"),
        ({"task_id": "t", "cost_micro": 2**53}, "cost_micro is out of range"),
        ({"task_id": "t", "cost_micro": 1, "curency": "EUR"}, "did you mean 'currency'"),
        ({"task_id": "t", "cost_micro": 1, "contextId": "c"}, "did you mean 'context_id'"),
        ({"task_id": "t", "tokens": 1, "currency": "EUR"}, "priced in USD"),
        ({"task_id": "t", "tokens": 1, "at": instant(now_ms() + 24 * HOUR)}, "in the future"),
        (good | {"tokens": 1}, "conflict"),
    ]
    stream = jsonl(good, good, *(line for line, _ in bad), {"task_id": "t", "cost_micro": 7, "currency": "EUR"})
    outcomes = parsed(armed("meter", "--json", stdin=stream, code=2).stdout)
    assert [outcome["outcome"] for outcome in (*outcomes[:2], outcomes[-1])] == ["booked", "duplicate", "booked"]
    for outcome, (_, says) in zip(outcomes[2:-1], bad, strict=True):
        assert says in outcome["reason"]
    spend = armed.spend()
    assert (spend["by_task"], spend["by_context"], spend["other_currencies"]) == ({"t": 2000}, {"c": 2000}, {"EUR": 7})

    plain = armed("meter", stdin=stream, code=2)
    assert len(plain.stdout.splitlines()) == len(outcomes)
    assert "line 3: task_id is missing" in plain.stderr


def test_a_stream_says_stop_at_the_line_that_uses_the_ceiling_up(armed):
    done = armed("meter", stdin=jsonl(*[{"task_id": "t", "cost_micro": 400_000}] * 4), code=3)
    assert [line.startswith("stop") for line in done.stdout.splitlines()] == [False, False, True, True]
    assert armed.spend()["total_micro"] == 1_600_000


def test_the_requesters_budget_says_stop_too(agent, peer):
    task = agent.admit(peer.request(budget=offer(10_000))).task
    assert agent.meter(task, cost="$0.009999").stop is None
    assert agent.meter(task, cost="$0.000001").stop == "the task's budget of $0.01 is used up"


def test_tokens_with_no_rate_are_never_free(mesh):
    assert "tokens cost" in mesh("meter", "--task", "t", "--tokens", "5", code=2).stderr
    assert mesh.spend()["by_task"] == {}


@pytest.mark.parametrize(
    "arguments",
    [
        {"cost": 0.25},
        {"cost": Money(-1, "USD")},
        {"cost": Money(1, "usd")},
        {"tokens": 1.5},
        {},
        {"tokens": 1, "at": "2030-01-01T00:00:00"},
    ],
)
def test_the_api_checks_its_arguments(agent, arguments):
    with pytest.raises(Malformed):
        agent.meter("t", **arguments)


def test_the_api_takes_a_datetime(agent):
    agent.meter("t", tokens=1000, at=datetime(2030, 2, 1, 23, 59, 59, 999_999, UTC))
    assert agent.spend().to_json()["by_day"] == {"2030-02-01": 2000}


def test_a_line_may_write_its_instant_with_a_space(mesh):
    mesh("meter", stdin=jsonl({"task_id": "t", "cost_micro": 5, "at": "2025-03-01 23:30:00-05:00"}))
    assert mesh.spend()["by_day"] == {"2025-03-02": 5}


def test_totals_never_overflow(armed):
    done = armed("meter", "--json", stdin=jsonl(*[{"task_id": "t", "cost_micro": MAX_INTEGER}] * 1100), code=2)
    assert "limit of 2^62" in parsed(done.stdout)[-1]["reason"]
    assert armed.spend()["total_micro"] == 512 * MAX_INTEGER
    armed("ledger", "verify")
