"""What the ledger says, gathered for people and scripts. No default view reads more as history grows."""

from collections.abc import Iterator
from typing import NamedTuple

import orjson

from mesh_cli.core.allowance import ceiling_json
from mesh_cli.core.documents import MAX_BYTES, Document
from mesh_cli.core.envelope import read_terms
from mesh_cli.core.fence import framed
from mesh_cli.core.forecast import runs_out_at
from mesh_cli.core.frames import budget_frame
from mesh_cli.core.instants import DAY, show_instant, utc_day
from mesh_cli.core.limits import Balance, Limit, Scope, binding
from mesh_cli.core.money import Money
from mesh_cli.core.names import is_qualified, qualified
from mesh_cli.core.policy import Policy
from mesh_cli.ledger import history
from mesh_cli.ledger.book import Entry
from mesh_cli.ledger.history import Period
from mesh_cli.ledger.store import Ledger, Transaction

_LATEST_ENTRIES = 1000
_LATEST_NAMES = 5
_PAGE = 1000


class Standing(NamedTuple):
    limit: Limit
    spent_micro: int
    reserved_micro: int
    remaining_micro: int
    binding: bool

    def to_json(self) -> Document:
        return {
            **ceiling_json(self.limit),
            "currency": self.limit.currency,
            "spent_micro": self.spent_micro,
            "reserved_micro": self.reserved_micro,
            "remaining_micro": self.remaining_micro,
            "binding": self.binding,
        }


class Status(NamedTuple):
    policy: Policy
    ceilings: list[Standing]
    today: Money
    reserved: Money
    waiting: int
    held: list[str]

    def to_json(self) -> Document:
        policy = self.policy
        armed = policy.newest if policy.state == "armed" else None
        return {
            "state": policy.state,
            "error": policy.fault,
            "currency": policy.currency if policy.newest else None,
            "document": armed.to_json() if armed else None,
            "ceilings": [standing.to_json() for standing in self.ceilings],
        }


class Spend(NamedTuple):
    currency: str
    total: Balance
    by: dict[Scope, dict[str, Balance]]
    other_currencies: dict[str, int]
    day_ceiling: Standing | None
    runs_out_at: int | None
    now: int

    def to_json(self) -> Document:
        return {
            "currency": self.currency,
            "total_micro": self.total.spent,
            "estimated_micro": self.total.estimated,
            "reserved_micro": self.total.reserved,
            **{
                f"by_{scope}": {name: balance.spent for name, balance in balances.items() if balance.entries}
                for scope, balances in self.by.items()
            },
            "other_currencies": self.other_currencies,
            "runs_out_at": self.runs_out_at and show_instant(self.runs_out_at),
        }


class Waiting(NamedTuple):
    """A request in the inbox. `id` is SENDER/ID where the sender's id alone could be mistaken."""

    id: str
    task: str
    state: str
    reservation: str
    received_at: int
    budget_line: str
    envelope: Document

    @property
    def text(self) -> str:
        """The sender's text, fenced and framed."""
        return framed(self.envelope, self.received_at)

    def to_json(self) -> Document:
        return {
            "id": self.id,
            "task_id": self.task,
            "state": self.state,
            "reservation": self.reservation,
            "received_at": show_instant(self.received_at),
            "budget_line": self.budget_line,
            "text": self.text,
            "envelope": self.envelope,
        }


def status(transaction: Transaction, task: str | None, context: str | None) -> Status:
    book, currency = transaction.book, transaction.policy.currency
    return Status(
        transaction.policy,
        _standings(transaction, task or "", context),
        Money(book.balance("day", utc_day(transaction.now), currency).spent, currency),
        Money(book.balance("all", "", currency).reserved, currency),
        transaction.requests.waiting,
        transaction.requests.held_ids(),
    )


