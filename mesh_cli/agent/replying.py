"""Answering a request from the inbox. The signed answer and its cost are one commit."""

import os
from typing import Literal, NamedTuple

import orjson
from nacl.bindings import crypto_hash_sha256

from mesh_cli.core import messages
from mesh_cli.core.canonical import canonical
from mesh_cli.core.documents import MAX_BYTES, Document, too_large
from mesh_cli.core.envelope import ENTROPY_BYTES, Envelope, seal_reply
from mesh_cli.core.errors import Conflict, Malformed, NeedsOwner, Refused
from mesh_cli.core.inbound import read_offering
from mesh_cli.core.instants import parse_instant
from mesh_cli.core.keys import Signer
from mesh_cli.core.money import Money
from mesh_cli.core.names import qualified, split_qualified
from mesh_cli.core.reservation import Reservation
from mesh_cli.core.text import printable, quoted
from mesh_cli.core.usage import Total
from mesh_cli.ledger.requests import StoredRequest
from mesh_cli.ledger.store import Ledger, Transaction

_MOST_MATCHES_SHOWN = 5


class Answer(NamedTuple):
    """What the agent has to say: a result or failure with the work's total, or a refusal with its estimate."""

    kind: Literal["result", "failure", "refusal"]
    text: str | None
    total: Total | None = None
    estimate: Money | str | None = None
    """A refusal's price, or its earliest completion as typed."""

    @property
    def content(self) -> list[object]:
        """What a retry must repeat. Its digest is stored, so this form is part of the ledger's format."""
        tokens, cost = self.total or (None, None)
        estimate = self.estimate.to_json() if isinstance(self.estimate, Money) else self.estimate
        return [self.kind, self.text, tokens, cost and cost.to_json(), estimate]


class Reply(NamedTuple):
    line: str
    """The signed envelope, as JSON."""
    cost: Money | None = None
    """What the work is booked at. None if this reply booked nothing: a refusal, or a retry."""
    estimated: bool = False
    stop: str | None = None

    @property
    def envelope(self) -> Document:
        return dict(orjson.loads(self.line))


def reply(ledger: Ledger, signer: Signer, which: str | Envelope, answer: Answer) -> Reply:
    digest = crypto_hash_sha256(canonical(answer.content)).hex()
    with ledger.transaction(write=True) as transaction:
        request, document = _admitted(transaction, which)
        if request.answer is not None:
            if request.answer_digest != digest:
                raise Conflict(
                    f"conflict: the request {quoted(request.id)} already has another answer",
                    "repeat the first reply exactly to get its envelope again",
                )
            return Reply(request.answer)

        reservation = None if request.reservation is None else transaction.reservations.get(request.reservation)
        if answer.estimate is not None:
            body, booked = _refuse(transaction, request, reservation, answer.estimate, answer.text), Reply("")
        elif reservation is None:
            raise NeedsOwner(
                f"the request {quoted(request.id)} is held for the owner, so no work may start",
                "the owner can raise the ceiling, then admit the request again",
            )
        else:
            booked = _close(transaction, reservation, answer.total, read_offering(document))
            if answer.kind == "result":
                body = messages.result(answer.text or "", request.price or booked.cost)
            else:
                body = messages.failure(answer.text or "", None if request.price or booked.estimated else booked.cost)
        about = {field: document[field] for field in ("task_id", "context_id") if document.get(field)}
        line = seal_reply(document, about | body, signer, transaction.now, os.urandom(ENTROPY_BYTES))
        if len(line.encode()) > MAX_BYTES:
            raise too_large().at("the reply")
        transaction.requests.answer(request, line, digest)
        return booked._replace(line=line)


def find_request(transaction: Transaction, text: str, *, by_prefix: bool) -> StoredRequest | None:
    """By id, by SENDER/ID, or by the start of an id. Never a guess: that could answer the wrong sender."""
    requests = transaction.requests
    sender, id = split_qualified(text)
    if sender is not None:
        return requests.get(sender, id)
    found = requests.matching(text, _MOST_MATCHES_SHOWN, by_prefix=by_prefix)
    if len(found) > 1:
        choices = "".join(f"\n  {qualified(sender, printable(id))}" for sender, id in found)
        raise Malformed(f"{quoted(text)} matches more than one request:{choices}", "give one of those in full")
    return requests.get(*found[0]) if found else None


def _admitted(transaction: Transaction, which: str | Envelope) -> tuple[StoredRequest, Document]:
    if isinstance(which, str):
        request = find_request(transaction, which, by_prefix=True)
        if request is None:
            raise Malformed(f"no admitted request has the id {quoted(which)}", "`mesh inbox` lists them")
    else:
        request = transaction.requests.get(which.sender, which.id)
        if request is None or request.signature != which.signature:
            raise Refused(f"the request {quoted(which.id)} has not been admitted", "run `mesh admit` on it first")
    if request.envelope is None:
        raise Refused(
            f"the request {quoted(request.id)} was {request.state}, so there is nothing to answer",
            "if money was spent on it all the same, book that with `mesh meter`",
        )
    return request, orjson.loads(request.envelope)


def _refuse(
    transaction: Transaction,
    request: StoredRequest,
    reservation: Reservation | None,
    estimate: Money | str,
    note: str | None,
) -> Document:
    if request.state == "accepted":
        raise Refused(
            f"an accept has gone out for {quoted(request.id)}, and a refusal may not follow one",
            "answer it, or give up with --fail; `mesh admit --inbox` keeps the choice open",
        )
    if reservation is not None and not reservation.is_closed:
        transaction.reservations.release(reservation)
    if isinstance(estimate, Money):
        return messages.counter_offer(estimate, note)
    return messages.counter_offer(parse_instant(estimate, transaction.now), note)


def _close(transaction: Transaction, reservation: Reservation, total: Total | None, offering: str) -> Reply:
    if total is None:
        transaction.reservations.finish(reservation)
    else:
        transaction.reservations.settle(reservation, total.cost(transaction.policy), total.tokens)
    cost = reservation.cost
    if cost is None:
        return Reply("")
    if reservation.state == "settled":
        transaction.requests.add_cost(offering, cost)
    account = transaction.book.account(reservation.task, reservation.context, cost.currency)
    return Reply("", cost, reservation.state == "lapsed", transaction.policy.reason_to_stop(account))
