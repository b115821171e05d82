"""Output. Results go to stdout and words to stderr, always as UTF-8 and never left in a buffer."""

import os
from collections.abc import Iterable
from contextlib import suppress

import click
import orjson

from mesh_cli.core.errors import MeshError, Unavailable
from mesh_cli.core.text import printable, printable_json, without_seeds

STDIN, STDOUT, STDERR = 0, 1, 2
_ERASE_LINE = "\r\x1b[K"

_progress_shown = False


def is_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor)


def has_colour(descriptor: int) -> bool:
    return is_terminal(descriptor) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write(text: str) -> None:
    try:
        _write(STDOUT, text)
    except OSError as error:
        # Exit 1: lost output must read as neither a success nor a refusal.
        raise Unavailable(
            f"cannot write the output: {error.strerror}",
            "what was committed stands; `mesh admit --json` and a repeated `mesh reply` give their envelopes again",
        ) from None


def print_lines(lines: Iterable[str]) -> None:
    write("".join(f"{line}\n" for line in lines))


def write_json(text: str) -> None:
    write(printable_json(text))


def print_json(value: object) -> None:
    """Indented for a terminal, and one line for a pipe."""
    indent = orjson.OPT_INDENT_2 if is_terminal(STDOUT) else 0
    write_json(orjson.dumps(value, option=indent | orjson.OPT_APPEND_NEWLINE).decode())


def print_json_lines(values: Iterable[object]) -> None:
    write_json(b"".join([orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE) for value in values]).decode())


def say(*lines: str) -> None:
    if lines:
        with suppress(OSError):
            _write(STDERR, without_seeds("\n".join(lines)) + "\n")


def labelled(label: str, text: str, colour: str) -> str:
    """A line for stderr. In a terminal it is wrapped between words."""
    lines = [printable(line) for line in f"{label}: {text}".split("\n")]
    if is_terminal(STDERR):
        from textwrap import fill

        width = os.get_terminal_size(STDERR).columns or 80
        lines = [
            fill(line, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False) for line in lines
        ]
    whole = "\n".join(lines)
    return click.style(f"{label}:", fg=colour, bold=True) + whole[len(label) + 1 :] if has_colour(STDERR) else whole


def note(text: str) -> None:
    say(labelled("note", text, "yellow"))


def described(error: MeshError) -> list[str]:
    hint = [labelled("hint", error.hint, "cyan")] if error.hint else []
    return [labelled("error", error.cause, "red"), *hint]


def report(error: MeshError) -> None:
    say(*described(error))


def show_progress(text: str) -> None:
    """One line on a terminal's stderr, which the next output of any kind erases."""
    global _progress_shown
    if is_terminal(STDERR) and os.environ.get("TERM") != "dumb":
        with suppress(OSError):
            _write(STDERR, text)
        _progress_shown = bool(text)


def _write(descriptor: int, text: str) -> None:
    global _progress_shown
    if _progress_shown and is_terminal(descriptor):
        _progress_shown = False
        os.write(STDERR, _ERASE_LINE.encode())
    rest = memoryview(text.encode(errors="backslashreplace"))
    while rest:
        rest = rest[os.write(descriptor, rest) :]
