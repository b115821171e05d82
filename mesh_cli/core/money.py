"""Money: a whole number of millionths with its currency. No float ever touches it."""

import re
from functools import lru_cache
from typing import NamedTuple

from mesh_cli.core.documents import MAX_INTEGER, Document, whole_number, wrong
from mesh_cli.core.errors import Malformed
from mesh_cli.core.text import quoted

MICRO = 1_000_000
DEFAULT_CURRENCY = "USD"
QUOTING_HINT = "the shell eats an unquoted $5, so write it in single quotes: '$5.00'"

_SYMBOLS = {"$": "USD", "€": "EUR", "£": "GBP"}
_TYPED = r"([$€£]|[A-Za-z]{3})?\s*([0-9.,]+)\s*([$€£]|[A-Za-z]{3})?"
_NUMBER = r"([1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]*)(?:\.([0-9]+))?"
# An unquoted $0.25 arrives as the shell's own name and .25; an unquoted $5 lets the next option in.
_EATEN = r"(\S*sh|\S*/\S*)\.[0-9]+|--[a-z].*"
_EXAMPLES = "write it like '$5.00', '5.00 EUR' or '20 XCR'"


class Money(NamedTuple):
    amount_micro: int
    currency: str

    def __str__(self) -> str:
        return show_money(self.amount_micro, self.currency)

    def to_json(self) -> Document:
        return {"amount_micro": self.amount_micro, "currency": self.currency}


def show_money(amount_micro: int, currency: str) -> str:
    if amount_micro < 0:
        return f"-{show_money(-amount_micro, currency)}"
    number = show_decimal(amount_micro, ",")
    return f"${number}" if currency == "USD" else f"{number} {currency}"


def show_decimal(amount_micro: int, grouping: str = "") -> str:
    """Exact, with at least two decimals."""
    digits = str(amount_micro).zfill(7)
    units = f"{amount_micro // MICRO:{grouping}}" if len(digits) > 9 else digits[:-6]
    return f"{units}.{digits[-6:-4]}{digits[-4:].rstrip('0')}"


def read_currency(value: object, field: str) -> str:
    if type(value) is str and len(value) == 3 and value.isascii() and value.isalpha() and value.isupper():
        return value
    raise wrong(field, "three capital letters, such as USD", value)


def read_money(value: object, field: str) -> Money:
    if type(value) is not dict:
        raise wrong(field, "an object with amount_micro and currency", value)
    return Money(
        whole_number(value.get("amount_micro"), f"{field}.amount_micro"),
        read_currency(value.get("currency"), f"{field}.currency"),
    )


def as_money(value: Money | str, field: str) -> Money:
    """Money from a caller of the API, who may have typed it or built it unchecked."""
    if isinstance(value, str):
        return parse_money(value)
    if not isinstance(value, Money):
        raise wrong(field, "a Money, or text such as '$5.00'", value)
    return read_money(value.to_json(), field)


@lru_cache(maxsize=256)
def parse_money(typed: str) -> Money:
    text = typed.strip()
    if not text:
        raise Malformed("the amount is empty", QUOTING_HINT)
    found = re.fullmatch(_TYPED, text) if len(text) < 64 else None
    if re.fullmatch(_EATEN, text[:256]):
        raise Malformed(f"{quoted(text)} is not an amount", QUOTING_HINT)
    if found is None:
        if re.match(r"[^0-9]{0,5}[-\u2212][^0-9]{0,4}[0-9]", text):
            raise Malformed(f"{quoted(text)} is negative", "an amount is zero or more")
        raise Malformed(f"{quoted(text)} is not an amount", _EXAMPLES)

    currencies = {_SYMBOLS.get(mark, mark.upper()) for mark in (found[1], found[3]) if mark}
    if not currencies:
        raise Malformed(f"{quoted(text)} has no currency", f"name one, as in '5.00 EUR'; {QUOTING_HINT}")
    if len(currencies) > 1:
        raise Malformed(f"{quoted(text)} names two currencies", _EXAMPLES)
    currency = currencies.pop()
    return Money(_parse_micro(found[2], currency, quoted(text)), currency)


def _parse_micro(digits: str, currency: str, shown: str) -> int:
    number = re.fullmatch(_NUMBER, digits)
    # Those who write euros may mean one and a quarter by 1,250.
    if "," in digits and (not number or (not number[2] and currency not in ("USD", "GBP"))):
        raise Malformed(
            f"{shown} has a comma that could be a decimal mark",
            "use a point for decimals, as in '1.50 EUR' or '1,250.00 EUR'",
        )
    if not number:
        raise Malformed(f"{shown} is not an amount", _EXAMPLES)
    units, decimals = number[1].replace(",", ""), number[2] or ""
    if len(decimals) > 6:
        raise Malformed(f"{shown} has more than six decimals", "the smallest amount is 0.000001")
    amount_micro = int(units + decimals.ljust(6, "0"))
    if amount_micro > MAX_INTEGER:
        raise Malformed(f"{shown} is too large", f"the most is {show_money(MAX_INTEGER, currency)}")
    return amount_micro


def token_cost(tokens: int, per_1k_tokens: Money) -> Money:
    """Floored, so that any two nodes agree to the micro-unit (EXT-8 section 2)."""
    amount_micro = tokens * per_1k_tokens.amount_micro // 1000
    if amount_micro > MAX_INTEGER:
        raise Malformed(f"{tokens:,} tokens cost more than the largest amount", "check the count and the rate")
    return Money(amount_micro, per_1k_tokens.currency)
