"""One runner for the project's fixtures and AgentMesh's. Each top-level section names its own checker."""

import json
import struct
from contextlib import closing
from functools import reduce

import pytest
from support import ROOT, Clock, Peer, check_signature, instant, ms, offer, open_at

from mesh_cli import Conflict, Malformed, MeshError, Money, NeedsOwner, Refused
from mesh_cli.core import messages
from mesh_cli.core.allowance import FaultyAllowance, sign_allowance, verify_allowance
from mesh_cli.core.budget import CLOCK_SKEW, new_budget, read_budget
from mesh_cli.core.canonical import canonical
from mesh_cli.core.documents import parse_file, parse_line
from mesh_cli.core.envelope import check_whole, read_envelope, read_terms, verify
from mesh_cli.core.frames import envelope_frame
from mesh_cli.core.instants import parse_instant
from mesh_cli.core.keys import Signer, seed_from
from mesh_cli.core.money import parse_money, token_cost
from mesh_cli.core.signatures import ENVELOPE_TAG, sign, signed_part

UPSTREAM = ROOT.parent / "shared" / "conformance"
UPSTREAM_FILES = ("budget.json", "allowance.json", "canonical-json.json", "accept-signal.json")
# Prose, and values that the cases refer to. The last two are what a node on a broker and its caller do.
NOT_CASES = {"comment", "version", "spec", "encoding", "not_covered", "identities", "documents", "start", "now"}
NOT_CASES |= {"queued_ack", "caller_semantics"}
SECTIONS = {}


def listed(*keys):
    """Splits a section into the cases under these keys or, with none, takes it as a list of cases."""
    return lambda section: [(key, case) for key in keys for case in section[key]] or [("", case) for case in section]


def members(section):
    return [(key, case) for key, case in section.items() if key != "comment"]


def whole(section):
    return [("", section)]


def checks(*names, cases):
    def register(check):
        SECTIONS.update(dict.fromkeys(names, (cases, check)))
        return check

    return register


class Run:
    """What a checker is given: the whole fixture, the kind of case, and an armed agent if it wants one."""

    def __init__(self, fixture, kind, folder):
        self.fixture, self.kind, self.folder = fixture, kind, folder
        self.clock = Clock(fixture.get("start", "2026-07-27T15:00:00Z"))
        self.peer = Peer(self.clock)

    def open(self, **keys):
        return open_at(self.folder, self.clock, **keys)

    def armed(self, **options):
        agent = self.open()
        agent.set_allowance("$1", per_1k_tokens="$0.0015", **options)
        return agent

    @property
    def signer(self):
        return Signer(self.fixture["identities"]["sender_seed"])


@checks("vectors", cases=listed())
def canonical_text(case, run):
    wrapped, expected = f'{{"v":{case["input_json"]}}}', f'{{"v":{case["canonical"]}}}'.encode()
    assert canonical(parse_line(wrapped)["v"]) == case["canonical"].encode()
    assert canonical(parse_line(wrapped)) == canonical(parse_file(wrapped.encode())) == expected


@checks("number_bits", cases=listed())
def canonical_number(case, run):
    assert canonical(struct.unpack(">d", bytes.fromhex(case["ieee754_hex"]))[0]) == case["canonical"].encode()


@checks("block", cases=listed("valid", "invalid"))
def budget_block(case, run):
    if run.kind == "valid":
        assert read_budget(case).to_json() == case
    else:
        with pytest.raises(Malformed):
            read_budget(case["block"])


@checks("envelope", cases=whole)
def signed_envelope(case, run):
    signed = case["signed"]
    assert case["signed_bytes_prefix"].encode() == ENVELOPE_TAG
    assert signed_part(signed) == case["canonical"].encode()
    assert sign(ENVELOPE_TAG, signed_part(signed), run.signer) == signed["sig"]
    check_whole(verify(read_envelope(signed)))
    if "budget" in signed:
        changed = json.loads(json.dumps(signed))
        changed["budget"]["cost_ceiling"]["amount_micro"] += 1
        with pytest.raises(Refused):
            verify(read_envelope(changed))


@checks("revisions", cases=members)
def revisions(case, run):
    blocks = map(read_budget, case["applied_in_order"])
    governing = reduce(lambda current, new: new if new.supersedes(current) else current, blocks)
    assert governing.to_json() == case["expect_current"]


@checks("refusals", "refusal", cases=members)
def refusals(case, run):
    code, details = case["error_code"], case.get("details")
    if code == "BUDGET_EXHAUSTED":
        sent = messages.pause("t1", Money(**details["spent"]), Money(**details["estimate_to_finish"]))
        assert (sent["payload"]["status"], sent["task_id"]) == (case["status"], "t1")
    else:
        with run.armed() as agent:
            if code == "DEADLINE_EXCEEDED":
                late = agent.admit(run.peer.request(budget={"revision": 0, "deadline": "2020-01-01T00:00:00Z"}))
                assert late.envelope["error"]["code"] == "DEADLINE_UNMEETABLE"
                return
            if code == "DEADLINE_UNMEETABLE":
                eta = f"{(ms(details['earliest_completion']) - run.clock.now) // 1000}s"
                request = run.peer.request(budget={"revision": 0, "deadline": instant(run.clock.now + 1000)})
                sent = agent.admit(request, eta=eta).envelope
            else:
                sent = agent.admit(run.peer.request(budget=offer(1)), price=Money(**details["estimate"])).envelope
    assert (sent["error"]["code"], sent["error"]["details"]) == (code, details)


