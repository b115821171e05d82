"""Reserve, then settle or release: the two-step way to spend for the agent's own work."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import NamedTuple, Self

from mesh_cli.agent.metering import Receipt, meter_reservation
from mesh_cli.agent.replying import find_request
from mesh_cli.core.envelope import uuid7
from mesh_cli.core.errors import Conflict, Malformed, Refused
from mesh_cli.core.money import Money
from mesh_cli.core.names import is_qualified
from mesh_cli.core.policy import ARM_HINT
from mesh_cli.core.reservation import Reservation, State
from mesh_cli.core.text import quoted
from mesh_cli.core.usage import Total, as_total, as_usage
from mesh_cli.ledger.book import Task
from mesh_cli.ledger.store import Ledger, Transaction


class Settlement(NamedTuple):
    id: str
    task: str
    cost: Money
    stop: str | None
    """Why no more should be spent on this task, if that is so."""


class Reserved:
    """A reservation, as a context manager.

    A block that ends without `settle` or `release` is charged what it metered. If it metered nothing, or
    it raised, what it spent is unknown, and it is charged the whole amount.
    """

    def __init__(self, ledger: Ledger, reservation: Reservation) -> None:
        self._ledger = ledger
        self.id = reservation.id
        self.task = reservation.task
        self.context = reservation.context
        self.amount = reservation.amount
        self.expires_at = reservation.expires_at
        self.state: State = reservation.state

    def __repr__(self) -> str:
        return f"Reserved({self.id!r}, {self.amount}, {self.state})"

    def __enter__(self) -> Self:
        # A retried id gives back the first reservation, and work under a finished one would be unguarded.
        if self.state != "open":
            raise Conflict(f"the reservation {quoted(self.id)} is already {self.state}", "give new work a new id")
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        if self.state == "open":
            with _changing(self._ledger, self.id) as (transaction, reservation):
                end = transaction.reservations.finish if kind is None else transaction.reservations.abandon
                end(reservation)
            self.state = reservation.state

    def meter(self, *, tokens: int | None = None, cost: Money | str | None = None, id: str | None = None) -> Receipt:
        """Book part of the work's cost as it is spent."""
        usage = as_usage(self.task, tokens, cost, self.context, id, None)
        with _changing(self._ledger, self.id) as (transaction, reservation):
            return meter_reservation(transaction, usage, reservation)

    def settle(self, *, tokens: int | None = None, cost: Money | str | None = None) -> Settlement:
        """State the work's total. Only what was not metered is booked."""
        settlement = settle(self._ledger, self.id, as_total(tokens, cost))
        self.state = "settled"
        return settlement

    def release(self) -> None:
        """Close it with no further cost."""
        release(self._ledger, self.id)
        self.state = "released"


def reserve(
    ledger: Ledger, amount: Money, task: str | None, context: str | None, id: str | None, ttl: int, unlimited: bool
) -> Reserved:
    if id is not None and is_qualified(id):
        raise Malformed("an id of the form SENDER/ID belongs to a request", "choose another id")
    with ledger.transaction(write=True) as transaction:
        if id is not None and (first := transaction.reservations.find(id)):
            return Reserved(ledger, _repeated(first, amount, task or id, context))
        book, policy = transaction.book, transaction.policy
        if policy.state == "unarmed" and not unlimited:
            raise Refused("no allowance is armed, so nothing would limit this", f"{ARM_HINT}, or say --no-allowance")
        id = id or uuid7(transaction.now, os.urandom(10))
        task = task or id
        account = book.account(task, book.context_of(task, context), amount.currency)
        if objection := policy.objection(account, amount.amount_micro):
            raise objection
        book.check_room(account, amount.amount_micro)
        if context is not None:
            book.put_task(task, (book.task(task) or Task(None, None, None))._replace(context=context))
        seq = transaction.reservations.open("own", id, account, amount.amount_micro, ttl)
        return Reserved(ledger, Reservation(seq, "own", id, task, account.context, amount, transaction.now + ttl))


def settle(ledger: Ledger, id: str, total: Total) -> Settlement:
    with _changing(ledger, id) as (transaction, reservation):
        cost = transaction.reservations.settle(reservation, total.cost(transaction.policy), total.tokens)
        account = transaction.book.account(reservation.task, reservation.context, cost.currency)
        return Settlement(reservation.id, reservation.task, cost, transaction.policy.reason_to_stop(account))


def release(ledger: Ledger, id: str) -> None:
    with _changing(ledger, id) as (transaction, reservation):
        transaction.reservations.release(reservation)


@contextmanager
def _changing(ledger: Ledger, id: str) -> Iterator[tuple[Transaction, Reservation]]:
    """The reservation with this id, or that of the request with this id."""
    with ledger.transaction(write=True) as transaction:
        reservation = transaction.reservations.find(id)
        if reservation is None and (request := find_request(transaction, id, by_prefix=False)) and request.reservation:
            reservation = transaction.reservations.get(request.reservation)
        if reservation is None:
            raise Malformed(f"there is no reservation {quoted(id)}", "give the id that `mesh ledger reserve` printed")
        yield transaction, reservation


def _repeated(first: Reservation, amount: Money, task: str, context: str | None) -> Reservation:
    if (amount, task) != (first.amount, first.task) or context not in (None, first.context):
        raise Conflict(
            f"conflict: the id {quoted(first.id)} is already reserved with other content: "
            f"{first.amount} for the task {quoted(first.task)}",
            "give new work a new id",
        )
    return first
