import json

import pytest
from support import DAY, Peer, instant, jsonl, now_ms, parsed

from mesh_cli import Malformed, Refused, open_home


def document(mesh):
    return mesh.json("allowance", "status")["document"]


def ceilings(agent):
    return [(*standing.limit, standing.remaining_micro) for standing in agent.status().ceilings]


def admits(mesh):
    verdict = parsed(mesh.start("admit", "--json").communicate(jsonl(Peer().request()))[0])[0]
    return verdict["outcome"] == "accepted"


def test_set_replaces_one_ceiling_and_keeps_the_rest(agent):
    agent.meter("t", cost="$0.25", context="c")
    agent.set_allowance("$0.50", scope="task")
    agent.set_allowance("$3", context="c", on_exhausted="ask_owner")
    agent.set_allowance("20 XCR")
    rules = agent.set_allowance("$2").newest.rules
    assert (rules.per_1k_tokens, rules.on_exhausted) == ((2000, "USD"), "ask_owner")
    assert ceilings(agent) == [
        ("day", 2_000_000, "USD", None, 1_750_000),
        ("task", 500_000, "USD", None, 500_000),
        ("context", 3_000_000, "USD", "c", 2_750_000),
        ("day", 20_000_000, "XCR", None, 20_000_000),
    ]


def test_set_dates_its_document_after_the_newest_even_if_the_clock_went_back(agent, clock):
    newest = agent.policy.newest.updated_at
    clock.now -= DAY
    assert agent.set_allowance("$2").newest.updated_at == newest + 1


def test_a_rate_in_another_currency_never_relabels_a_ceiling(agent):
    with pytest.raises(Malformed, match="no ceiling would be"):
        agent.set_allowance(per_1k_tokens="0.001 EUR")
    agent.set_allowance("5 EUR", per_1k_tokens="0.001 EUR")
    assert [ceiling[:3] for ceiling in ceilings(agent)] == [("day", 5_000_000, "EUR"), ("day", 1_000_000, "USD")]


def test_status_json(armed):
    armed("meter", "--task", "t", "--cost", "$0.25")
    armed("ledger", "reserve", "$0.10")
    status = armed.json("allowance", "status")
    assert status == armed.json("allowance", "show")
    assert (status["state"], status["error"], status["currency"]) == ("armed", None, "USD")
    assert "currency_ceilings" not in status["document"]
    amounts = {"amount_micro": 10**6, "spent_micro": 250_000, "reserved_micro": 100_000, "remaining_micro": 650_000}
    assert status["ceilings"] == [{"scope": "day", "currency": "USD", "binding": True, **amounts}]


@pytest.mark.parametrize(("spoil", "code"), [("tampered", 3), ("other key", 3), ("other agent", 3), ("not JSON", 2)])
def test_a_faulty_document_fails_closed(armed, spoil, code):
    generous = document(armed) | {"ceilings": [{"scope": "day", "amount_micro": 10**9}]}
    text = "{" if spoil == "not JSON" else json.dumps(generous)
    if spoil == "other key":
        armed("key", "new", "other")
        text = armed("allowance", "sign", "-", "--key", "other", stdin=text).stdout
    elif spoil == "other agent":
        text = json.dumps(generous | {"agent": Peer().key})
        text = armed("allowance", "sign", "-", "--key", armed.home / "owner.key", stdin=text).stdout

    assert "failed closed" in armed("allowance", "set", "--file", "-", stdin=text, code=code).stderr
    status = armed.json("allowance", "status")
    assert (status["state"], status["document"]) == ("fail_closed", None)
    assert status["error"]
    assert not admits(armed)
    armed("ledger", "reserve", "$0", "--no-allowance", code=3)
    armed("meter", "--task", "t", "--tokens", "1000", code=3)

    # It is the last valid document that is edited, and never the generous one.
    edited = armed.json("allowance", "set", "$0.10", "--scope", "task")
    assert [(c["amount_micro"], c["spent_micro"]) for c in edited["ceilings"]] == [(10**6, 2000), (100_000, 0)]
    assert admits(armed)


def test_an_older_document_is_refused_and_changes_nothing(armed):
    armed.write("old.json", document(armed))
    newer = armed.json("allowance", "set", "$0.50")
    assert "not newer" in armed("allowance", "set", "--file", "old.json", code=3).stderr
    assert armed.json("allowance", "status") == newer


