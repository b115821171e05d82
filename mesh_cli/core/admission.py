"""Whether to take on a request, judged before any accept goes out (spec 6.4a, 7.7)."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from mesh_cli.core import messages
from mesh_cli.core.documents import MAX_INTEGER, Document, parse_line
from mesh_cli.core.errors import NeedsOwner, Refused
from mesh_cli.core.inbound import MAX_TEXT, Request
from mesh_cli.core.instants import DAY, HOUR, SECOND, looks_like_time, show_clock
from mesh_cli.core.money import Money, parse_money, read_money, token_cost

type Ruling = Literal["accepted", "queued", "held", "refused"]
type Outcome = Ruling | Literal["dropped", "duplicate", "malformed"]

MAX_INBOX = 100_000
MAX_HELD = 1000
DEFAULT_TTL = HOUR
RECENT_COSTS = 100
# Costs age out, or one dear job could lift the estimate over the ceiling and shut all work out for good.
RECENT_SPAN = 7 * DAY
_LEAST_TOKENS = 1000
_CHARACTERS_PER_TOKEN = 4


class Conditions(NamedTuple):
    """What the agent asks of every request."""

    price: Money | None = None
    estimate: Money | None = None
    eta: int | None = None
    allow: frozenset[str] | None = None
    queue: bool = False
    ttl: int = DEFAULT_TTL
    max_text: int = MAX_TEXT


class Backlog(Protocol):
    """How many requests wait in the inbox, and how many are held for the owner."""

    @property
    def waiting(self) -> int: ...
    @property
    def held(self) -> int: ...


class Decision(NamedTuple):
    outcome: Ruling
    reason: str
    """For the agent's own side only: it may name the allowance, which the reply never does."""
    reply: Document | None = None


def refuse(code: str, reason: str, message: str | None = None) -> Decision:
    return Decision("refused", f"{code}: {reason}", messages.refusal(code, message or reason))


def refuse_with(estimate: Money | int, reason: str) -> Decision:
    reply = messages.counter_offer(estimate)
    return Decision("refused", f"{reply['error']['code']}: {reason}", reply)


def read_estimate(typed: str) -> Money | str:
    """A refusal's estimate as typed: an amount, or else a time that is yet to be read against the clock."""
    if typed.lstrip().startswith("{"):
        return read_money(parse_line(typed), "the estimate")
    return typed if looks_like_time(typed) else parse_money(typed)


def usual_cost(recent_micro: Sequence[int]) -> int:
    """The 90th percentile, by nearest rank."""
    return sorted(recent_micro)[(len(recent_micro) * 9 + 9) // 10 - 1] if recent_micro else 0


def default_estimate(text_length: int, per_1k_tokens: Money, usual_micro: int) -> Money:
    tokens = max(_LEAST_TOKENS, -(-text_length // _CHARACTERS_PER_TOKEN))
    # A sender's long text must get a refusal, and not an error, even at an absurd rate.
    if tokens * per_1k_tokens.amount_micro > 1000 * MAX_INTEGER:
        return Money(MAX_INTEGER, per_1k_tokens.currency)
    cost = token_cost(tokens, per_1k_tokens)
    return cost if cost.amount_micro >= usual_micro else Money(usual_micro, cost.currency)


def decide(
    request: Request, conditions: Conditions, estimate: Money, objection: Refused | None, backlog: Backlog, now: int
) -> Decision:
    """`objection` is the allowance's answer to the estimate.

    Every other check comes before it, so the kind of refusal never shows that the allowance is spent,
    and the owner is asked only about work that could go ahead.
    """
    if conditions.allow is not None and request.sender not in conditions.allow:
        return refuse("UNAUTHORIZED", "the sender is not among those allowed")
    if backlog.waiting >= MAX_INBOX:
        return refuse("AGENT_OVERLOADED", f"the inbox is full at {MAX_INBOX:,} requests")

    budget, eta = request.budget, conditions.eta
    if budget is not None and budget.due is not None:
        # Rounded up to the second, so that the counter-offer is itself a deadline that could be met.
        earliest = -(-(now + (eta or 0)) // SECOND) * SECOND
        if budget.is_overdue(now):
            return refuse_with(earliest, f"the deadline, {show_clock(budget.due, now)}, has passed")
        if eta is not None and now + eta > budget.due:
            return refuse_with(earliest, f"the work would end at {show_clock(earliest, now)}, after the deadline")

    quote = conditions.price or estimate
    shortfall = _shortfall(request.offer, quote, is_price=conditions.price is not None)
    if shortfall:
        return refuse_with(quote, shortfall)
    if isinstance(objection, NeedsOwner) and backlog.held < MAX_HELD:
        return Decision("held", f"{objection.cause}; the owner can raise it, then admit the request again")
    if objection is not None:
        return refuse_with(quote, str(objection))
    if conditions.queue:
        return Decision("queued", f"{estimate} reserved")
    return Decision("accepted", f"{estimate} reserved", messages.ACCEPT)


def _shortfall(offer: Money | None, quote: Money, *, is_price: bool) -> str | None:
    if quote.amount_micro == 0:
        return None
    if offer is None:
        return f"there is no offer, and the price is {quote}" if is_price else None
    if offer.currency == quote.currency and offer.amount_micro >= quote.amount_micro:
        return None
    fault = "below" if offer.currency == quote.currency else "not in the currency of"
    return f"the offer of {offer} is {fault} the {'price' if is_price else 'estimate'} of {quote}"
