"""Reservations within one transaction: what each step of their life holds, frees and books."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import orjson

from mesh_cli.core.limits import Account
from mesh_cli.core.money import Money
from mesh_cli.core.reservation import Kind, Reservation, State, shares
from mesh_cli.ledger import sql
from mesh_cli.ledger.book import Book
from mesh_cli.ledger.sqlite import Database, Row

_LAPSES_PER_COMMIT = 2000


class Claimants(NamedTuple):
    """The reservations that some spend counts towards, and whether it is certain to be theirs."""

    reservations: list[Reservation]
    is_certain: bool


class Reservations:
    def __init__(self, database: Database, book: Book, now: int) -> None:
        self._database = database
        self._book = book
        self._now = now
        self._by_seq: dict[int, Reservation] = {}
        self._last_seq: int | None = None
        self._opened: list[Row] = []
        self._changed: dict[int, Reservation] = {}

    def get(self, seq: int) -> Reservation:
        return self._adopt(self._database.required_row(sql.RESERVATION_BY_SEQ, seq))

    def find(self, id: str) -> Reservation | None:
        """One of the agent's own, by its id."""
        row = self._database.row(sql.RESERVATION_BY_ID, id)
        return self._adopt(row) if row else None

    def open(self, kind: Kind, id: str, account: Account, amount_micro: int, ttl: int) -> int:
        """Returns its sequence number."""
        if self._last_seq is None:
            self._last_seq = int(self._database.required_row(sql.LAST_RESERVATION)[0])
        seq = self._last_seq = self._last_seq + 1
        now = self._now
        self._book.hold(account, amount_micro)
        self._opened.append(
            (seq, kind, id, account.task, account.context, amount_micro, account.currency, now, now + ttl)
        )
        return seq

    def by_task(self, tasks: Iterable[str]) -> dict[str, Claimants]:
        """A task's spend counts towards its open reservations or, if it has none, its late ones."""
        live: dict[str, list[Reservation]] = {}
        for row in self._database.rows_for_each(sql.LIVE_RESERVATIONS, list(tasks)):
            if not (reservation := self._adopt(row)).is_closed:
                live.setdefault(reservation.task, []).append(reservation)
        return {
            task: Claimants([r for r in found if r.state == "open"] or found, len(found) == 1)
            for task, found in live.items()
        }

    def count_towards(self, claimants: Claimants, cost: Money) -> None:
        """Note spend that is already booked, so that it is neither held nor settled a second time."""
        if claimants.is_certain:
            self._add_metered(claimants.reservations[0], cost, shared=False)
        else:
            self._share(claimants.reservations, cost)

    def settle(self, reservation: Reservation, total: Money, tokens: int | None = None) -> Money:
        """Returns the total that stands: for a retry, the first one, even if the rate has changed."""
        if reservation.total is not None and (
            total == reservation.total if tokens is None else tokens == reservation.total_tokens
        ):
            return reservation.total
        estimated = Money(reservation.estimated_micro, reservation.amount.currency)
        self._move(reservation, "settled")
        reservation.total, reservation.total_tokens = total, tokens
        self._even_out(reservation, total)
        metered_micro = reservation.metered.get(total.currency)
        owed_micro = total.amount_micro - (metered_micro or 0)
        account = self._account(reservation, total.currency)
        self._book.check_room(account, owed_micro)
        # As far as it replaces an estimate, a late report belongs to the day that estimate was booked to.
        late_micro = min(owed_micro, estimated.amount_micro) if estimated.currency == total.currency else 0
        if late_micro > 0 and reservation.lapsed_at is not None:
            self._book.post("settle", account, late_micro, reservation.lapsed_at, reservation=reservation.id)
            owed_micro -= late_micro
        whole = metered_micro is None and late_micro <= 0
        if owed_micro > 0 or whole:
            self._book.post("settle", account, owed_micro, self._now, tokens if whole else None, None, reservation.id)
        return total

    def release(self, reservation: Reservation) -> None:
        if reservation.state != "released":
            self._move(reservation, "released")
            self._even_out(reservation, Money(0, reservation.amount.currency))

    def finish(self, reservation: Reservation) -> None:
        """End work that states no total. What it metered stands; if that is unknown, its estimate does."""
        if not reservation.is_closed and (reported := reservation.reported):
            self.settle(reservation, reported)
        else:
            self.abandon(reservation)

    def abandon(self, reservation: Reservation) -> None:
        """Charge the estimate now, for work that will not say what it cost."""
        if reservation.state in ("open", "expired"):
            reservation.lapsed_at = self._now
            self._move(reservation, "lapsed")

    def lapse_due(self) -> None:
        due = [self._adopt(row) for row in self._database.rows(sql.DUE_RESERVATIONS, self._now, _LAPSES_PER_COMMIT)]
        self._book.load([reservation.task for reservation in due], [reservation.context for reservation in due])
        for reservation in due:
            reservation.lapsed_at = reservation.expires_at
            self._move(reservation, "expired" if reservation.kind == "queued" else "lapsed")

    def flush(self) -> None:
        self._database.insert(sql.ADD_RESERVATIONS, self._opened)
        self._database.execute(sql.SET_RESERVATION, [_changes(r) for r in self._changed.values()])

    def _share(self, candidates: Sequence[Reservation], cost: Money) -> None:
        alike = [reservation for reservation in candidates if reservation.amount.currency == cost.currency]
        for reservation, part in shares(cost.amount_micro, alike):
            self._add_metered(reservation, Money(part, cost.currency), shared=True)
        if candidates and not alike:
            self._add_metered(candidates[0], cost, shared=False)

    def _even_out(self, closed: Reservation, total: Money) -> None:
        """A stated total shows whose the shared spend was: pass on what was not its own, or take what was."""
        currency = closed.amount.currency
        own_micro = total.amount_micro if total.currency == currency else 0
        surplus_micro = closed.metered.get(currency, 0) - own_micro
        if surplus_micro > 0 and closed.shared_micro:
            siblings, _ = self.by_task([closed.task]).get(closed.task, ([], False))
            alike = [sibling for sibling in siblings if sibling.amount.currency == currency]
            self._share(alike, Money(min(surplus_micro, closed.shared_micro), currency))
        elif surplus_micro < 0:
            for sibling in [self._adopt(row) for row in self._database.rows(sql.SHARING_RESERVATIONS, closed.task)]:
                part = min(-surplus_micro, sibling.shared_micro)
                if part and not sibling.is_closed and sibling.amount.currency == currency:
                    self._add_metered(sibling, Money(-part, currency), shared=True)
                    self._add_metered(closed, Money(part, currency), shared=True)
                    surplus_micro += part

    def _add_metered(self, reservation: Reservation, cost: Money, *, shared: bool) -> None:
        held_micro = reservation.held_micro
        metered_micro = reservation.metered.get(cost.currency, 0) + cost.amount_micro
        reservation.metered[cost.currency] = metered_micro
        if shared:
            reservation.shared_micro += cost.amount_micro
            if not metered_micro:
                del reservation.metered[cost.currency]
        self._rebook(reservation, held_micro)

    def _move(self, reservation: Reservation, state: State) -> None:
        held_micro = reservation.held_micro
        reservation.become(state)
        self._rebook(reservation, held_micro)

    def _rebook(self, reservation: Reservation, held_before_micro: int) -> None:
        """Bring the hold and the booked estimate into line with the reservation as it now is."""
        self._changed[reservation.seq] = reservation
        account = self._account(reservation, reservation.amount.currency)
        self._book.hold(account, reservation.held_micro - held_before_micro)
        estimated_micro = reservation.unmetered_micro if reservation.state == "lapsed" else 0
        change_micro = estimated_micro - reservation.estimated_micro
        if change_micro and reservation.lapsed_at is not None:
            reservation.estimated_micro = estimated_micro
            self._book.post(
                "estimate" if change_micro > 0 else "correction",
                account,
                change_micro,
                reservation.lapsed_at,
                reservation=reservation.id,
            )

    def _account(self, reservation: Reservation, currency: str) -> Account:
        return self._book.account(reservation.task, reservation.context, currency)

    def _adopt(self, row: Row) -> Reservation:
        """One object for each reservation, however often it is read, so that no change is lost."""
        if row[0] not in self._by_seq:
            self._by_seq[row[0]] = read_reservation(row)
        return self._by_seq[row[0]]


def read_reservation(row: Row) -> Reservation:
    seq, kind, id, task, context, amount_micro, currency, _, expires_at = row[:9]
    found = Reservation(seq, kind, id, task, context, Money(amount_micro, currency), expires_at)
    found.state, metered, found.shared_micro, found.estimated_micro, found.lapsed_at = row[9:14]
    total_micro, total_currency, found.total_tokens = row[14:]
    if metered is not None:
        found.metered = orjson.loads(metered)
    if total_micro is not None:
        found.total = Money(total_micro, total_currency)
    return found


def _changes(reservation: Reservation) -> Row:
    return (
        reservation.state,
        orjson.dumps(reservation.metered).decode() if reservation.metered else None,
        reservation.shared_micro,
        reservation.estimated_micro,
        reservation.lapsed_at,
        *(reservation.total or (None, None)),
        reservation.total_tokens,
        reservation.seq,
    )
