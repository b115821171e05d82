"""Admission: from envelopes to verdicts, with one commit for the whole batch."""

import os
from collections.abc import Callable, Sequence
from itertools import starmap
from typing import NamedTuple

import orjson

from mesh_cli.agent.verifying import verify_all
from mesh_cli.core.admission import Conditions, Decision, Outcome, decide, default_estimate, refuse
from mesh_cli.core.documents import Document
from mesh_cli.core.envelope import ENTROPY_BYTES, Envelope, seal_reply
from mesh_cli.core.errors import Malformed, MeshError, Refused
from mesh_cli.core.inbound import Request, TextTooLong, read_request, reason_to_drop
from mesh_cli.core.keys import Signer
from mesh_cli.core.money import DEFAULT_CURRENCY, Money
from mesh_cli.core.names import is_qualified, qualified
from mesh_cli.ledger.book import Task
from mesh_cli.ledger.store import Ledger, Transaction

type Review = Callable[[Envelope, Money], Decision | None]
"""The application's say on a request, given the agent's quote for it: a refusal, or None to admit."""

_ADMITTED = ("accepted", "queued")
_EXIT_CODES = {"accepted": 0, "queued": 0, "malformed": 2, "held": 4}


class Verdict(NamedTuple):
    """What became of one envelope. It is true only if the request was admitted just now."""

    id: str | None
    outcome: Outcome
    reason: str
    line: str | None = None
    """The signed reply to send, as JSON. For a duplicate, the reply that it got the first time."""
    task: str | None = None
    """Where admitted work is booked: the name to meter it under."""
    request: Request | None = None

    def __bool__(self) -> bool:
        return self.outcome in _ADMITTED

    @property
    def envelope(self) -> Document | None:
        return None if self.line is None else dict(orjson.loads(self.line))

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self.outcome, 3)


class Arrival(NamedTuple):
    """A verified envelope, with the result of checks 6 and 7. That counts only if checks 2 to 5 pass."""

    envelope: Envelope
    request: Request | Decision


def screen(documents: Sequence[Document | MeshError], max_text: int) -> list[Arrival | Verdict]:
    """The checks that need no ledger, so that they can run while an earlier batch holds it."""
    return [
        _unverified(document, result) if isinstance(result, MeshError) else Arrival(result, _read(result, max_text))
        for document, result in zip(documents, verify_all(documents, spare_cores=1), strict=True)
    ]


def admit_all(
    ledger: Ledger, signer: Signer, screened: Sequence[Arrival | Verdict], conditions: Conditions, review: Review | None
) -> list[Verdict]:
    arrivals = [item for item in screened if type(item) is Arrival]
    if review is None:
        verdicts = iter(_admit(ledger, signer, arrivals, conditions, None) if arrivals else ())
    else:
        verdicts = (_admit_reviewed(ledger, signer, arrival, conditions, review) for arrival in arrivals)
    return [item if type(item) is Verdict else next(verdicts) for item in screened]


class _Unreviewed(Exception):
    def __init__(self, quote: Money) -> None:
        self.quote = quote


def _admit_reviewed(
    ledger: Ledger, signer: Signer, arrival: Arrival, conditions: Conditions, review: Review
) -> Verdict:
    """A review may take seconds, so it runs outside the lock, and the request is judged again after it."""

    def interrupt(_: Envelope, quote: Money) -> None:
        raise _Unreviewed(quote)

    try:
        return _admit(ledger, signer, [arrival], conditions, interrupt)[0]
    except _Unreviewed as unreviewed:
        refusal = review(arrival.envelope, unreviewed.quote)
    return _admit(ledger, signer, [arrival], conditions, lambda *_: refusal)[0]


def _admit(
    ledger: Ledger, signer: Signer, arrivals: list[Arrival], conditions: Conditions, review: Review | None
) -> list[Verdict]:
    requests = [request for _, request in arrivals if type(request) is Request]
    with ledger.transaction(write=True) as transaction:
        transaction.requests.load_seen(envelope for envelope, _ in arrivals)
        transaction.book.load([request.task_id for request in requests], [request.context_id for request in requests])
        return list(starmap(_Door(transaction, signer, conditions, review).answer, arrivals))


