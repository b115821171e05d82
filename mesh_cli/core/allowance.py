"""The allowance document (EXT-8): an owner's signed ceilings on their own agent.

Only `verify_allowance` makes an `Allowance`, from the very value whose signature it checked.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from mesh_cli.core.documents import Document, WrongField, check_spelling, name, parse_line, whole_number, wrong
from mesh_cli.core.errors import Malformed, Refused
from mesh_cli.core.instants import read_instant, show_instant
from mesh_cli.core.keys import Signer, public_key
from mesh_cli.core.limits import SCOPES, Limit
from mesh_cli.core.money import DEFAULT_CURRENCY, Money, read_currency
from mesh_cli.core.signatures import ALLOWANCE_TAG, sign, signed_part, verifies, with_signature
from mesh_cli.core.text import quoted

type OnExhausted = Literal["refuse", "ask_owner"]

MAX_CEILINGS = 1000
_MAX_FAULTS = 20
_MEMBERS = frozenset(
    {"v", "agent", "owner_key", "cost_model", "ceilings", "currency_ceilings", "on_exhausted", "updated_at"}
)
_HINT = "correct the document, then sign it with `mesh allowance sign FILE --key FILE`"


class Rules(NamedTuple):
    """What an allowance says, apart from who says it and when."""

    per_1k_tokens: Money
    limits: tuple[Limit, ...]
    on_exhausted: OnExhausted

    def __str__(self) -> str:
        limits = [f"{Money(limit.amount_micro, limit.currency)} {_coverage(limit)}" for limit in self.limits]
        asking = ["asks the owner when exhausted"] if self.on_exhausted == "ask_owner" else []
        return " · ".join([*limits, f"{self.per_1k_tokens} per 1,000 tokens", *asking])


class Allowance(NamedTuple):
    agent: str
    owner: str
    updated_at: int
    rules: Rules
    line: str
    """The canonical text: two documents are the same if their lines are."""

    def to_json(self) -> Document:
        return parse_line(self.line)


class FaultyAllowance(Malformed):
    """Every fault in a document's shape, so that all can be mended in one go."""

    def __init__(self, faults: Sequence[str]) -> None:
        self.faults = list(faults)
        more = len(faults) - _MAX_FAULTS
        listed = [*faults[:_MAX_FAULTS], *([f"and {more} more"] if more > 0 else [])]
        super().__init__(faults[0] if len(faults) == 1 else "\n  ".join([f"{len(faults)} faults:", *listed]), _HINT)


def verify_allowance(document: Document) -> Allowance:
    faults = _Faults()
    rules = _read_shape(document, faults)
    signature = document.get("sig")
    if type(signature) is not str:
        faults.append(wrong("sig", "the owner's signature", signature).cause)
    if rules is None or type(signature) is not str:
        raise FaultyAllowance(faults)
    body = signed_part(document)
    if not verifies(ALLOWANCE_TAG, body, signature, document["owner_key"]):
        raise Refused(
            "the signature does not match the document",
            "it was changed after signing; the owner can sign it again with `mesh allowance sign`",
        )
    updated_at = read_instant(document["updated_at"], "updated_at")
    line = with_signature(body, signature)
    return Allowance(document["agent"], document["owner_key"], updated_at, rules, line)


def sign_allowance(draft: Document, owner: Signer, now: int) -> Allowance:
    document = {**draft, "owner_key": owner.public_key}
    # An edited copy of a signed document must be newer than the original, or nobody would arm it.
    if document.pop("sig", None) is not None or "updated_at" not in document:
        document["updated_at"] = show_instant(now)
    faults = _Faults()
    faults.check(check_spelling, document, _MEMBERS)
    if _read_shape(document, faults) is None:
        raise FaultyAllowance(faults)
    return verify_allowance({**document, "sig": sign(ALLOWANCE_TAG, signed_part(document), owner)})


def draft_allowance(agent: str, rules: Rules, updated_at: int, earlier: Document | None) -> Document:
    """An unsigned document. It keeps the members of an earlier one that this version does not know."""
    currency = rules.per_1k_tokens.currency
    ceilings = [ceiling_json(limit) for limit in rules.limits if limit.currency == currency]
    others = [
        {**ceiling_json(limit), "currency": limit.currency} for limit in rules.limits if limit.currency != currency
    ]
    if not ceilings:
        raise Malformed(
            f"the token rate is in {currency}, and no ceiling would be",
            f"keep a ceiling in {currency}, or give --per-1k-tokens in the ceiling's currency",
        )
    unknown = {member: value for member, value in (earlier or {}).items() if member not in _MEMBERS | {"sig"}}
    return {
        "v": 1,
        "agent": agent,
        "cost_model": {"per_1k_tokens_micro": rules.per_1k_tokens.amount_micro, "currency": currency},
        "ceilings": ceilings,
        # Left out when unused, so that a plain document is byte for byte the reference's.
        **({"currency_ceilings": others} if others else {}),
        "on_exhausted": rules.on_exhausted,
        "updated_at": show_instant(updated_at),
        **unknown,
    }


