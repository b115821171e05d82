"""Booking spend. Money that is already spent is booked whatever the limits say; they only say stop."""

from collections.abc import Sequence
from typing import NamedTuple

from mesh_cli.core.errors import Conflict, MeshError
from mesh_cli.core.limits import Account
from mesh_cli.core.money import Money
from mesh_cli.core.reservation import Reservation
from mesh_cli.core.text import quoted
from mesh_cli.core.usage import Usage
from mesh_cli.ledger.book import Entry
from mesh_cli.ledger.reservations import Claimants
from mesh_cli.ledger.sqlite import Row
from mesh_cli.ledger.store import Ledger, Transaction


class Receipt(NamedTuple):
    id: str | None
    task: str
    cost: Money
    duplicate: bool
    """The id was booked before, so this report added nothing."""
    stop: str | None
    """Why the work must stop, if it must."""


def meter_all(ledger: Ledger, usages: Sequence[Usage | MeshError]) -> list[Receipt | MeshError]:
    """One commit for them all. A faulty report gives its error, and the rest are booked."""
    valid = [usage for usage in usages if type(usage) is Usage]
    if not valid:
        return [error for error in usages if isinstance(error, MeshError)]
    tasks = {usage.task for usage in valid}
    results: list[Receipt | MeshError] = []
    with ledger.transaction(write=True) as transaction:
        transaction.book.load(tasks, [usage.context for usage in valid])
        reserved = transaction.reservations.by_task(tasks)
        booked = transaction.book.entries_by_id([usage.id for usage in valid if usage.id is not None])
        for usage in usages:
            try:
                results.append(
                    usage
                    if isinstance(usage, MeshError)
                    else _meter(transaction, usage, booked, reserved.get(usage.task))
                )
            except MeshError as error:
                results.append(error.with_traceback(None))
    return results


def meter_reservation(transaction: Transaction, usage: Usage, reservation: Reservation) -> Receipt:
    """For spend that is known to be one reservation's, among all that its task may have."""
    booked = transaction.book.entries_by_id([usage.id] if usage.id else [])
    return _meter(
        transaction, usage, booked, None if reservation.is_closed else Claimants([reservation], is_certain=True)
    )


def _meter(transaction: Transaction, usage: Usage, booked: dict[str, Row], reserved: Claimants | None) -> Receipt:
    book = transaction.book
    id, task = usage.id, usage.task
    if id is not None and id in booked:
        return _repeated(transaction, usage, Entry._make(booked[id]))
    cost = usage.cost(transaction.policy)
    account = book.account(task, book.context_of(task, usage.context), cost.currency)
    book.check_room(account, cost.amount_micro)
    entry = book.post("meter", account, cost.amount_micro, usage.booked_at(transaction.now), usage.tokens, id)
    if id is not None:
        booked[id] = entry
    if reserved:
        transaction.reservations.count_towards(reserved, cost)
    return Receipt(id, task, cost, False, _reason_to_stop(transaction, account))


def _repeated(transaction: Transaction, usage: Usage, first: Entry) -> Receipt:
    """What a retry leaves out is taken to be as before, so a change of rate or day does not upset it."""
    cost = Money(first.amount_micro, first.currency)
    optional = (
        (usage.context, first.context),
        (usage.cost_micro, first.amount_micro),
        (usage.currency, first.currency),
        (usage.at, first.at),
    )
    same = (usage.task, usage.tokens) == (first.task, first.tokens)
    if not same or any(given not in (None, before) for given, before in optional):
        raise Conflict(
            f"conflict: the id {quoted(first.id or '')} is already booked with other content: "
            f"{cost} for the task {quoted(first.task)}",
            "give new spend a new id",
        )
    account = transaction.book.account(first.task, first.context, first.currency)
    return Receipt(first.id, first.task, cost, True, _reason_to_stop(transaction, account))


def _reason_to_stop(transaction: Transaction, account: Account) -> str | None:
    if reason := transaction.policy.reason_to_stop(account):
        return reason
    task = transaction.book.task(account.task)
    ceiling = task.ceiling if task else None
    if ceiling and ceiling.currency == account.currency and account.of_task.spent >= ceiling.amount_micro:
        return f"the task's budget of {ceiling} is used up"
    return None
