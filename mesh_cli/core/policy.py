"""Which allowance is in force, what may replace it, and what it permits.

A faulty document fails closed. The newest valid one is kept even when cleared: it sets the floor for
`updated_at`, so that an old signed document can never come back, and its rate goes on pricing tokens.
"""

from typing import Literal, NamedTuple

from mesh_cli.core.allowance import Allowance, Rules, draft_allowance, sign_allowance, verify_allowance
from mesh_cli.core.documents import Document
from mesh_cli.core.errors import Malformed, MeshError, NeedsOwner, Refused
from mesh_cli.core.instants import show_instant
from mesh_cli.core.keys import Signer
from mesh_cli.core.limits import Account, Limit, binding, fits
from mesh_cli.core.money import DEFAULT_CURRENCY, Money, show_money

type State = Literal["armed", "unarmed", "fail_closed"]

ARM_HINT = "arm one with `mesh allowance set '$10' --per-1k-tokens '$0.0015'`"
REARM_HINT = "the owner can arm a valid one with `mesh allowance set`"


class Identity(NamedTuple):
    agent: str
    owner: str


class Policy(NamedTuple):
    newest: Allowance | None = None
    cleared: bool = False
    fault: str | None = None

    @property
    def current(self) -> Allowance | None:
        """The newest valid document, unless it was cleared. It is in force unless there is a fault."""
        return None if self.cleared else self.newest

    @property
    def state(self) -> State:
        if self.fault is not None:
            return "fail_closed"
        return "armed" if self.current else "unarmed"

    @property
    def limits(self) -> tuple[Limit, ...]:
        return self.current.rules.limits if self.current else ()

    @property
    def rate(self) -> Money | None:
        return self.newest.rules.per_1k_tokens if self.newest else None

    @property
    def currency(self) -> str:
        return self.newest.rules.per_1k_tokens.currency if self.newest else DEFAULT_CURRENCY

    def armed_with(self, allowance: Allowance) -> "Policy":
        newest = self.newest
        is_current = self.current is not None and allowance.line == self.current.line
        if newest is not None and not is_current and allowance.updated_at <= newest.updated_at:
            raise Refused(
                f"the document is dated {show_instant(allowance.updated_at)}, which is not newer than "
                f"the last one armed ({show_instant(newest.updated_at)})",
                "to go back to those ceilings, sign them again with `mesh allowance sign`",
            )
        return Policy(allowance)

    def without_allowance(self) -> "Policy":
        return Policy(self.newest, cleared=True)

    def failed_closed(self, which: str, error: MeshError) -> "Policy":
        return self._replace(fault=f"{which} is faulty: {error.cause}")

    def rewritten(self, rules: Rules, agent: str, owner: Signer, now: int) -> "Policy":
        """These rules, signed and dated after the newest document, whatever the clock says."""
        newest = self.newest
        updated_at = max(now, newest.updated_at + 1) if newest else now
        earlier = self.current.to_json() if self.current else None
        return self.armed_with(sign_allowance(draft_allowance(agent, rules, updated_at, earlier), owner, now))

    def objection(self, account: Account, estimate_micro: int) -> Refused | None:
        """Why new work with this estimate may not start, if it may not. An unarmed policy has no objection."""
        if self.fault is not None:
            return Refused(f"the allowance has failed closed, since {self.fault}", REARM_HINT)
        if (current := self.current) is None:
            return None
        _, limits, on_exhausted = current.rules
        currency = account.currency
        limit, left = binding(limits, account)
        if limit is None:
            if any(other.currency == currency for other in limits):
                return None
            cause = f"the allowance has no ceiling in {currency}"
        elif fits(estimate_micro, left):
            return None
        elif left <= 0:
            cause = _used_up(limit)
        else:
            cause = (
                f"the {limit.title} has {show_money(left, currency)} left, "
                f"and the estimate is {show_money(estimate_micro, currency)}"
            )
        refusal = NeedsOwner if on_exhausted == "ask_owner" else Refused
        return refusal(cause, "the owner can allow more with `mesh allowance set`")

    def reason_to_stop(self, account: Account) -> str | None:
        """Why running work must stop, if it must. It may go on spending what it has reserved."""
        if self.fault is not None:
            return "the allowance has failed closed"
        if (current := self.current) is None:
            return None
        limit, left = binding(current.rules.limits, account)
        return _used_up(limit) if limit is not None and left + account.of_task.reserved <= 0 else None

    def required_rate(self) -> Money:
        if self.newest is None:
            raise Malformed("no valid allowance says what tokens cost", f"give a cost instead, or {ARM_HINT}")
        return self.newest.rules.per_1k_tokens


def trusted_allowance(document: Document, identity: Identity) -> Allowance:
    """A document's own `owner_key` proves nothing, since anyone can sign one: it must be the pinned key."""
    allowance = verify_allowance(document)
    if allowance.owner != identity.owner:
        raise Refused(
            f"it is signed by {allowance.owner}, not by the pinned owner {identity.owner}",
            "sign it with the owner's key, or make a new home with `mesh init --owner KEY`",
        )
    if allowance.agent != identity.agent:
        raise Refused(
            f"it is for the agent {allowance.agent}, not for this one, {identity.agent}",
            "put this agent's key in `agent` and sign it again",
        )
    return allowance


def _used_up(limit: Limit) -> str:
    return f"the {limit.title} of {show_money(limit.amount_micro, limit.currency)} is used up"
