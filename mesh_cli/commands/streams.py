"""JSON Lines in batches. A batch is the lines that are ready: the reader never waits to fill one."""

import codecs
import io
import json
import os
import re
import select
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, chain
from queue import Queue
from threading import Thread
from typing import NamedTuple

import typer

from mesh_cli.commands.console import show_progress
from mesh_cli.commands.inputs import open_input, title
from mesh_cli.core.documents import MAX_BYTES, Document, parse_line, too_large
from mesh_cli.core.errors import Malformed, MeshError

_READ_SIZE = 1024 * 1024
_MOST_PER_BATCH = 4096
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
# How the lines of a pretty-printed document begin, after its first.
_CONTINUES = ("", " ", "\t", '"', "}", "]")

type _Record = tuple[int, Document | MeshError]


class Batch(NamedTuple):
    numbers: tuple[int, ...]
    documents: tuple[Document | MeshError, ...]
    """A line that could not be read stands as its error."""


def read_batches(path: str, *, most: int = _MOST_PER_BATCH, may_be_empty: bool = False) -> Iterator[Batch]:
    is_empty = True
    with open_input(path) as file:
        descriptor = file.fileno()
        size = os.fstat(descriptor).st_size
        records = _Records()
        for lines in _lines(_texts(descriptor, path)):
            for batch in batched(records.read(lines, descriptor), most, strict=False):
                is_empty = False
                yield Batch(*zip(*batch, strict=True))
            if size > _READ_SIZE and file.seekable():
                done = os.lseek(descriptor, 0, os.SEEK_CUR) * 100 // size
                show_progress(f"{done}% read, {records.number:,} lines")
        show_progress("")
        for number, document in records.close():
            is_empty = False
            yield Batch((number,), (document,))
    if is_empty and path != "-" and not may_be_empty:
        raise Malformed(f"{path} is empty", "check the command that wrote it")


def read_ahead[T](
    batches: Iterator[Batch], prepare: Callable[[Sequence[Document | MeshError]], T]
) -> Iterator[tuple[tuple[int, ...], T]]:
    """Reads and prepares the next batch on a second thread, while the caller commits this one."""
    ready: Queue[tuple[tuple[int, ...], T] | Exception | None] = Queue(maxsize=1)

    def run() -> None:
        try:
            for numbers, documents in batches:
                ready.put((numbers, prepare(documents)))
                ready.join()
            ready.put(None)
        except Exception as error:
            ready.put(error)

    # A daemon, since it may be waiting for input when the command ends.
    Thread(target=run, daemon=True).start()
    while item := ready.get():
        if isinstance(item, Exception):
            raise item
        ready.task_done()
        yield item


class Tally:
    """A stream exits 0 only if every line did, and otherwise with the lowest other code."""

    def __init__(self) -> None:
        self._codes: set[int] = set()

    def add(self, codes: Iterable[int]) -> None:
        self._codes.update(codes)

    def exit(self) -> typer.Exit:
        return typer.Exit(min(self._codes - {0}, default=0))


def _is_ready(descriptor: int) -> bool:
    return bool(select.select([descriptor], [], [], 0)[0])


def _chunks(descriptor: int) -> Iterator[bytes]:
    chunk = b""
    while more := os.read(descriptor, _READ_SIZE - len(chunk)):
        chunk += more
        # A pipe gives a little at a time, and all that is ready should share one commit.
        if len(chunk) == _READ_SIZE or not _is_ready(descriptor):
            yield chunk
            chunk = b""
    yield chunk


def _texts(descriptor: int, path: str) -> Iterator[str]:
    """Bytes that are not text survive as surrogates, so that only their own line is refused."""
    chunks = _chunks(descriptor)
    first = next(chunks)
    try:
        yield from codecs.iterdecode(chain([first], chunks), json.detect_encoding(first), "surrogateescape")
    except UnicodeDecodeError:
        raise Malformed(f"{title(path)} is not Unicode text", "save it as UTF-8") from None


def _lines(texts: Iterator[str]) -> Iterator[list[str]]:
    """The whole lines of each read. One past the size limit is given at once, and the rest of it skipped."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    partial: str | None = ""
    for text in texts:
        *lines, last = newlines.decode(text).split("\n")
        if lines:
            lines[:1] = [] if partial is None else [partial + lines[0]]
            partial = ""
        if partial is not None:
            partial += last
            if len(partial) > MAX_BYTES:
                lines.append(partial)
                partial = None
        yield lines
    if partial:
        yield [partial]


class _Records:
    """Numbers the lines, and joins those of a pretty-printed document."""

    def __init__(self) -> None:
        self.number = 0
        self._start = self._depth = self._size = 0
        self._parts: list[str] = []

    def read(self, lines: list[str], descriptor: int) -> Iterator[_Record]:
        for line in lines:
            self.number += 1
            if self._parts:
                if self._is_continued_by(line):
                    yield from self._extend(line)
                    continue
                yield from self.close()
            if not (line := line.strip(" \t\ufeff")):
                continue
            record = _parsed(line)
            if isinstance(record, MeshError) and line[0] in "{[":
                self._start = self.number
                yield from self._extend(line)
            else:
                yield self.number, record
        # A line that was cut short is answered now. Only a lone bracket promises that more will follow.
        if self._parts and len(self._parts[0]) > 1 and not _is_ready(descriptor):
            yield from self.close()

    def close(self) -> Iterator[_Record]:
        if self._parts:
            record = too_large() if self._size > MAX_BYTES + 1 else _parsed("\n".join(self._parts))
            self._parts, self._depth, self._size = [], 0, 0
            yield self._start, record

    def _is_continued_by(self, line: str) -> bool:
        # With no indentation to go by, only the start of a one-line record ends a document early.
        is_flat = len(self._parts) > 1 and self._parts[0] == "{" and self._parts[1].startswith('"')
        return line[:1] in _CONTINUES or (is_flat and not line.startswith('{"'))

    def _extend(self, line: str) -> Iterator[_Record]:
        if self._size <= MAX_BYTES:
            self._parts.append(line)
        self._size += len(line) + 1
        bare = re.sub(_STRING, "", line) if len(line) <= MAX_BYTES else ""
        self._depth += bare.count("{") + bare.count("[") - bare.count("}") - bare.count("]")
        if self._depth <= 0:
            yield from self.close()


def _parsed(text: str) -> Document | MeshError:
    try:
        return parse_line(text)
    except Malformed as error:
        # A copy, which does not keep the frames and the text that the error was raised with.
        return Malformed(error.cause, error.hint)
