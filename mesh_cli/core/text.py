"""Keeps other people's text inert, and seeds out of messages."""

import re

# Controls, line separators and direction overrides that JSON may carry raw. A terminal acts on them, and
# some line readers split at them.
_ACTIVE_IN_JSON = r"\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
# Other text may also hold the controls that JSON escapes, and unpaired surrogates.
_ACTIVE = rf"[\x00-\x1f{_ACTIVE_IN_JSON}\ud800-\udfff]"
# Most of a seed is as bad as all of it, so this also matches one that was cut short.
_SEED = r"(?<![A-Z2-7])S[A-Z2-7]{40,}|SU[A-Z2-7]{56}"


def printable(text: str) -> str:
    """The text on one line, with all that a terminal would act on spelt as an escape."""
    if text.isprintable():
        return text
    return re.sub(_ACTIVE, lambda found: found[0].encode("unicode_escape").decode(), text)


def printable_json(text: str) -> str:
    """The same JSON value, with all that a terminal would act on spelt as an escape."""
    if text.isascii() and "\x7f" not in text:
        return text
    return re.sub(f"[{_ACTIVE_IN_JSON}]", lambda found: f"\\u{ord(found[0]):04x}", text)


def without_seeds(text: str) -> str:
    return re.sub(_SEED, "[a secret seed]", text)


def shortened(text: str, width: int = 60) -> str:
    # Seeds go first: cutting one short would leave a part that is no longer recognised.
    text = without_seeds(text[: width + 120])
    return printable(text if len(text) <= width else text[: width - 1] + "…")


def quoted(text: str) -> str:
    return f"'{shortened(text)}'"


def spreadsheet_cell(text: str) -> str:
    """The text in a form that a spreadsheet will not run as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
