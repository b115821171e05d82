"""JSON as it comes in: bounded in size and depth, with field checks that name the fault."""

import json
from collections.abc import Collection
from decimal import Decimal
from functools import lru_cache
from typing import Any

import orjson

from mesh_cli.core.errors import Malformed
from mesh_cli.core.text import quoted, shortened

type Document = dict[str, Any]

MAX_BYTES = 4 * 1024 * 1024
MAX_DEPTH = 128
MAX_INTEGER = 2**53 - 1
MAX_NAME = 256


class WrongField(Malformed):
    """Its cause says in full what the field must be."""


def too_large() -> Malformed:
    return Malformed("it is larger than the limit of 4 MiB", "send a smaller document")


def parse_line(text: str) -> Document:
    """One record of a stream, with numbers read as every other node on the wire reads them."""
    size = len(text)
    # A character takes up to four bytes, so only a long text needs encoding to be measured.
    if size > MAX_BYTES // 4 and len(text.encode(errors="replace")) > MAX_BYTES:
        raise too_large()
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise _not_json(error) from None
    if type(value) is not dict:
        raise _not_an_object(value)
    if size > 2 * MAX_DEPTH and text.count("{") + text.count("[") > MAX_DEPTH:
        check_depth(value)
    return value


def parse_file(raw: bytes) -> Document:
    """A document that a person may have typed, and saved in any Unicode encoding."""
    if len(raw) > MAX_BYTES:
        raise too_large()
    if not raw.strip():
        raise Malformed("it is empty", "give one JSON object")
    try:
        value = json.loads(raw, parse_float=Decimal, object_pairs_hook=_unrepeated)
    except json.JSONDecodeError as error:
        raise _not_json(error) from None
    except UnicodeDecodeError:
        raise _not_unicode() from None
    except RecursionError:
        raise _too_deep() from None
    except (ValueError, ArithmeticError):
        raise Malformed("it holds a number that is too long", "keep numbers below 2^53") from None
    if type(value) is not dict:
        raise _not_an_object(value)
    check_depth(value)
    return value


def as_document(value: Document | str | bytes) -> Document:
    """From a caller of the API, held to the same bounds as a line of a stream."""
    if isinstance(value, str):
        return parse_line(value)
    try:
        return parse_line((value if isinstance(value, bytes) else orjson.dumps(value)).decode())
    except (orjson.JSONEncodeError, UnicodeDecodeError) as error:
        raise Malformed(f"it is not JSON ({error})", "give a JSON object, as UTF-8 text or a dict") from None


def check_depth(document: Document) -> None:
    level: list[Any] = [document]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise _too_deep()


def wrong(field: str, expected: str, value: object, hint: str = "") -> WrongField:
    cause = f"{field} is missing or null" if value is None else f"{field} is {describe(value)}"
    return WrongField(f"{cause}; it must be {expected}", hint or f"correct {field} and try again")


def describe(value: object) -> str:
    match value:
        case str():
            return f"the text {quoted(value)}"
        case dict():
            return "an object"
        case list():
            return "a list" if value else "an empty list"
        case bool() | None:
            return json.dumps(value)
        case int() if abs(value) > MAX_INTEGER:
            return "out of range"
        case _:
            return shortened(str(value))


def whole_number(value: object, field: str) -> int:
    if type(value) is not int or not 0 <= value <= MAX_INTEGER:
        raise wrong(field, "a whole number from 0 to 2^53 - 1", value)
    return value


def name(value: object, field: str, longest: int = MAX_NAME) -> str:
    """The id of a request, task, context or report: any short text that a database can hold."""
    if type(value) is not str or not 0 < len(value) <= longest:
        raise wrong(field, f"text of 1 to {longest} characters", value)
    if not value.isprintable() and any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value):
        raise wrong(field, "valid Unicode with no NUL", value)
    return value


def optional_name(value: object, field: str) -> str | None:
    return None if value is None else name(value, field)


def check_spelling(members: Collection[str], known: frozenset[str]) -> None:
    """Refuse a near miss of a known member: ignoring it would silently drop what it says."""
    for member in members:
        if member not in known and len(member) < 32 and (meant := _nearest(member, known)):
            raise Malformed(f"{quoted(member)} is not a known field", f"did you mean '{meant}'?")


@lru_cache(maxsize=1024)
def _nearest(member: str, known: frozenset[str]) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(member.strip().lower(), known, n=1, cutoff=0.8)), None)


def _unrepeated(members: list[tuple[str, Any]]) -> Document:
    document: Document = {}
    for member, value in members:
        if member in document:
            raise Malformed(f"{quoted(member)} appears twice in one object", "keep the one that you mean")
        document[member] = value
    return document


def _not_json(error: json.JSONDecodeError) -> Malformed:
    if "depth" in error.msg:
        return _too_deep()
    if "UTF-8" in error.msg:
        return _not_unicode()
    place = f"line {error.lineno}, column {error.colno}" if error.lineno > 1 else f"column {error.colno}"
    return Malformed(
        f"it is not JSON ({error.msg.removesuffix(' at')} at {place})",
        "JSON needs straight double quotes, and has no comments or trailing commas",
    )


def _not_unicode() -> Malformed:
    return Malformed("it is not Unicode text", "save it as UTF-8")


def _not_an_object(value: object) -> Malformed:
    hint = "give one object a line; `jq -c '.[]'` splits a list" if type(value) is list else "give an object"
    return Malformed(f"it is {describe(value)}, not a JSON object", hint)


def _too_deep() -> Malformed:
    return Malformed(f"it is nested deeper than the limit of {MAX_DEPTH}", "flatten the document")
