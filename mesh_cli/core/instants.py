"""Time as milliseconds since 1970, UTC: read strictly from the wire, and as people type and read it."""

import re
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from mesh_cli.core.documents import wrong
from mesh_cli.core.errors import Malformed
from mesh_cli.core.text import quoted

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MAX_SPAN = 36_500 * DAY

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
# The years 1 to 9999, less a day so that there is always a later instant to date a document with.
_RANGE = range(-62_135_596_800_000, 253_402_300_800_000 - DAY)
_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_SPAN = r"(?:([0-9]{1,9})d ?)?(?:([0-9]{1,9})h ?)?(?:([0-9]{1,9})m ?)?(?:([0-9]{1,9})s)?"
# `datetime.fromisoformat` alone accepts far more than RFC 3339.
_RFC_3339 = re.compile(
    _DATE + r"[Tt](?:[01][0-9]|2[0-3]):[0-9]{2}:([0-9]{2})(?:\.[0-9]+)?(?:[Zz]|[+-][0-9]{2}:[0-5][0-9])"
).fullmatch
_EXAMPLE = "2027-03-01T12:00:00Z"


def read_instant(value: object, field: str) -> int:
    if type(value) is not str:
        raise wrong(field, f"an RFC 3339 instant such as {_EXAMPLE}", value)
    found = _RFC_3339(value)
    if found is None:
        raise _not_an_instant(value, field)
    leap = found[1] == "60"
    try:
        moment = datetime.fromisoformat((f"{value[:17]}59{value[19:]}" if leap else value).upper())
    except ValueError:
        raise Malformed(f"{field} {quoted(value)} is not on the calendar", "check the date and time") from None
    instant = (moment - _EPOCH) // _MILLISECOND + leap * SECOND
    if instant not in _RANGE:
        # Some programs write the last day of 9999 to mean never.
        return max(_RANGE[0], min(instant, _RANGE[-1]))
    return instant


def read_typed_instant(value: object, field: str) -> int:
    """Off the wire a space may stand for the T, as people and Python's `str` write it."""
    return read_instant(value.replace(" ", "T", 1) if type(value) is str else value, field)


def parse_time(typed: str, now: int) -> str:
    """An instant, or a span from now, as RFC 3339 text."""
    text = typed.strip()
    if re.match(_DATE, text):
        text = text.replace(" ", "T", 1).upper()
        read_instant(text, "the time")
        return text
    if not text or not re.fullmatch(_SPAN, text):
        raise Malformed(
            f"{quoted(text)} is not a time",
            f"write a span from now (2h, 90m, 1h30m, 3d), or an instant with its offset ({_EXAMPLE})",
        )
    return show_seconds(now + parse_span(text))


def parse_instant(typed: str, now: int) -> int:
    return read_instant(parse_time(typed, now), "the time")


def looks_like_time(typed: str) -> bool:
    text = typed.strip()
    return bool(text and (re.match(_DATE, text) or re.fullmatch(_SPAN, text)))


def parse_span(typed: str) -> int:
    text = typed.strip()
    found = re.fullmatch(_SPAN, text)
    if not text or found is None:
        raise Malformed(f"{quoted(text)} is not a span", "write whole numbers with units: 45s, 90m, 1h30m, 3d")
    span = sum(int(count or 0) * unit for count, unit in zip(found.groups(), _UNITS.values(), strict=True))
    if span > MAX_SPAN:
        raise Malformed(f"{quoted(text)} is longer than 100 years", "write a shorter span")
    return span


def as_span(value: timedelta | str, field: str) -> int:
    span = value // _MILLISECOND if isinstance(value, timedelta) else None
    if isinstance(value, str):
        span = parse_span(value)
    if span is None or not 0 < span <= MAX_SPAN:
        raise wrong(field, "a span above zero, such as 90m", value)
    return span


def parse_day(typed: str) -> int:
    """The first instant of a UTC day."""
    if not re.fullmatch(_DATE, typed):
        raise Malformed(f"{quoted(typed)} is not a day", "write it like 2027-03-01")
    return read_instant(f"{typed}T00:00:00Z", "the day")


@lru_cache(maxsize=16)
def show_instant(instant: int) -> str:
    return (_EPOCH + instant * _MILLISECOND).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def show_seconds(instant: int) -> str:
    return show_instant(instant)[:19] + "Z"


def utc_day(instant: int) -> str:
    return day_name(instant // DAY)


@lru_cache(maxsize=1024)
def day_name(days_since_1970: int) -> str:
    return date.fromordinal(_EPOCH.toordinal() + days_since_1970).isoformat()


def show_clock(instant: int, now: int) -> str:
    """`16:00 UTC`, with the date when that is not today."""
    text = show_instant(instant)
    return f"{text[11:16]} UTC" if instant // DAY == now // DAY else f"{text[:10]} {text[11:16]} UTC"


def show_span(span: int) -> str:
    """The two largest units, rounded down: `1h 58m`, `3d`, `45s`."""
    if span < MINUTE:
        return f"{span // SECOND}s"
    if span < HOUR:
        return f"{span // MINUTE}m"
    large, small = ("h", "m") if span < DAY else ("d", "h")
    count, rest = divmod(span, _UNITS[large])
    return f"{count}{large} {rest // _UNITS[small]}{small}" if rest >= _UNITS[small] else f"{count}{large}"


def show_distance(instant: int, now: int) -> str:
    return f"{show_span(instant - now)} from now" if instant > now else f"{show_span(now - instant)} ago"


def _not_an_instant(text: str, field: str) -> Malformed:
    shown = f"{field} {quoted(text)}"
    if re.fullmatch(_DATE, text):
        return Malformed(f"{shown} is a date with no time", f"add a time and its offset: {text}T17:00:00Z")
    if re.fullmatch(_DATE + r"[Tt][0-9:.]+", text):
        return Malformed(f"{shown} has no UTC offset", f"end it with Z or an offset such as -05:00: {_EXAMPLE}")
    if _RFC_3339(text.replace(" ", "T", 1)):
        return Malformed(f"{shown} has a space where the T belongs", f"write {text.replace(' ', 'T')[:40]}")
    return Malformed(f"{shown} is not an RFC 3339 instant", f"write it like {_EXAMPLE}, seconds included")
