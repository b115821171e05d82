"""RFC 8785 canonical JSON.

orjson's sorted output is canonical but for some floats, integers past 2^53 and keys outside the basic
plane. Those are spotted in its output, and only they are left to rfc8785, which is far slower.
"""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import orjson

from mesh_cli.core.documents import MAX_INTEGER
from mesh_cli.core.errors import Malformed

_SORTED = orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER
# Two patterns, since one that starts with a literal is searched many times faster.
_WHOLE_FLOAT = re.compile(rb"\.0(?:[,\]}]|$)").search
_EXPONENT = re.compile(rb"e[-+]?[0-9]{1,3}+(?:[,\]}]|$)").search
# From a four-byte character to the end of its string; a colon after it makes that string a key.
_ASTRAL_STRING = rb'[\xf0-\xf4](?:[^"\\]++|\\.)*+"(:?)'


def canonical(value: object) -> bytes:
    try:
        text = orjson.dumps(value, option=_SORTED)
    except orjson.JSONEncodeError:
        return _exact(value)
    # orjson writes NaN and infinity as null, and then its output reads back as another value.
    if _WHOLE_FLOAT(text) or _EXPONENT(text) or (b"null" in text and orjson.loads(text) != value):
        return _exact(value)
    return _exact(value) if _may_be_missorted(text) else text


def _may_be_missorted(text: bytes) -> bool:
    """UTF-8 and UTF-16 order differ only between a four-byte character and one from U+E000 to U+FFFF."""
    return (b"\xee" in text or b"\xef" in text) and b":" in re.findall(_ASTRAL_STRING, text)


def _exact(value: object) -> bytes:
    import rfc8785

    try:
        numbers_done = _with_doubles(value, lambda number: orjson.Fragment(rfc8785.dumps(number)))
        text = orjson.dumps(numbers_done, option=_SORTED)
        return rfc8785.dumps(_with_doubles(value, float)) if _may_be_missorted(text) else text
    except (rfc8785.CanonicalizationError, orjson.JSONEncodeError, OverflowError):
        raise Malformed(
            "it holds a value that JSON cannot carry",
            "remove any NaN or infinite number, and any text that is not valid Unicode",
        ) from None


def _with_doubles(value: Any, write: Callable[[float], object]) -> Any:
    """Every number in RFC 8785 is a double, so larger integers round as they do in JavaScript."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) is str else _with_doubles(item, write) for key, item in value.items()}
    if kind is list:
        return [_with_doubles(item, write) for item in value]
    if kind is float or kind is Decimal or (kind is int and abs(value) > MAX_INTEGER):
        return write(float(value))
    return value
