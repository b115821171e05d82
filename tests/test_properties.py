"""Seeded properties of the parsers, canonical JSON and the ledger."""

import tempfile
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import orjson
import pytest
import rfc8785
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from support import DAY, HOUR, MINUTE, Clock, Peer, offer, open_at

from mesh_cli import Malformed, MeshError, Money, Refused
from mesh_cli.core.canonical import canonical
from mesh_cli.core.documents import MAX_INTEGER
from mesh_cli.core.envelope import read_envelope, verify
from mesh_cli.core.instants import parse_instant, read_instant, show_instant
from mesh_cli.core.keys import Signer, is_public_key, seed_from
from mesh_cli.core.money import parse_money
from mesh_cli.core.usage import read_usage

# Weighted towards the characters at which orjson's output could be mistaken or mis-sorted.
texts = st.text() | st.text('😀\U00010000\ufb00\ue000\uffff"\\:,]}e.01\x7f\n', max_size=5)
scalars = st.none() | st.booleans() | st.integers(-MAX_INTEGER, MAX_INTEGER) | texts
scalars |= st.floats(allow_nan=False, allow_infinity=False) | st.integers(-30, 30).map(lambda power: 1.5 * 10.0**power)
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4))


@given(values)
@settings(max_examples=1000)
def test_canonical_json_agrees_with_rfc8785(value):
    assert canonical(value) == rfc8785.dumps(value)


@pytest.mark.parametrize("value", [float("nan"), [float("inf")], {"a": "\ud800"}, {"\ud800": 1}, 10**400])
def test_what_json_cannot_carry_is_not_signed(value):
    with pytest.raises(Malformed):
        canonical(value)


@given(st.integers(0, MAX_INTEGER), st.sampled_from(["USD", "EUR", "XCR"]))
def test_money_shown_reads_back_exactly(amount_micro, currency):
    assert parse_money(str(Money(amount_micro, currency))) == (amount_micro, currency)


@given(st.text("$€ -.,019eEURsh/") | st.text())
def test_typed_money_is_read_exactly_or_refused(text):
    with suppress(Malformed):
        money = parse_money(text)
        assert parse_money(str(money)) == money


