"""Reading the ledger back: sums by day, task and context, and the entries themselves."""

from collections.abc import Iterator
from typing import NamedTuple

from mesh_cli.core.instants import DAY, utc_day
from mesh_cli.core.limits import Balance, Scope
from mesh_cli.core.reservation import Reservation
from mesh_cli.ledger import sql
from mesh_cli.ledger.book import Entry
from mesh_cli.ledger.reservations import read_reservation
from mesh_cli.ledger.sqlite import Database


class Period(NamedTuple):
    """The first instants of the first and last UTC days. None leaves that end open."""

    since: int | None = None
    until: int | None = None


def days(database: Database, period: Period) -> Iterator[tuple[str, str, Balance]]:
    """Day, currency and balance, oldest first."""
    first = "0" if period.since is None else utc_day(period.since)
    last = "9999-99" if period.until is None else utc_day(period.until)
    for day, currency, *totals in database.rows(sql.ROLLUPS_BETWEEN, "day", first, last):
        yield day, currency, Balance(*totals)


def sums(database: Database, scope: Scope, currency: str, period: Period) -> Iterator[tuple[str, Balance]]:
    """By task or context. Rollups cover all time, so a narrower period is summed from the entries."""
    if period == Period():
        rows = database.rows(sql.ROLLUPS_IN_CURRENCY, scope, currency)
    else:
        end = 2**62 if period.until is None else period.until + DAY
        rows = database.rows(sql.SUMS_BETWEEN[scope], currency, period.since or 0, end)
    for name, spent, estimated, reserved, entries in rows:
        if entries or reserved:
            yield name, Balance(spent, estimated, reserved, entries)


def entries_after(database: Database, seq: int, most: int) -> list[tuple[int, Entry]]:
    return [(row[0], Entry._make(row[1:])) for row in database.rows(sql.ENTRIES_AFTER, seq, most)]


def latest_entries(database: Database, most: int) -> list[Entry]:
    return [Entry._make(row) for row in database.rows(sql.LATEST_ENTRIES, most)]


def open_reservations(database: Database) -> Iterator[Reservation]:
    return map(read_reservation, database.rows(sql.OPEN_RESERVATIONS))
