"""The Python API. Each method checks its arguments, and returns only once its change is on disk."""

import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Self

from mesh_cli.agent import admitting, arming, metering, replying, reports, reserving
from mesh_cli.agent.admitting import Arrival, Review, Verdict
from mesh_cli.agent.clock import system_clock
from mesh_cli.agent.files import new_file, read_signer
from mesh_cli.agent.home import Home, Location
from mesh_cli.agent.metering import Receipt
from mesh_cli.agent.replying import Answer, Reply
from mesh_cli.agent.reports import Spend, Status, Waiting
from mesh_cli.agent.reserving import Reserved, Settlement
from mesh_cli.core import messages
from mesh_cli.core.admission import DEFAULT_TTL, Conditions
from mesh_cli.core.allowance import OnExhausted
from mesh_cli.core.budget import new_budget
from mesh_cli.core.documents import Document, as_document, name, optional_name, whole_number
from mesh_cli.core.envelope import ENTROPY_BYTES, Envelope, read_envelope, seal, verify
from mesh_cli.core.errors import Malformed, MeshError
from mesh_cli.core.inbound import MAX_TEXT, checked_length
from mesh_cli.core.instants import as_span, parse_time
from mesh_cli.core.keys import Signer, public_key
from mesh_cli.core.limits import SCOPES, Limit, Scope
from mesh_cli.core.money import Money, as_money
from mesh_cli.core.policy import Policy
from mesh_cli.core.usage import Usage, as_total, as_usage
from mesh_cli.ledger.audit import Audit, audit
from mesh_cli.ledger.book import Entry
from mesh_cli.ledger.history import Period
from mesh_cli.ledger.store import Ledger

type Amount = Money | str
type Span = timedelta | str
type Json = Document | str | bytes


def open_home(path: Location | None = None) -> "Agent":
    """The agent whose state is in `path`, else `$MESH_HOME`, else the default folder. A new home is set up."""
    home = Home(path)
    return Agent(home, home.open(system_clock))