def ceiling_json(limit: Limit) -> Document:
    narrowed = {f"{limit.scope}_id": limit.only} if limit.only else {}
    return {"scope": limit.scope, **narrowed, "amount_micro": limit.amount_micro}


def _coverage(limit: Limit) -> str:
    return f"for the {limit.scope} {quoted(limit.only)}" if limit.only else f"a {limit.scope}"


class _Faults(list[str]):
    def check[**P, T](self, read: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return read(*args, **kwargs)
        except Malformed as error:
            self.append(error.cause if isinstance(error, WrongField) else str(error))
            return None

    def expect(self, holds: bool, field: str, expected: str, value: object) -> bool:
        if not holds:
            self.append(wrong(field, expected, value).cause)
        return holds


def _read_shape(document: Document, faults: _Faults) -> Rules | None:
    get = document.get
    faults.expect(type(get("v")) is int and get("v") == 1, "v", "the number 1", get("v"))
    faults.check(public_key, get("agent"), "agent")
    faults.check(public_key, get("owner_key"), "owner_key")
    rate = _read_rate(get("cost_model"), faults)
    limits = _read_ceilings(get("ceilings"), "ceilings", rate.currency if rate else DEFAULT_CURRENCY, faults)
    if get("currency_ceilings", []) != []:
        limits += _read_ceilings(get("currency_ceilings"), "currency_ceilings", None, faults)
    on_exhausted = get("on_exhausted")
    faults.expect(on_exhausted in ("refuse", "ask_owner"), "on_exhausted", "refuse or ask_owner", on_exhausted)
    faults.check(read_instant, get("updated_at"), "updated_at")
    return None if faults or rate is None else Rules(rate, tuple(limits), document["on_exhausted"])


def _read_rate(model: object, faults: _Faults) -> Money | None:
    if type(model) is not dict:
        faults.expect(False, "cost_model", "an object with per_1k_tokens_micro and currency", model)
        return None
    amount = faults.check(whole_number, model.get("per_1k_tokens_micro"), "cost_model.per_1k_tokens_micro")
    currency = faults.check(read_currency, model.get("currency"), "cost_model.currency")
    return None if amount is None or currency is None else Money(amount, currency)


def _read_ceilings(ceilings: object, field: str, currency: str | None, faults: _Faults) -> list[Limit]:
    """With no currency given, each ceiling names its own."""
    if type(ceilings) is not list or not 0 < len(ceilings) <= MAX_CEILINGS:
        faults.expect(False, field, f"a list of 1 to {MAX_CEILINGS:,} ceilings", ceilings)
        return []
    limits = (_read_ceiling(ceiling, f"{field}[{at}]", currency, faults) for at, ceiling in enumerate(ceilings))
    return [limit for limit in limits if limit]


def _read_ceiling(ceiling: object, field: str, currency: str | None, faults: _Faults) -> Limit | None:
    if type(ceiling) is not dict:
        faults.expect(False, field, "an object with scope and amount_micro", ceiling)
        return None
    amount = faults.check(whole_number, ceiling.get("amount_micro"), f"{field}.amount_micro")
    if not faults.expect(
        ceiling.get("scope") in SCOPES, f"{field}.scope", "task, context or day", ceiling.get("scope")
    ):
        return None
    scope = ceiling["scope"]
    narrowing = f"{scope}_id"
    known = {"scope", "amount_micro", *([] if scope == "day" else [narrowing]), *([] if currency else ["currency"])}
    # A member that is ignored would be a part of the limit that is not enforced.
    faults.extend(f"{field} has {quoted(m)}, which a {scope} ceiling does not take" for m in ceiling if m not in known)
    only = faults.check(name, ceiling[narrowing], f"{field}.{narrowing}") if narrowing in ceiling else None
    currency = currency or faults.check(read_currency, ceiling.get("currency"), f"{field}.currency")
    return None if amount is None or currency is None else Limit(scope, amount, currency, only)
