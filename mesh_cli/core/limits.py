"""Limits, balances, and the one function that judges the first against the second.

Every limit that covers a piece of work applies at once. The one with the least left binds.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from mesh_cli.core.text import quoted

type Scope = Literal["task", "context", "day"]
SCOPES: tuple[Scope, ...] = ("task", "context", "day")


class Limit(NamedTuple):
    scope: Scope
    amount_micro: int
    currency: str
    only: str | None = None
    """The one task or context that a narrowed limit covers."""

    @property
    def slot(self) -> tuple[Scope, str, str | None]:
        """Setting a limit replaces those with the same slot."""
        return self.scope, self.currency, self.only

    @property
    def title(self) -> str:
        return f"{self.scope} ceiling" + (f" for {quoted(self.only)}" if self.only else "")


class Balance:
    """Running totals in one currency. `estimated` is the part of `spent` that nobody reported."""

    __slots__ = ("entries", "estimated", "reserved", "spent")

    def __init__(self, spent: int = 0, estimated: int = 0, reserved: int = 0, entries: int = 0) -> None:
        self.spent = spent
        self.estimated = estimated
        self.reserved = reserved
        self.entries = entries


class Account:
    """The balances that one piece of work draws on, in one currency."""

    __slots__ = ("context", "currency", "of_context", "of_task", "overall", "task", "today")

    def __init__(
        self,
        task: str,
        context: str | None,
        currency: str,
        of_task: Balance,
        of_context: Balance | None,
        today: Balance,
        overall: Balance,
    ) -> None:
        self.task = task
        self.context = context
        self.currency = currency
        self.of_task = of_task
        self.of_context = of_context
        self.today = today
        self.overall = overall

    def usage(self, limit: Limit) -> tuple[int, int] | None:
        """What is spent and reserved under a limit, or None if it does not cover this work."""
        scope, _, currency, only = limit
        if currency != self.currency:
            return None
        if scope == "day":
            # An open reservation counts against today, whichever day it was made on.
            return self.today.spent, self.overall.reserved
        if scope == "task":
            name: str | None = self.task
            balance = self.of_task
        else:
            name = self.context
            # Work with no context is a context of its own, so leaving it out dodges nothing.
            balance = self.of_context or self.of_task
        return (balance.spent, balance.reserved) if only is None or only == name else None


def binding(limits: Iterable[Limit], account: Account) -> tuple[Limit | None, int]:
    """The limit with the least left, and what is left under it: negative once it is overspent."""
    tightest, least = None, 0
    for limit in limits:
        usage = account.usage(limit)
        if usage is not None:
            left = limit.amount_micro - usage[0] - usage[1]
            if tightest is None or left < least:
                tightest, least = limit, left
    return tightest, least


def fits(estimate_micro: int, left_micro: int) -> bool:
    """An estimate equal to what is left fits. With nothing left, even an estimate of zero does not."""
    return left_micro > 0 and estimate_micro <= left_micro