@checks("deadline", cases=listed("cases"))
def deadline(case, run):
    assert run.fixture["deadline"]["skew_tolerance_ms"] == CLOCK_SKEW
    assert new_budget(None, case["deadline"]).is_overdue(ms(case["now"])) == case["past"]


@checks("document", cases=listed("valid", "invalid"))
def allowance_document(case, run):
    identities = run.fixture["identities"]
    with run.open(agent=identities["recipient"], owner=identities["sender"]) as agent:
        if run.kind == "invalid":
            with pytest.raises(FaultyAllowance) as caught:
                agent.arm(case["document"])
            assert len(caught.value.faults) == 1
            assert agent.policy.state == "fail_closed"
            return
        signed = case["signed"]
        assert signed_part(signed) == case["canonical"].encode()
        draft = {member: value for member, value in signed.items() if member not in ("sig", "owner_key")}
        assert sign_allowance(draft, run.signer, 0).to_json() == signed
        # Set one ceiling at a time, the same allowance comes out byte for byte.
        rules, updated_at = verify_allowance(signed).rules, ms(signed["updated_at"])
        for left, limit in reversed(list(enumerate(reversed(rules.limits)))):
            run.clock.now = updated_at - left
            agent.set_allowance(
                Money(limit.amount_micro, limit.currency),
                scope=limit.scope,
                per_1k_tokens=rules.per_1k_tokens,
                on_exhausted=rules.on_exhausted,
                key=run.signer,
                **({limit.scope: limit.only} if limit.only else {}),
            )
        assert agent.status().to_json()["document"] == signed
        assert agent.arm(signed).state == "armed"


@checks("metering", cases=listed("cases"))
def metering(case, run):
    assert token_cost(case["tokens"], Money(case["per_1k_tokens_micro"], "USD")) == (case["cost_micro"], "USD")


@checks("precedence", cases=listed("cases"))
def precedence(case, run):
    context = case.get("request_context_id")
    with run.open() as agent:
        for ceiling in case["applicable"]:
            scope, narrowed = ceiling["scope"], ceiling.get("context_id")
            amount = Money(ceiling["amount_micro"], "USD")
            agent.set_allowance(amount, scope=scope, context=narrowed, per_1k_tokens="$0.0015")
            # Booked yesterday unless it is the day's, so that each ceiling has only its own spend.
            at = None if scope == "day" else "2026-07-26T12:00:00Z"
            task = "work" if scope == "task" else "other"
            agent.meter(task, cost=Money(ceiling["spent_micro"], "USD"), context=narrowed, at=at)
        (binds,) = [standing for standing in agent.status(task="work", context=context).ceilings if standing.binding]
        assert (binds.limit.scope, binds.remaining_micro) == (case["binding_scope"], case["remaining_micro"])
        request = run.peer.request(task_id="work", context_id=context)
        verdict = agent.admit(request, estimate=Money(case["estimate_micro"], "USD"))
        assert verdict.outcome == {"accept": "accepted", "refuse": "refused"}[case["expect"]]


@checks("exhaustion", cases=members)
def exhaustion(case, run):
    with run.armed(on_exhausted=case["on_exhausted"]) as agent:
        first, second = run.peer.request(), run.peer.request()
        verdict = agent.admit(first, estimate="$2")
        refusal = verdict.envelope
        assert list(agent.inbox()) == []
        if case["on_exhausted"] == "ask_owner":
            assert (verdict.outcome, refusal) == ("held", None)
            assert agent.admit(second, estimate="$2").outcome == "held"
            assert agent.status().held == [first["id"], second["id"]]
            refusal = agent.refuse(first["id"], price="$2").envelope
            agent.set_allowance("$2")
            assert agent.admit(second, estimate="$2").outcome == "accepted"
        assert refusal["error"]["code"] == "BUDGET_INSUFFICIENT"
        assert refusal["error"]["details"] == {"estimate": {"amount_micro": 2_000_000, "currency": "USD"}}


@checks("accept", cases=whole)
def accept(case, run):
    signed_envelope(case["envelope"], run)
    reference, request = case["envelope"]["signed"], run.peer.request(task_id="t1", context_id="c1")
    with run.armed() as agent:
        sent = check_signature(agent.admit(request).envelope)
    assert (sent.keys(), sent["trace"].keys()) == (reference.keys(), reference["trace"].keys())
    assert (sent["type"], sent["payload"]) == (case["required"]["type"], reference["payload"])
    assert (sent["in_reply_to"], sent["to"]) == (request["id"], request["from"])
    assert sent["trace"]["trace_id"] == request["trace"]["trace_id"]
    assert sent["trace"]["parent_span_id"] == request["trace"]["span_id"]


