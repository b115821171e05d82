import json

import pytest
from support import MESH, Peer, check_signature, jsonl, offer, parsed, usd

from mesh_cli import Money
from mesh_cli.commands import admit_cmd
from mesh_cli.core.envelope import read_envelope, verify


def test_a_replay_is_dropped_by_a_new_process(armed):
    armed.write("request.json", Peer().request())
    accept = check_signature(json.loads(armed("admit", "request.json").stdout))
    again = armed("admit", "request.json", code=3)
    assert (again.stdout, "replay" in again.stderr) == ("", True)
    assert armed.json("admit", "request.json", code=3)["envelope"] == accept
    assert armed.spend()["reserved_micro"] == 2000


def test_json_answers_every_input_and_plain_output_is_only_replies(armed):
    def stream():
        good, peer = Peer().request(), Peer()
        return jsonl(good, good, peer.request(budget=offer(1)), peer.request(to=peer.key)) + "\nnonsense\n{}\n"

    outcomes = parsed(armed("admit", "--json", stdin=stream(), code=2).stdout)
    assert [(outcome["line"], outcome["outcome"], "envelope" in outcome) for outcome in outcomes] == [
        (1, "accepted", True),
        (2, "duplicate", True),
        (3, "refused", True),
        (4, "dropped", False),
        (6, "malformed", False),
        (7, "malformed", False),
    ]
    assert all({"id", "reason"} <= outcome.keys() for outcome in outcomes)
    plain = armed("admit", stdin=stream(), code=2)
    assert [reply["payload"]["status"] for reply in parsed(plain.stdout)] == ["accepted", "failed"]
    assert "line 6: it is not JSON" in plain.stderr
    assert "line 7: v is missing" in plain.stderr


def test_a_stream_exits_with_its_lowest_code_above_zero(armed):
    armed("allowance", "set", "$0.002", "--on-exhausted", "ask-owner")
    peer = Peer()
    assert len(parsed(armed("admit", stdin=jsonl(peer.request(), peer.request()), code=4).stdout)) == 1
    armed("admit", stdin=jsonl(peer.request(), peer.request(budget=offer(1))), code=3)
    assert len(armed.json("status")["held"]) == 2


def test_unarmed_says_so(mesh):
    assert "no allowance is armed" in mesh("admit", stdin=jsonl(Peer().request())).stderr


def test_inbox_queues_with_no_accept(armed):
    request = Peer().request(budget=offer(2_000_000))
    assert armed("admit", "--inbox", stdin=jsonl(request)).stdout == ""
    (waiting,) = armed.json("inbox")
    assert (waiting["id"], waiting["envelope"]) == (request["id"], request)
    assert waiting["budget_line"] == "budget:    ceiling $2.00 · revision 0"


@pytest.mark.parametrize(
    ("command", "code", "details"),
    [
        ("echo '$5'; exit 3", "BUDGET_INSUFFICIENT", {"estimate": usd(5_000_000)}),
        ("""echo '{"amount_micro": 7, "currency": "USD"}'; exit 3""", "BUDGET_INSUFFICIENT", {"estimate": usd(7)}),
        ("echo 2099-01-01T00:00:00Z; exit 3", "DEADLINE_UNMEETABLE", {"earliest_completion": "2099-01-01T00:00:00Z"}),
        ("exit 3", "BUDGET_INSUFFICIENT", {"estimate": usd(2000)}),
        ("echo no thanks; exit 3", "BUDGET_INSUFFICIENT", {"estimate": usd(2000)}),
        ("exit 1", "INTERNAL_ERROR", None),
        ("kill -9 $$", "INTERNAL_ERROR", None),
        ("no-such-command", "INTERNAL_ERROR", None),
    ],
)
def test_admit_cmd_refuses(armed, command, code, details):
    error = json.loads(armed("admit", "--admit-cmd", command, stdin=jsonl(Peer().request()), code=3).stdout)["error"]
    assert (error["code"], error.get("details")) == (code, details)
    assert armed.spend()["reserved_micro"] == 0


def test_admit_cmd_sees_only_what_the_allowance_would_admit(armed):
    first, second = Peer().request("$(touch owned)"), Peer().request()
    command = "cat >> seen; head -c 200000 /dev/zero"
    done = armed("admit", "--estimate", "$1", "--admit-cmd", command, stdin=jsonl(first, first, second), code=3)
    assert [reply["payload"]["status"] for reply in parsed(done.stdout)] == ["accepted", "failed"]
    assert parsed((armed.folder / "seen").read_text()) == [first]
    assert not (armed.folder / "owned").exists()


def test_admit_cmd_holds_no_lock_and_the_limit_is_judged_again_after_it(armed):
    spend_it_all = f"'{MESH}' ledger reserve '$1'"
    refusal = json.loads(armed("admit", "--admit-cmd", spend_it_all, stdin=jsonl(Peer().request()), code=3).stdout)
    assert refusal["error"]["code"] == "BUDGET_INSUFFICIENT"
    assert armed.spend()["reserved_micro"] == 1_000_000


@pytest.mark.parametrize("command", ["sleep 60", "yes", "exec >&-; sleep 60"])
def test_an_admit_cmd_that_never_answers_is_stopped(command, monkeypatch):
    monkeypatch.setattr(admit_cmd, "_SECONDS", 0.2)
    decision = admit_cmd.review_by(command)(verify(read_envelope(Peer().request())), Money(1, "USD"))
    assert decision.reply["error"]["code"] == "INTERNAL_ERROR"


def test_an_empty_admit_cmd_is_not_a_yes(armed):
    armed("admit", "--admit-cmd", "", stdin=jsonl(Peer().request()), code=2)
