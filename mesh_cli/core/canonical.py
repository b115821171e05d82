"""RFC 8785 canonical JSON.

orjson's sorted output is canonical but for some floats, integers past 2^53 and keys outside the basic
plane. Those are spotted in its output and left to rfc8785, which is far slower.
"""

import re
from decimal import Decimal
from typing import Any

import orjson

from mesh_cli.core.documents import MAX_INTEGER
from mesh_cli.core.errors import Malformed

_SORTED = orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER
# Two patterns, since one that starts with a literal is searched many times faster.
_WHOLE_FLOAT = re.compile(rb"\.0(?:[,\]}]|$)").search
_EXPONENT = re.compile(rb"e[-+]?[0-9]+(?:[,\]}]|$)").search
# From a four-byte character to the end of its string; a colon after it makes that string a key.
_ASTRAL_STRING = rb'[\xf0-\xf4](?:[^"\\]++|\\.)*+"(:?)'


def canonical(value: object) -> bytes:
    try:
        fast = orjson.dumps(value, option=_SORTED)
    except orjson.JSONEncodeError:
        return _exact(value)
    if (
        _WHOLE_FLOAT(fast)
        or _EXPONENT(fast)
        or (not fast.isascii() and b":" in re.findall(_ASTRAL_STRING, fast))
        # orjson writes NaN and infinity as null, and then its output reads back as another value.
        or (b"null" in fast and orjson.loads(fast) != value)
    ):
        return _exact(value)
    return fast


def _exact(value: object) -> bytes:
    import rfc8785

    try:
        return rfc8785.dumps(_with_doubles(value))
    except (rfc8785.CanonicalizationError, OverflowError, UnicodeError):
        raise Malformed(
            "it holds a value that JSON cannot carry",
            "remove any NaN or infinite number, and any text that is not valid Unicode",
        ) from None


def _with_doubles(value: object) -> Any:
    """Every number in RFC 8785 is a double, so larger integers round as they do in JavaScript."""
    match value:
        case dict():
            return {member: _with_doubles(child) for member, child in value.items()}
        case list():
            return [_with_doubles(child) for child in value]
        case Decimal():
            return float(value)
        case int() if abs(value) > MAX_INTEGER:
            return float(value)
        case _:
            return value