@given(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)), st.integers(-1439, 1439))  # noqa: DTZ001
def test_instants_agree_with_datetime(moment, offset):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=offset)))
    shown = show_instant(read_instant(moment.isoformat(), "at"))
    assert shown == moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@given(st.from_regex(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?|(\d+[dhms])+") | st.text())
def test_typed_time_is_read_or_refused(text):
    with suppress(Malformed):
        instant = parse_instant(text, 0)
        assert read_instant(show_instant(instant), "at") == instant


@given(st.binary(min_size=32, max_size=32), st.integers(0, 55), st.characters())
def test_one_wrong_character_in_a_key_is_noticed(entropy, at, character):
    key = Signer(seed_from(entropy)).public_key
    assert is_public_key(key[:at] + character + key[at + 1 :]) == (character == key[at])


REQUEST = Peer(Clock()).request(budget=offer(5000), context_id="c", task_id="t", meta={"hops": 1})


@given(st.sampled_from([*REQUEST, "extra"]), values)
def test_any_change_to_an_envelope_fails_verification(member, value):
    assume(member not in REQUEST or value != REQUEST[member])
    with pytest.raises(MeshError):
        verify(read_envelope(REQUEST | {member: value}))


@pytest.fixture(scope="module")
def lasting_agent(tmp_path_factory):
    with open_at(tmp_path_factory.mktemp("home"), Clock()) as agent:
        agent.set_allowance("$1,000", per_1k_tokens="$0.002")
        yield agent


@given(st.sampled_from([*sorted(REQUEST.keys() - {"sig"}), "to"]), values)
def test_whatever_a_sender_signs_gets_a_verdict(lasting_agent, member, value):
    peer = Peer(Clock())
    body = {name: part for name, part in peer.request().items() if name != "sig"}
    for changed in (body | {member: value}, body | {"id": "2", "payload": {"input": value, "skill": value}}):
        verdict = lasting_agent.admit(peer.sign(changed))
        assert verdict.outcome in ("accepted", "refused", "dropped", "malformed")
        if verdict:
            assert lasting_agent.reply(peer.sign(changed), "Here", tokens=1).envelope["to"] == peer.key


@given(st.sampled_from(["v", "agent", "cost_model", "ceilings", "currency_ceilings", "updated_at", "sig"]), values)
def test_any_change_to_an_allowance_fails_closed(lasting_agent, member, value):
    valid = lasting_agent.policy.newest.to_json()
    assume(canonical(value) != canonical(valid.get(member, "absent")))
    with pytest.raises(MeshError):
        lasting_agent.arm(orjson.dumps(valid | {member: value}))
    assert lasting_agent.policy.state == "fail_closed"
    lasting_agent.arm(valid)


@given(st.sampled_from(["id", "task_id", "context_id", "tokens", "cost_micro", "currency", "at"]), values)
def test_a_usage_line_is_read_or_refused(member, value):
    with suppress(Malformed):
        usage = read_usage({"task_id": "t", "tokens": 1, member: value})
        assert type(usage.task) is str
        assert type(usage.tokens) is int


class LedgerAgainstAModel(RuleBasedStateMachine):
    """Jobs reserve, meter and end in any order. In the end the ledger holds exactly what they really spent."""

    CEILING = 1000

    def __init__(self):
        super().__init__()
        self.folder, self.clock = tempfile.TemporaryDirectory(), Clock()
        self.agent = open_at(self.folder.name, self.clock)
        self.agent.set_allowance(Money(self.CEILING, "USD"), per_1k_tokens="$1")
        self.jobs, self.really_spent = {}, Counter()

    @rule(amount=st.integers(0, 400), task=st.sampled_from("ab"), context=st.sampled_from([None, "c", "d"]))
    def reserve(self, amount, task, context):
        before = self.agent.status()
        left = self.CEILING - before.today.amount_micro - before.reserved.amount_micro
        try:
            job = self.agent.reserve(Money(amount, "USD"), task=task, context=context, ttl="90m")
        except Refused:
            assert amount > left or left <= 0
        else:
            assert amount <= left
            assert self.agent.status().reserved.amount_micro == before.reserved.amount_micro + amount
            self.jobs[job] = 0

    @precondition(lambda self: self.jobs)
    @rule(choice=st.integers(0, 99), amount=st.integers(0, 300), by_task=st.booleans())
    def meter(self, choice, amount, by_task):
        job = list(self.jobs)[choice % len(self.jobs)]
        if by_task:
            self.agent.meter(job.task, cost=Money(amount, "USD"))
        else:
            job.meter(cost=Money(amount, "USD"))
        self.jobs[job] += amount
        self.really_spent[job.task] += amount

    @precondition(lambda self: self.jobs)
    @rule(choice=st.integers(0, 99), unmetered=st.integers(0, 200))
    def end(self, choice, unmetered):
        job = list(self.jobs)[choice % len(self.jobs)]
        total = self.jobs.pop(job) + unmetered
        self.really_spent[job.task] += unmetered
        for _ in range(2):
            job.settle(cost=Money(total, "USD")) if total else job.release()

    @rule(span=st.sampled_from([MINUTE, HOUR, DAY]))
    def wait(self, span):
        self.clock.now += span

    @invariant()
    def rollups_equal_the_entries(self):
        assert self.agent.audit().faults == []

    def teardown(self):
        while self.jobs:
            self.end(0, 0)
        spend = self.agent.spend()
        self.agent.close()
        self.folder.cleanup()
        assert +Counter(spend.to_json()["by_task"]) == +self.really_spent
        assert (spend.total.estimated, spend.total.reserved) == (0, 0)


TestLedger = LedgerAgainstAModel.TestCase
TestLedger.settings = settings(max_examples=60, stateful_step_count=30)
