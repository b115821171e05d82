"""Opening what a command is given: a file, or stdin for `-`."""

from collections.abc import Callable
from typing import BinaryIO

from mesh_cli.commands.console import STDIN, is_terminal, note
from mesh_cli.core.documents import MAX_BYTES, Document, parse_file, too_large
from mesh_cli.core.errors import Malformed, MeshError


def title(path: str) -> str:
    return "stdin" if path == "-" else path


def open_input(path: str) -> BinaryIO:
    if path == "-" and is_terminal(STDIN):
        note("reading from the terminal; end with Ctrl-D, or name a FILE")
    try:
        return open(STDIN if path == "-" else path, "rb", closefd=path != "-")
    except OSError as error:
        raise Malformed(f"cannot read {title(path)}: {error.strerror}", "check the path; - means stdin") from None


def read_bytes(path: str) -> bytes:
    """At most one byte past the limit, which is enough to refuse it."""
    with open_input(path) as file:
        return file.read(MAX_BYTES + 1)


def read_document[T](path: str, read: Callable[[Document], T]) -> T:
    raw = read_bytes(path)
    try:
        return read(parse_file(raw))
    except MeshError as error:
        raise error.at(title(path)) from None


def read_text(argument: str) -> str:
    """The argument itself or, for `-`, stdin."""
    if argument != "-":
        return argument
    raw = read_bytes("-")
    if len(raw) > MAX_BYTES:
        raise too_large().at("stdin")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Malformed("the text on stdin is not UTF-8", "convert it, with iconv for one") from None


def one_stdin(*arguments: str | None) -> None:
    if arguments.count("-") > 1:
        raise Malformed("two arguments are -, and there is one stdin", "give one of them another way")
