"""`budget`, `request`, `verify` and `frame`."""

import json
import re

import pytest
from support import HOUR, Peer, check_signature, jsonl, ms, now_ms, offer, usd

BOTH = {"revision": 0, "cost_ceiling": usd(2_000_000), "deadline": "2099-01-01T00:00:00-05:00"}


def test_new(mesh):
    start = now_ms()
    block = json.loads(mesh("budget", "new", "--ceiling", "$2", "--deadline", "2h").stdout)
    assert start - 1000 < ms(block.pop("deadline")) - 2 * HOUR <= now_ms()
    assert block == offer(2_000_000)


@pytest.mark.parametrize(
    ("options", "expected", "kept"),
    [
        (("--ceiling", "$0"), BOTH | {"cost_ceiling": usd(0)}, "deadline"),
        (("--deadline", "2098-01-01T00:00:00Z"), BOTH | {"deadline": "2098-01-01T00:00:00Z"}, "ceiling"),
        (("--no-deadline",), offer(2_000_000), "ceiling"),
        (("--no-ceiling",), {"deadline": BOTH["deadline"]}, "deadline"),
    ],
)
def test_revise_restates_the_other_axis(mesh, options, expected, kept):
    done = mesh("budget", "revise", "-", *options, stdin=json.dumps(BOTH))
    assert json.loads(done.stdout) == expected | {"revision": 1}
    assert f"kept the {kept}" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "block", "says"),
    [
        (("new",), None, "limits nothing"),
        (("new", "--deadline", "2027-03-01"), None, "date with no time"),
        (("new", "--deadline", "2027-03-01T12:00:00"), None, "no UTC offset"),
        (("new", "--ceiling"), None, "single quotes"),
        (("revise", "-"), BOTH, "nothing to revise"),
        (("revise", "-", "--no-ceiling", "--no-deadline"), BOTH, "limits nothing"),
        (("revise", "-", "--no-ceiling", "--ceiling", "$1"), BOTH, "contradict"),
        (("check",), offer(1) | {"dedline": "2099-01-01T00:00:00Z"}, "did you mean 'deadline'"),
        (("check",), offer(1.5), "budget.cost_ceiling.amount_micro is 1.5"),
        (("check",), {"revision": 0, "deadline": "2099-01-01 00:00:00Z"}, "space where the T belongs"),
        (("check",), [], "not a JSON object"),
    ],
)
def test_bad_input_names_its_cause(mesh, arguments, block, says):
    done = mesh("budget", *arguments, stdin=json.dumps(block), code=2)
    assert (says in done.stderr, "hint:" in done.stderr, done.stdout) == (True, True, "")


def test_request(mesh):
    target = Peer().key
    mesh.write("budget.json", BOTH | {"revision": 2})
    options = ("--budget", "budget.json", "--context", "c", "--offering", "law")
    request = check_signature(json.loads(mesh("request", target, "-", *options, stdin="Grüße 😀\u009b").stdout))
    assert (request["v"], request["type"], request["to"], request["context_id"]) == ("0.3.0", "request", target, "c")
    assert (request["budget"], request["payload"]) == (BOTH, {"offering": "law", "input": {"text": "Grüße 😀\u009b"}})
    assert re.fullmatch(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}", request["id"])


def test_a_request_that_could_not_be_admitted_is_not_made(mesh):
    assert "65,536" in mesh("request", "self", "-", stdin="x" * 65_537, code=3).stderr
    assert "checksum" in mesh("request", "U" + "A" * 55, "Hello", code=2).stderr
    assert "Unicode" in mesh("request", "self", "\udcff", code=2).stderr


@pytest.mark.parametrize("command", ["verify", "frame"])
def test_only_sound_envelopes_are_shown_whatever_their_age(mesh, command):
    old = Peer().request(ts="2020-01-01T00:00:00Z", budget=offer(5))
    assert len(mesh(command, stdin=jsonl(old, old)).stdout.splitlines()) == 2
    done = mesh(command, stdin=jsonl(*[old] * 99, old | {"budget": offer(6)}), code=3)
    assert (len(done.stdout.splitlines()), "line 100: IDENTITY_MISMATCH" in done.stderr) == (99, True)
    assert mesh.json(command, stdin=jsonl(Peer().request(budget={})), code=2)["valid"] is False
