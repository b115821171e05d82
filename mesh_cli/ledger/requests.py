"""Envelopes that have arrived, within one transaction: the replay memory and the inbox."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from mesh_cli.core.admission import RECENT_COSTS, RECENT_SPAN, usual_cost
from mesh_cli.core.envelope import Envelope
from mesh_cli.core.inbound import REPLAY_WINDOW
from mesh_cli.core.money import Money
from mesh_cli.core.names import qualified
from mesh_cli.ledger import sql
from mesh_cli.ledger.sqlite import Database, Row

type State = Literal["dropped", "refused", "held", "queued", "accepted", "answered"]

_WAITING = ("accepted", "queued")
_ALWAYS_REMEMBERED = 10_000
_ARRIVALS_PER_SWEEP = 1000
_MOST_FORGOTTEN_PER_SWEEP = 20_000
_LAST_CHARACTER = "\U0010ffff"


class Seen(NamedTuple):
    seq: int
    signature: str
    state: State
    reply: str | None


class StoredRequest(NamedTuple):
    seq: int
    id: str
    sender: str
    signature: str
    state: State
    received_at: int
    reply: str | None
    reservation: int | None
    price_micro: int | None
    price_currency: str | None
    envelope: str | None
    answer: str | None
    answer_digest: str | None

    @property
    def price(self) -> Money | None:
        return Money(self.price_micro or 0, self.price_currency) if self.price_currency else None


class Requests:
    def __init__(self, database: Database, now: int, arrivals: int, waiting: int) -> None:
        self._database = database
        self._now = now
        self._counts_before = arrivals, waiting
        self._arrivals = arrivals
        self.waiting = waiting
        self._held: int | None = None
        self._seen: dict[tuple[str, str], Seen] = {}
        self._added: dict[int, Row] = {}
        self._replaced: list[Row] = []
        self._answers: list[Row] = []
        self._costs: list[Row] = []
        self._usual: dict[tuple[str, str | None], int | None] = {}

    def load_seen(self, envelopes: Iterable[Envelope]) -> None:
        pairs = [qualified(envelope.sender, envelope.id) for envelope in envelopes]
        for sender, id, *seen in self._database.rows_for_each(sql.SEEN, pairs):
            self._seen[sender, id] = Seen(*seen)

    def seen(self, envelope: Envelope) -> Seen | None:
        return self._seen.get((envelope.sender, envelope.id))

    def add(
        self,
        envelope: Envelope,
        state: State,
        reply: str | None,
        reservation: int | None = None,
        price: Money | None = None,
    ) -> None:
        id, sender, signature = envelope.id, envelope.sender, envelope.signature
        seq = self._arrivals = self._arrivals + 1
        if state == "held":
            self._held = self.held + 1
        elif state in _WAITING:
            self.waiting += 1
        kept = None if state in ("dropped", "refused") else envelope.to_line()
        price_micro, currency = price or (None, None)
        self._seen[sender, id] = Seen(seq, signature, state, reply)
        self._added[seq] = (
            seq,
            id,
            sender,
            signature,
            state,
            self._now,
            reply,
            reservation,
            price_micro,
            currency,
            kept,
        )

    def take_held(self, seen: Seen) -> None:
        """Remove a held request, which is about to be judged and added again."""
        self._held = self.held - 1
        if self._added.pop(seen.seq, None) is None:
            self._replaced.append((seen.seq,))

    @property
    def held(self) -> int:
        if self._held is None:
            self._held = len(self.held_ids())
        return self._held

    def held_ids(self) -> list[str]:
        return [id for (id,) in self._database.rows(sql.HELD)]

    def get(self, sender: str, id: str) -> StoredRequest | None:
        row = self._database.row(sql.REQUEST, id, sender)
        return StoredRequest(*row) if row else None

    def matching(self, prefix: str, most: int, *, by_prefix: bool) -> list[tuple[str, str]]:
        """The senders and ids of kept requests with exactly this id or, if there are none, this prefix."""
        exact = list(self._database.rows(sql.KEPT_BETWEEN, prefix, prefix, most))
        if exact or not by_prefix:
            return exact
        return list(self._database.rows(sql.KEPT_BETWEEN, prefix, prefix + _LAST_CHARACTER, most))

    def inbox(self, after: int, most: int, most_bytes: int) -> list[tuple[StoredRequest, bool]]:
        """Each waiting request, and whether another sender has used its id."""
        page = []
        for *columns, is_shared in self._database.rows(sql.INBOX_AFTER, after, most):
            request = StoredRequest(*columns)
            page.append((request, bool(is_shared)))
            most_bytes -= len(request.envelope or "")
            if most_bytes <= 0:
                break
        return page

    def answer(self, request: StoredRequest, line: str, digest: str) -> None:
        self.waiting -= request.state in _WAITING
        self._answers.append((line, digest, request.seq))

    def add_cost(self, offering: str, cost: Money) -> None:
        self._costs.append((self._now, offering, cost.currency, cost.amount_micro))

    def usual_cost(self, offering: str, currency: str) -> int:
        """What this offering has lately cost or, for a new one, what all of them have."""
        own = self._usual_cost(currency, offering)
        return own if own is not None else self._usual_cost(currency, None) or 0

    def flush(self) -> None:
        database = self._database
        database.execute(sql.DROP_REQUEST, self._replaced)
        database.insert(sql.ADD_REQUESTS, list(self._added.values()))
        database.execute(sql.SET_ANSWER, self._answers)
        database.execute(sql.ADD_COST, self._costs)
        if (self._arrivals, self.waiting) != self._counts_before:
            database.execute(sql.SET_COUNTS, [(self._arrivals, self.waiting)])
        if self._arrivals // _ARRIVALS_PER_SWEEP > self._counts_before[0] // _ARRIVALS_PER_SWEEP:
            # Only what is too old to be replayed is forgotten, so a flood cannot push a live record out.
            too_old = self._now - REPLAY_WINDOW, self._arrivals - _ALWAYS_REMEMBERED
            database.execute(sql.FORGET_REQUESTS, [(*too_old, _MOST_FORGOTTEN_PER_SWEEP)])

    def _usual_cost(self, currency: str, offering: str | None) -> int | None:
        if (currency, offering) not in self._usual:
            if offering is None:
                rows = self._database.rows(sql.RECENT_COSTS, currency, RECENT_COSTS)
            else:
                rows = self._database.rows(sql.RECENT_OFFERING_COSTS, currency, offering, RECENT_COSTS)
            costs = [amount_micro for at, amount_micro in rows if self._now - at <= RECENT_SPAN]
            self._usual[currency, offering] = usual_cost(costs) if costs else None
        return self._usual[currency, offering]
