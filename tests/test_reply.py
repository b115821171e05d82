import json

import pytest
from support import HOUR, Peer, check_signature, jsonl, offer, totals, usd

from mesh_cli import Conflict, Malformed, NeedsOwner, Refused


def admitted(agent, peer, **options):
    request = peer.request(budget=offer(10**7), context_id="c")
    assert agent.admit(request, **options)
    return request


def test_a_result_carries_its_cost_and_settles(agent, peer):
    request = admitted(agent, peer)
    result = check_signature(agent.reply(request["id"][:8], "Here", tokens=123_457).envelope)
    assert result["payload"] == {"status": "completed", "output": {"text": "Here"}, "cost": usd(246_914)}
    assert (result["to"], result["in_reply_to"], result["context_id"]) == (peer.key, request["id"], "c")
    spend = agent.spend().to_json()
    assert (spend["by_task"], spend["by_context"]) == ({request["id"]: 246_914}, {"c": 246_914})
    assert (totals(agent), list(agent.inbox())) == ((246_914, 0, 0), [])


def test_the_requester_is_told_the_price_and_the_owner_books_the_cost(agent, peer):
    reply = agent.reply(admitted(agent, peer, price="5 USD"), "Here", cost="$0.10")
    assert (reply.envelope["payload"]["cost"], totals(agent)) == (usd(5_000_000), (100_000, 0, 0))


@pytest.mark.parametrize(
    ("metered", "total", "spent", "estimated"),
    [
        ("$0.10", "$0.25", 250_000, 0),
        ("$0.10", None, 100_000, 0),
        ("$0.10", "$0.05", 100_000, 0),
        (None, None, 400_000, 400_000),
    ],
)
def test_a_reply_books_only_what_was_not_metered(agent, peer, metered, total, spent, estimated):
    request = admitted(agent, peer, estimate="$0.40")
    if metered:
        agent.meter(request["id"], cost=metered)
    assert agent.reply(request, "Here", cost=total).envelope["payload"]["cost"] == usd(spent)
    assert totals(agent) == (spent, estimated, 0)
    assert agent.spend().to_json()["by_context"] == {"c": spent}


def test_spend_in_another_currency_is_not_counted_twice_either(agent, peer):
    request = admitted(agent, peer)
    agent.meter(request["id"], cost="3 XCR")
    agent.reply(request, "Here", cost="5 XCR")
    assert (agent.spend().other_currencies, totals(agent)) == ({"XCR": 5_000_000}, (0, 0, 0))


def test_an_estimate_is_corrected_by_a_late_reply_or_a_later_settle(agent, peer, clock):
    late, uncosted = (admitted(agent, peer, estimate="$0.40") for _ in range(2))
    agent.reply(uncosted, "Here")
    clock.now += HOUR
    assert totals(agent) == (800_000, 800_000, 0)
    agent.reply(late, "Here", cost="$0.10")
    agent.settle(uncosted["id"], cost="$0.20")
    assert totals(agent) == (300_000, 0, 0)


def test_a_retry_gives_the_first_envelope(agent, peer):
    request = admitted(agent, peer)
    first = agent.reply(request, "Here", tokens=1000)
    agent.set_allowance(per_1k_tokens="$0.50")
    assert agent.reply(request["id"], "Here", tokens=1000).line == first.line
    with pytest.raises(Conflict):
        agent.reply(request, "Here", tokens=2000)
    assert totals(agent) == (2000, 0, 0)


def test_only_admitted_work_can_be_answered(agent, peer):
    unseen, refused, held = peer.request(), peer.request(budget=offer(1)), peer.request()
    agent.admit(refused)
    agent.set_allowance("$0", on_exhausted="ask_owner")
    agent.admit(held)
    for request, error in ((unseen, Refused), (refused, Refused), (held, NeedsOwner), ("nothing", Malformed)):
        with pytest.raises(error):
            agent.reply(request, "Here", tokens=1000)
    assert totals(agent) == (0, 0, 0)


def test_two_senders_with_one_id_are_never_confused(agent, peer, clock):
    other = Peer(clock)
    for sender in (peer, other):
        assert agent.admit(sender.request(id="same"))
    assert [request.id for request in agent.inbox()] == [f"{peer.key}/same", f"{other.key}/same"]
    assert agent.reply(f"{peer.key}/same", "Private", tokens=1000).envelope["to"] == peer.key
    with pytest.raises(Malformed, match="more than one"):
        agent.reply("same", "Private", tokens=1000)
    assert totals(agent) == (2000, 0, 2000)


@pytest.mark.parametrize("id", ["-", "--fail", "--home=elsewhere"])
def test_an_id_from_the_inbox_is_never_taken_for_an_option(armed, id):
    armed("admit", stdin=jsonl(Peer().request(id=id)))
    (waiting,) = armed.json("inbox")
    result = json.loads(armed("reply", waiting["id"], "Here", "--tokens", "1").stdout)
    assert (result["in_reply_to"], result["payload"]["status"]) == (id, "completed")


def test_an_exact_id_wins_over_a_prefix(agent, peer):
    for id in ("r1", "r10", "r11"):
        agent.admit(peer.request(id=id))
    with pytest.raises(Malformed, match="more than one"):
        agent.reply("r", "Here")
    assert agent.reply("r1", "Here").envelope["in_reply_to"] == "r1"


@pytest.mark.parametrize(
    ("estimate", "code", "details"),
    [
        ("$5", "BUDGET_INSUFFICIENT", {"estimate": usd(5_000_000)}),
        ("2099-01-01T05:00:00+05:00", "DEADLINE_UNMEETABLE", {"earliest_completion": "2099-01-01T00:00:00Z"}),
    ],
)
def test_refusing_queued_work_frees_its_reservation(armed, estimate, code, details):
    request = jsonl(Peer().request())
    armed("admit", "--inbox", stdin=request)
    refusal = json.loads(armed("reply", "-", "--refuse-budget", estimate, "Too big", stdin=request).stdout)
    assert refusal["error"] == {"code": code, "message": "Too big", "retryable": False, "details": details}
    spend = armed.spend()
    assert (spend["total_micro"], spend["reserved_micro"], armed.json("inbox")) == (0, 0, [])


def test_after_an_accept_work_can_fail_but_not_be_refused(armed):
    request = Peer().request()
    armed("admit", stdin=jsonl(request))
    assert armed("reply", request["id"], "--refuse-budget", "$5", code=3).stdout == ""
    armed("reply", request["id"], "Here", "--tokens", "1", "--cost", "$1", code=2)
    armed("reply", request["id"], "Here", "--tokens", "-1", code=2)
    failure = json.loads(armed("reply", request["id"], "--fail", "-", stdin="Offline").stdout)
    assert (failure["payload"], failure["error"]["message"]) == ({"status": "failed"}, "Offline")
    assert armed.spend()["estimated_micro"] == 2000