def test_a_missing_file_is_not_a_faulty_document(armed):
    armed("allowance", "set", "--file", "nowhere.json", code=2)
    assert armed.json("allowance", "status")["state"] == "armed"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_document_as_an_editor_saves_it(armed, encoding):
    current = document(armed)
    armed.write("saved.json", json.dumps(current, indent=2).replace("\n", "\r\n").encode(encoding))
    assert armed.json("allowance", "set", "--file", "saved.json")["document"] == current


@pytest.mark.parametrize("amount", ["NaN", "Infinity", "true", '"5"', "5.0", "null", "-1", "1e400", str(2**53)])
def test_a_limit_that_is_not_a_whole_number_is_never_unlimited(agent, amount):
    text = agent.policy.newest.line.replace("1000000", amount)
    with pytest.raises(Malformed, match=r"ceilings\[0\].amount_micro"):
        agent.arm(text)
    with pytest.raises(Refused, match="failed closed"):
        agent.reserve("$0.01")


def test_verify_names_every_fault(armed):
    faulty = document(armed) | {
        "v": 2,
        "on_exhausted": "ignore",
        "ceilings": [{"scope": "week", "amount_micro": 1}, {"scope": "context", "contex_id": "c", "amount_micro": 1}],
    }
    faults = armed.json("allowance", "verify", "-", stdin=json.dumps(faulty), code=2)["faults"]
    assert [fault.split()[0] for fault in faults] == ["v", "ceilings[0].scope", "ceilings[1]", "on_exhausted"]
    assert "valid" in armed("allowance", "verify", "-", stdin=json.dumps(document(armed))).stdout


def test_a_repeated_member_is_ambiguous(agent):
    with pytest.raises(Malformed, match="appears twice"):
        agent.arm(agent.policy.newest.line.replace('"scope"', '"amount_micro":1,"scope"'))


def test_sign_dates_a_document_only_if_it_has_no_date_or_was_signed(armed):
    def signed_at(draft):
        done = armed("allowance", "sign", "-", "--key", armed.home / "owner.key", stdin=json.dumps(draft))
        return json.loads(done.stdout)["updated_at"]

    old, start = document(armed) | {"updated_at": "2020-01-01T00:00:00Z"}, instant(now_ms())
    assert signed_at(old) >= start
    del old["sig"], old["owner_key"]
    assert signed_at(old) == "2020-01-01T00:00:00Z"
    del old["updated_at"]
    assert signed_at(old) >= start


def test_clear(armed):
    armed("allowance", "set", "$0.50", "--scope", "task")
    armed("meter", "--task", "t", "--cost", "$0.25")
    assert "--yes" in armed("allowance", "clear", code=2).stderr
    assert [c["scope"] for c in armed.json("allowance", "clear", "--scope", "day", "--yes")["ceilings"]] == ["task"]
    armed("allowance", "clear", "--scope", "day", "--yes", code=2)
    assert armed.json("allowance", "clear", "--yes")["state"] == "unarmed"
    assert [(c["scope"], c["spent_micro"]) for c in armed.json("allowance", "set", "$1")["ceilings"]] == [
        ("day", 250_000)
    ]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ((), "single quotes"),
        ((".00",), "single quotes"),
        (("-5 EUR",), "negative"),
        (("$1",), "--per-1k-tokens"),
        (("$1", "--per-1k-tokens", "bash.0015"), "--per-1k-tokens: "),
        (("$1", "--scope", "week"), "--scope"),
        (("$1", "--scope", "day", "--task", "t"), "narrowed"),
        (("$1", "--file", "a.json"), "as it is"),
    ],
)
def test_set_says_what_is_wrong(mesh, arguments, says):
    assert says in mesh("allowance", "set", *arguments, code=2).stderr
    assert mesh.json("allowance", "status")["state"] == "unarmed"


def test_a_running_process_obeys_a_replacement(armed):
    with open_home(armed.home) as agent:
        agent.reserve("$0.10")
        armed("allowance", "set", "$0.10")
        with pytest.raises(Refused, match="used up"):
            agent.reserve("$0.01")
