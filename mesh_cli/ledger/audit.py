"""Checks the file, then recomputes every rollup from the entries and reservations behind it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from mesh_cli.core.money import show_money
from mesh_cli.core.text import quoted
from mesh_cli.ledger import history, sql
from mesh_cli.ledger.sqlite import Database
from mesh_cli.ledger.store import Transaction

_MOST_FAULTS = 10


class Audit(NamedTuple):
    entries: int
    faults: list[str]


def audit(transaction: Transaction) -> Audit:
    database = transaction.database
    faults = [*database.damage(), *_wrong_sums(database), *list(_wrong_holds(database))[:_MOST_FAULTS]]
    (waiting,) = database.required_row(sql.COUNT_WAITING)
    if waiting != transaction.requests.waiting:
        faults.append(f"the inbox holds {waiting:,} requests, and its count says {transaction.requests.waiting:,}")
    (entries,) = database.required_row(sql.COUNT_ENTRIES)
    return Audit(entries, faults)


def _wrong_sums(database: Database) -> Iterator[str]:
    for scope, statement in sql.MISMATCHES.items():
        for name, currency, *sums in database.rows(statement, _MOST_FAULTS):
            stored, summed = (
                f"{show_money(spent, currency)} ({show_money(estimated, currency)} estimated) in {count:,} entries"
                for spent, estimated, count in (sums[:3], sums[3:])
            )
            yield f"{_title(scope, name)}: the rollup says {stored}, and the entries come to {summed}"


def _wrong_holds(database: Database) -> Iterator[str]:
    excess: Counter[tuple[str, str | None, str]] = Counter()
    for scope, name, currency, reserved_micro in database.rows(sql.RESERVED_ROLLUPS):
        excess[scope, name, currency] = reserved_micro
    for reservation in history.open_reservations(database):
        for scope, name in (("task", reservation.task), ("context", reservation.context), ("all", "")):
            excess[scope, name, reservation.amount.currency] -= reservation.held_micro
    for (scope, name, currency), amount_micro in excess.items():
        if amount_micro and name is not None:
            yield f"{_title(scope, name)}: what is reserved is off by {show_money(amount_micro, currency)}"


def _title(scope: str, name: str) -> str:
    return "the total" if scope == "all" else f"{scope} {quoted(name)}"