def _read(envelope: Envelope, max_text: int) -> Request | Decision:
    try:
        return read_request(envelope, max_text)
    except TextTooLong as error:
        return refuse("CONTEXT_TOO_LARGE", str(error), error.cause)
    except Malformed as error:
        return refuse("INVALID_ENVELOPE", str(error), error.cause)


def _unverified(document: Document | MeshError, error: MeshError) -> Verdict:
    id = document.get("id") if isinstance(document, dict) else None
    outcome: Outcome = "malformed" if isinstance(error, Malformed) else "dropped"
    return Verdict(id if type(id) is str else None, outcome, str(error))


class _Door:
    """Answers verified envelopes one after another, within one transaction."""

    def __init__(self, transaction: Transaction, signer: Signer, conditions: Conditions, review: Review | None) -> None:
        self._transaction = transaction
        self._signer = signer
        self._conditions = conditions
        self._review = review

    def answer(self, envelope: Envelope, request: Request | Decision) -> Verdict:
        transaction = self._transaction
        requests = transaction.requests
        seen = requests.seen(envelope)
        if seen is None:
            if reason := reason_to_drop(envelope, self._signer.public_key, transaction.now):
                requests.add(envelope, "dropped", None)
                return Verdict(envelope.id, "dropped", reason)
        elif seen.signature != envelope.signature:
            return Verdict(envelope.id, "dropped", "its sender has used this id for other content; use a new id")
        elif seen.state == "held":
            requests.take_held(seen)
        else:
            return Verdict(envelope.id, "duplicate", f"a replay, dropped: it was already {seen.state}", seen.reply)

        if isinstance(request, Decision):
            return self._record(envelope, request)
        return self._judge(envelope, request)

    def _judge(self, envelope: Envelope, request: Request) -> Verdict:
        transaction, conditions = self._transaction, self._conditions
        book, policy = transaction.book, transaction.policy
        estimate = conditions.estimate or self._estimate(request)
        amount_micro, currency = estimate
        task = self._task_for(request)
        context = book.context_of(task, request.context_id)
        account = book.account(task, context, currency)
        objection = policy.objection(account, amount_micro)
        if objection is None and task != request.task_id:
            # A ceiling on the task that the sender named holds, even though the work is booked apart.
            objection = policy.objection(book.account(request.task_id, context, currency), amount_micro)
        if objection is None and not book.has_room(account, amount_micro):
            objection = Refused("the ledger's total is at its limit")

        decision = decide(request, conditions, estimate, objection, transaction.requests, transaction.now)
        if self._review and decision.outcome in _ADMITTED:
            decision = self._review(envelope, conditions.price or estimate) or decision
        kind = decision.outcome
        if kind != "accepted" and kind != "queued":
            return self._record(envelope, decision, request)
        book.put_task(task, Task(request.sender, context, request.offer))
        reservation = transaction.reservations.open(kind, envelope.id, account, amount_micro, conditions.ttl)
        return self._record(envelope, decision, request, task, reservation)

    def _estimate(self, request: Request) -> Money:
        rate = self._transaction.policy.rate
        if rate is None:
            # There is only experience to go by, in the currency that the sender speaks.
            rate = Money(0, request.offer.currency if request.offer else DEFAULT_CURRENCY)
        usual_micro = self._transaction.requests.usual_cost(request.offering, rate.currency)
        return default_estimate(request.text_length, rate, usual_micro)

    def _task_for(self, request: Request) -> str:
        """A sender who names someone else's task, the owner's included, gets one of their own."""
        book, name = self._transaction.book, request.task_id
        if not is_qualified(name):
            if not book.is_known(name):
                return name
            known = book.task(name)
            if request.sender == ((known and known.sender) or self._signer.public_key):
                return name
        return qualified(request.sender, name)

    def _record(
        self,
        envelope: Envelope,
        decision: Decision,
        request: Request | None = None,
        task: str | None = None,
        reservation: int | None = None,
    ) -> Verdict:
        transaction = self._transaction
        outcome, reason, body = decision
        line = None
        if body is not None:
            line = seal_reply(envelope.document, body, self._signer, transaction.now, os.urandom(ENTROPY_BYTES))
        transaction.requests.add(envelope, outcome, line, reservation, self._conditions.price)
        return Verdict(envelope.id, outcome, reason, line, task, request)