@checks("ordering", cases=listed("cases"))
def ordering(case, run):
    fields, options, first_code = {
        "admitted_live": ({}, {}, None),
        "budget_refused_at_admission": ({"budget": offer(1)}, {}, "BUDGET_INSUFFICIENT"),
        "oversize_refused": ({"text": "x" * 65_537}, {}, "CONTEXT_TOO_LARGE"),
        "stale_or_misaddressed": ({"ts": "2020-01-01T00:00:00Z"}, {}, None),
        "attended_inbox": ({}, {"inbox": True}, None),
        "work_fails_after_accept": ({}, {}, None),
    }[case["id"]]
    request = run.peer.request(**fields)
    with run.armed() as agent:
        first = agent.admit(request, **options).envelope or {}
        assert (first.get("payload") == {"status": "accepted"}) == case["accept_sent"]
        assert first.get("error", {}).get("code") == first_code
        if case["accept_sent"]:
            with pytest.raises(Refused, match="may not follow"):
                agent.refuse(request, price="$1")
            failed = case["id"] == "work_fails_after_accept"
            last = agent.reply(request, "text", failed=failed).envelope
            assert last["payload"]["status"] == ("failed" if failed else "completed")
            assert "task_id" not in last


@checks("money", cases=listed("valid", "invalid"))
def typed_money(case, run):
    if run.kind == "valid":
        money = parse_money(case["typed"])
        assert (*money, str(money)) == (case["amount_micro"], case["currency"], case["shown"])
    else:
        with pytest.raises(Malformed, match=case["says"]):
            parse_money(case["typed"])


@checks("time", cases=listed("valid", "invalid"))
def typed_time(case, run):
    if run.kind == "valid":
        assert parse_instant(case["typed"], ms(run.fixture["now"])) == ms(case["instant"])
    else:
        with pytest.raises(Malformed, match=case["says"]):
            parse_instant(case["typed"], ms(run.fixture["now"]))


@checks("frames", cases=listed())
def frames(case, run):
    fields = case["fields"]
    assert envelope_frame(fields, read_terms(fields).budget, ms(run.fixture["now"])) == case["line"]


@checks("scenarios", cases=listed())
def scenario(case, run):
    identities = run.fixture["identities"]
    results = {Refused: "refused", NeedsOwner: "needs_owner", Conflict: "conflict", FaultyAllowance: "malformed"}
    for step in case["steps"]:
        # Opened anew for each step, so that nothing can rest on one process's memory.
        with closing(run.open(agent=identities["agent"], owner=identities["owner"])) as agent:
            try:
                result = perform(step, agent, run)
            except MeshError as error:
                result = results[type(error)]
            assert result == step.get("result", "ok"), step
            spend, status = agent.spend().to_json(), agent.status()
            remaining = [standing.remaining_micro for standing in status.ceilings]
            found = spend | {"spent_micro": spend["total_micro"], "state": status.policy.state}
            found["remaining_micro"] = remaining
            assert {key: found[key] for key in step.get("expect", {})} == step.get("expect", {}), step
            assert agent.audit().faults == []


def perform(step, agent, run):
    micro = step.get("amount_micro", step.get("cost_micro"))
    money = None if micro is None else Money(micro, step.get("currency", "USD"))
    match step["do"]:
        case "arm":
            agent.arm(run.fixture["documents"][step["document"]])
        case "clear":
            agent.clear_allowance(key=Signer(seed_from(bytes.fromhex(run.fixture["identities"]["owner_seed_hex"]))))
        case "reserve":
            agent.reserve(money, **{key: step.get(key) for key in ("id", "task", "context", "ttl")})
        case "meter":
            return "stop" if agent.meter(step["task"], tokens=step.get("tokens"), cost=money).stop else "ok"
        case "settle":
            agent.settle(step["id"], cost=money)
        case "release":
            agent.release(step["id"])
        case "wait":
            run.clock.now = ms(step["until"])
        case unknown:
            pytest.fail(f"unknown step {unknown}")
    return "ok"


def every_case():
    for path in [*sorted((ROOT / "conformance").glob("*.json")), *(UPSTREAM / name for name in UPSTREAM_FILES)]:
        if not path.exists():
            yield pytest.param(*[None] * 4, id=path.name, marks=pytest.mark.skip(f"no upstream fixture at {path}"))
            continue
        fixture = json.loads(path.read_bytes())
        for section in sorted(fixture.keys() - NOT_CASES):
            cases, check = SECTIONS[section]
            for number, (kind, case) in enumerate(cases(fixture[section])):
                name = case.get("case") or case.get("name") or case.get("id") or f"{kind}{number}"
                yield pytest.param(check, case, fixture, kind, id=f"{path.stem}-{section}-{name}")


@pytest.mark.parametrize(("check", "case", "fixture", "kind"), list(every_case()))
def test_case(check, case, fixture, kind, tmp_path):
    check(case, Run(fixture, kind, tmp_path / "home"))