class Agent:
    """One agent's allowance and ledger. Threads may share it; after a fork, open the home again."""

    def __init__(self, home: Home, ledger: Ledger) -> None:
        self.home = home
        self._ledger = ledger
        self.public_key, self.owner = ledger.identity

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._ledger.close()

    @cached_property
    def signer(self) -> Signer:
        return self.home.agent_signer(self._ledger.identity)

    @property
    def policy(self) -> Policy:
        with self._ledger.transaction(write=False) as transaction:
            return transaction.policy

    def owner_signer(self, key: Location | Signer | None = None) -> Signer:
        given = key if key is None or isinstance(key, Signer) else read_signer(key)
        return self.home.owner_signer(self._ledger.identity, given)

    def set_allowance(
        self,
        amount: Amount | None = None,
        *,
        scope: Scope | None = None,
        task: str | None = None,
        context: str | None = None,
        per_1k_tokens: Amount | None = None,
        on_exhausted: OnExhausted | None = None,
        key: Location | Signer | None = None,
    ) -> Policy:
        """Add or replace one ceiling, keep the others, sign with the owner key and arm."""
        scope, only = arming.place(scope, task, context)
        limit = None if amount is None else Limit(scope, *as_money(amount, "amount"), only)
        rate = _optional_money(per_1k_tokens, "per_1k_tokens")
        return arming.edit(self._ledger, self.owner_signer(key), limit, rate, on_exhausted)

    def arm(self, document: Json) -> Policy:
        """Arm a document signed elsewhere. A faulty one raises, and leaves the allowance failed closed."""
        return arming.arm(self._ledger, document.encode(errors="replace") if isinstance(document, str) else document)

    def clear_allowance(self, *, key: Location | Signer | None = None) -> Policy:
        self.owner_signer(key)
        return arming.clear(self._ledger)

    def clear_ceiling(
        self,
        *,
        scope: Scope | None = None,
        task: str | None = None,
        context: str | None = None,
        currency: str | None = None,
        key: Location | Signer | None = None,
    ) -> Policy:
        return arming.remove(self._ledger, self.owner_signer(key), *arming.place(scope, task, context), currency)

    def request(
        self,
        to: str,
        text: str,
        *,
        offering: str = "chat",
        ceiling: Amount | None = None,
        deadline: datetime | str | None = None,
        context: str | None = None,
        max_text: int = MAX_TEXT,
    ) -> str:
        """A signed request, as one line of JSON. `to` is a public key or `self`."""
        now = self._ledger.clock()
        checked_length(text, max_text)
        due = None if deadline is None else parse_time(str(deadline), now)
        offer = _optional_money(ceiling, "ceiling")
        budget = new_budget(offer, due) if offer or due else None
        body = messages.request(name(offering, "offering"), text, budget, optional_name(context, "context"))
        return seal(
            "request", {"to": self._key(to, "the target"), **body}, None, self.signer, now, os.urandom(ENTROPY_BYTES)
        )

    def admit(
        self,
        envelope: Json,
        *,
        price: Amount | None = None,
        estimate: Amount | None = None,
        eta: Span | None = None,
        allow: Iterable[str] | None = None,
        inbox: bool = False,
        ttl: Span | None = None,
        max_text: int = MAX_TEXT,
    ) -> Verdict:
        """Check one envelope, judge it and reserve its estimate. Its faults give a verdict, not an error."""
        conditions = self.conditions(price, estimate, eta, allow, inbox, ttl, max_text)
        try:
            document: Document | MeshError = as_document(envelope)
        except Malformed as error:
            document = error
        return self.admit_all(admitting.screen([document], conditions.max_text), conditions)[0]

    def conditions(
        self,
        price: Amount | None,
        estimate: Amount | None,
        eta: Span | None,
        allow: Iterable[str] | None,
        inbox: bool,
        ttl: Span | None,
        max_text: int,
    ) -> Conditions:
        return Conditions(
            _optional_money(price, "price"),
            _optional_money(estimate, "estimate"),
            None if eta is None else as_span(eta, "eta"),
            None if allow is None else frozenset(self._key(key, "an allowed sender") for key in allow),
            inbox,
            DEFAULT_TTL if ttl is None else as_span(ttl, "ttl"),
            whole_number(max_text, "max_text"),
        )

    def admit_all(
        self, screened: Sequence[Arrival | Verdict], conditions: Conditions, review: Review | None = None
    ) -> list[Verdict]:
        return admitting.admit_all(self._ledger, self.signer, screened, conditions, review)

    def reply(
        self,
        request: str | Document,
        text: str,
        *,
        tokens: int | None = None,
        cost: Amount | None = None,
        failed: bool = False,
    ) -> Reply:
        """Sign the result of an admitted request, given by id or as its envelope, and settle it."""
        total = None if tokens is None and cost is None else as_total(tokens, cost)
        return self._answer(request, Answer("failure" if failed else "result", text, total))

    def refuse(
        self,
        request: str | Document,
        *,
        price: Amount | None = None,
        earliest: datetime | str | None = None,
        note: str | None = None,
    ) -> Reply:
        """Refuse a queued request with the price, or the earliest completion, that would do."""
        if (price is None) == (earliest is None):
            raise Malformed("a refusal carries one estimate", "give either a price or the earliest completion")
        estimate = _optional_money(price, "price") or str(earliest)
        return self._answer(request, Answer("refusal", note, estimate=estimate))

    def meter(
        self,
        task: str,
        *,
        tokens: int | None = None,
        cost: Amount | None = None,
        context: str | None = None,
        id: str | None = None,
        at: datetime | str | None = None,
    ) -> Receipt:
        """Book spend, whatever the limits. The receipt's `stop` says if one is now used up."""
        (result,) = self.meter_all([as_usage(task, tokens, cost, context, id, at)])
        if isinstance(result, MeshError):
            raise result
        return result

    def meter_all(self, usages: Sequence[Usage | MeshError]) -> list[Receipt | MeshError]:
        return metering.meter_all(self._ledger, usages)

    def reserve(
        self,
        amount: Amount,
        *,
        task: str | None = None,
        context: str | None = None,
        id: str | None = None,
        ttl: Span | None = None,
        no_allowance: bool = False,
    ) -> Reserved:
        """Check the allowance and hold the money in one step, or raise `Refused`."""
        return reserving.reserve(
            self._ledger,
            as_money(amount, "amount"),
            optional_name(task, "task"),
            optional_name(context, "context"),
            optional_name(id, "id"),
            DEFAULT_TTL if ttl is None else as_span(ttl, "ttl"),
            no_allowance,
        )

    def settle(self, id: str, *, tokens: int | None = None, cost: Amount | None = None) -> Settlement:
        return reserving.settle(self._ledger, name(id, "id"), as_total(tokens, cost))

    def release(self, id: str) -> None:
        reserving.release(self._ledger, name(id, "id"))

    def status(self, *, task: str | None = None, context: str | None = None) -> Status:
        task, context = optional_name(task, "task"), optional_name(context, "context")
        with self._ledger.transaction(write=False) as transaction:
            return reports.status(transaction, task, context)

    def spend(
        self, currency: str | None = None, period: Period | None = None, in_full: tuple[Scope, ...] = SCOPES
    ) -> Spend:
        with self._ledger.transaction(write=False) as transaction:
            return reports.spend(transaction, currency, period or Period(), in_full)

    def inbox(self) -> Iterator[Waiting]:
        return reports.inbox(self._ledger)

    def entry_pages(self) -> Iterator[list[tuple[int, Entry]]]:
        return reports.entries(self._ledger)

    def audit(self) -> Audit:
        with self._ledger.transaction(write=False) as transaction:
            return audit(transaction)

    def backup(self, path: Location) -> None:
        with new_file(Path(path)) as draft, self._ledger.engine() as database:
            database.copy_to(draft)

    def _key(self, text: str, field: str) -> str:
        return self.public_key if text == "self" else public_key(text, field)

    def _answer(self, request: str | Document, answer: Answer) -> Reply:
        which: str | Envelope
        # Text is always an id. Were JSON text taken too, a sender could choose an id that reads as an envelope.
        if isinstance(request, str):
            which = name(request, "the request's id")
        else:
            which = verify(read_envelope(as_document(request)))
        return replying.reply(self._ledger, self.signer, which, answer)


def _optional_money(value: Amount | None, field: str) -> Money | None:
    return None if value is None else as_money(value, field)
