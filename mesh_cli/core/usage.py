"""Reports of spend: a line of a `meter` stream, or the total of a piece of work."""

from datetime import datetime
from typing import NamedTuple

from mesh_cli.core.documents import Document, check_spelling, name, optional_name, whole_number
from mesh_cli.core.errors import Malformed
from mesh_cli.core.instants import read_typed_instant, show_instant, show_span
from mesh_cli.core.money import Money, as_money, read_currency, token_cost
from mesh_cli.core.policy import Policy

_MEMBERS = frozenset({"id", "task_id", "context_id", "tokens", "cost_micro", "currency", "at"})


class Usage(NamedTuple):
    """Exactly one of `tokens` and `cost_micro` is set."""

    id: str | None
    task: str
    context: str | None
    tokens: int | None
    cost_micro: int | None
    currency: str | None
    at: int | None

    def cost(self, policy: Policy) -> Money:
        if self.tokens is None:
            return Money(self.cost_micro or 0, self.currency or policy.currency)
        rate = policy.required_rate()
        if self.currency is not None and self.currency != rate.currency:
            raise Malformed(
                f"currency is {self.currency}, but tokens are priced in {rate.currency}",
                "leave currency out, or give cost_micro",
            )
        return token_cost(self.tokens, rate)

    def booked_at(self, now: int) -> int:
        if self.at is None:
            return now
        # Spend dated tomorrow would not count against today's ceiling.
        if self.at > now:
            raise Malformed(
                f"at is {show_instant(self.at)}, which is {show_span(self.at - now)} in the future",
                "leave it out to book the spend now, or check the reporter's clock",
            )
        if self.at < 0:
            raise Malformed("at is before 1970", "leave it out to book the spend now")
        return self.at


class Total(NamedTuple):
    """Exactly one of the two is set."""

    tokens: int | None
    money: Money | None

    def cost(self, policy: Policy) -> Money:
        return self.money or token_cost(self.tokens or 0, policy.required_rate())


def as_total(tokens: int | None, cost: Money | str | None) -> Total:
    if (tokens is None) == (cost is None):
        found = "neither tokens nor a cost is" if tokens is None else "both tokens and a cost are"
        raise Malformed(f"{found} given", "give exactly one: --tokens N or --cost AMOUNT")
    return Total(whole_number(tokens, "tokens"), None) if cost is None else Total(None, as_money(cost, "cost"))


def as_usage(
    task: str,
    tokens: int | None,
    cost: Money | str | None,
    context: str | None,
    id: str | None,
    at: datetime | str | None,
) -> Usage:
    tokens, money = as_total(tokens, cost)
    return Usage(
        optional_name(id, "id"),
        name(task, "task"),
        optional_name(context, "context"),
        tokens,
        money.amount_micro if money else None,
        money.currency if money else None,
        None if at is None else read_typed_instant(str(at), "at"),
    )


def read_usage(line: Document) -> Usage:
    if not _MEMBERS.issuperset(line):
        check_spelling(line, _MEMBERS)
    get = line.get
    key, context, currency, at = get("id"), get("context_id"), get("currency"), get("at")
    tokens, cost_micro = get("tokens"), get("cost_micro")
    task = name(get("task_id"), "task_id")
    if (tokens is None) == (cost_micro is None):
        found = "neither tokens nor" if tokens is None else "both tokens and"
        raise Malformed(f"it has {found} cost_micro", "give exactly one of them")
    return Usage(
        None if key is None else name(key, "id"),
        task,
        None if context is None else name(context, "context_id"),
        None if tokens is None else whole_number(tokens, "tokens"),
        None if cost_micro is None else whole_number(cost_micro, "cost_micro"),
        None if currency is None else read_currency(currency, "currency"),
        None if at is None else read_typed_instant(at, "at"),
    )