def spend(transaction: Transaction, currency: str | None, period: Period, in_full: tuple[Scope, ...]) -> Spend:
    """Every day is listed. Tasks and contexts are listed whole if named in `in_full`, else only the latest."""
    database, book, now = transaction.database, transaction.book, transaction.now
    currency = currency or transaction.policy.currency
    days: dict[str, Balance] = {}
    others: dict[str, int] = {}
    for day, spent_in, balance in history.days(database, period):
        if spent_in == currency:
            days[day] = balance
        else:
            others[spent_in] = others.get(spent_in, 0) + balance.spent
    total = Balance(
        sum(balance.spent for balance in days.values()),
        sum(balance.estimated for balance in days.values()),
        book.balance("all", "", currency).reserved,
        sum(balance.entries for balance in days.values()),
    )

    latest = [entry for entry in history.latest_entries(database, _LATEST_ENTRIES) if entry.currency == currency]
    by: dict[Scope, dict[str, Balance]] = {"day": days}
    scope: Scope
    for scope in ("task", "context"):
        if scope in in_full:
            by[scope] = dict(history.sums(database, scope, currency, period))
        else:
            names = [name for name in dict.fromkeys(getattr(entry, scope) for entry in latest) if name]
            by[scope] = {name: book.balance(scope, name, currency) for name in names[:_LATEST_NAMES]}

    daily = [s for s in _standings(transaction, "", None) if s.limit.slot == ("day", currency, None)]
    ceiling = min(daily, key=lambda standing: standing.limit.amount_micro, default=None)
    out_at = None
    if ceiling and ceiling.remaining_micro:
        out_at = runs_out_at(ceiling.remaining_micro, ((entry.at, entry.amount_micro) for entry in latest), now)
    return Spend(currency, total, by, others, ceiling, out_at if out_at and out_at // DAY == now // DAY else None, now)


def entries(ledger: Ledger) -> Iterator[list[tuple[int, Entry]]]:
    """A page at a time, so that a slow reader holds no lock."""
    seq = 0
    while True:
        with ledger.transaction(write=False) as transaction:
            page = history.entries_after(transaction.database, seq, _PAGE)
        if not page:
            return
        yield page
        seq = page[-1][0]


def inbox(ledger: Ledger) -> Iterator[Waiting]:
    """Oldest first, read a page at a time."""
    seq = 0
    while True:
        with ledger.transaction(write=False) as transaction:
            page = transaction.requests.inbox(seq, _PAGE, MAX_BYTES)
            reservations = [transaction.reservations.get(request.reservation or 0) for request, _ in page]
        if not page:
            return
        for (request, is_shared), reservation in zip(page, reservations, strict=True):
            document = orjson.loads(request.envelope or "")
            # Passed to `mesh reply`, an id must not name another's request, an option or stdin.
            is_unsafe = is_shared or is_qualified(request.id) or request.id.startswith("-")
            id = qualified(request.sender, request.id) if is_unsafe else request.id
            frame = budget_frame(read_terms(document).budget, transaction.now)
            yield Waiting(id, reservation.task, request.state, reservation.state, request.received_at, frame, document)
            seq = request.seq


def _standings(transaction: Transaction, task: str, context: str | None) -> list[Standing]:
    """Each ceiling as this work meets it, and a narrowed one as its own task or context does."""
    book, policy = transaction.book, transaction.policy
    context = book.context_of(task, context)
    currencies = {limit.currency for limit in policy.limits}
    tightest = [binding(policy.limits, book.account(task, context, currency))[0] for currency in currencies]
    standings = []
    for limit in policy.limits:
        account = book.account(
            limit.only if limit.only and limit.scope == "task" else task,
            limit.only if limit.only and limit.scope == "context" else context,
            limit.currency,
        )
        spent, reserved = account.usage(limit) or (0, 0)
        remaining = 0 if policy.fault else max(0, limit.amount_micro - spent - reserved)
        standings.append(Standing(limit, spent, reserved, remaining, any(limit is found for found in tightest)))
    return standings
