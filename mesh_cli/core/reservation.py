"""A reservation's life, and how metered spend is shared among the reservations of one task.

Money is held while a reservation is open. One that is never closed lapses, and is charged its
estimate, unless its work was only queued. Either way a late report or release can still close it.
"""

from collections.abc import Sequence
from typing import Literal

from mesh_cli.core.errors import Conflict
from mesh_cli.core.money import Money
from mesh_cli.core.text import quoted

type State = Literal["open", "lapsed", "expired", "settled", "released"]
type Kind = Literal["own", "accepted", "queued"]

_MAY_BECOME: dict[State, tuple[State, ...]] = {
    "open": ("settled", "released", "lapsed", "expired"),
    "lapsed": ("settled", "released"),
    "expired": ("settled", "released", "lapsed"),
    "settled": (),
    "released": (),
}


class Reservation:
    def __init__(
        self, seq: int, kind: Kind, id: str, task: str, context: str | None, amount: Money, expires_at: int
    ) -> None:
        self.seq = seq
        self.kind = kind
        self.id = id
        self.task = task
        self.context = context
        self.amount = amount
        self.expires_at = expires_at
        self.state: State = "open"
        # What `meter` has booked for this work, by currency.
        self.metered: dict[str, int] = {}
        # The part of that, in the reservation's own currency, which may have been a sibling's.
        self.shared_micro = 0
        # What stands in the ledger as its estimate, and the instant that was booked to.
        self.estimated_micro = 0
        self.lapsed_at: int | None = None
        self.total: Money | None = None
        self.total_tokens: int | None = None

    @property
    def is_closed(self) -> bool:
        return not _MAY_BECOME[self.state]

    @property
    def unmetered_micro(self) -> int:
        return max(0, self.amount.amount_micro - self.metered.get(self.amount.currency, 0))

    @property
    def held_micro(self) -> int:
        return self.unmetered_micro if self.state == "open" else 0

    @property
    def reported(self) -> Money | None:
        """The work's total as far as `meter` has told it, if that is certain to be this work's."""
        amount_micro, currency = self.amount
        if amount_micro == 0 and len(self.metered) == 1:
            (currency,) = self.metered
        if currency not in self.metered or self.shared_micro:
            return None
        return Money(self.metered[currency], currency)

    @property
    def cost(self) -> Money | None:
        """What ended work stands at in the ledger: a total cannot take back what was metered."""
        stated = self.amount if self.state == "lapsed" and self.amount.amount_micro else self.total
        if stated is None:
            return None
        own_micro = self.metered.get(stated.currency, 0) - self.shared_micro
        return Money(max(stated.amount_micro, own_micro), stated.currency)

    def become(self, state: State) -> None:
        if state not in _MAY_BECOME[self.state]:
            total = f" at {self.total}" if self.total else ""
            raise Conflict(
                f"conflict: the reservation {quoted(self.id)} is already {self.state}{total}",
                f"book any further spend with `mesh meter --task {quoted(self.task)}`",
            )
        self.state = state


def shares(amount_micro: int, candidates: Sequence[Reservation]) -> list[tuple[Reservation, int]]:
    """Spend that names only a task fills its reservations oldest first, and the newest takes the rest."""
    parts = []
    for reservation in candidates:
        part = amount_micro if reservation is candidates[-1] else min(amount_micro, reservation.unmetered_micro)
        if part:
            parts.append((reservation, part))
        amount_micro -= part
        if not amount_micro:
            break
    return parts
