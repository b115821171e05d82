"""The SQLite engine: WAL, a sync at every commit, and one writer at a time across all processes."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from mesh_cli.core.errors import Unavailable

type Row = tuple[Any, ...]

_PAGE_SIZE = 4096
_LOCK_WAIT_SECONDS = 60
_CHECKPOINT_POLLS = 50
_POLL_SECONDS = 0.01
# Many rows to a statement is faster than one, and a fixed number keeps the statement cached.
_ROWS_PER_INSERT = 64
_DIALECT = {
    "integer": "INTEGER",
    "serial": "INTEGER PRIMARY KEY",
    "clustered": "WITHOUT ROWID",
    "each": "(SELECT value FROM json_each(?))",
    "day_of_at": "date(at / 1000, 'unixepoch')",
}
_APPEND_ONLY = """CREATE TRIGGER entries_refuse_{0} BEFORE {0} ON entries
    BEGIN SELECT RAISE(ABORT, 'entries are only ever appended'); END"""
_RESTORE = "restore it from a backup (`mesh ledger backup` makes one); nothing is admitted until then"
_HINTS = {
    sqlite3.SQLITE_BUSY: f"another process has held it for {_LOCK_WAIT_SECONDS} s; stop that one and try again",
    sqlite3.SQLITE_FULL: "free some disk space and try again",
    sqlite3.SQLITE_IOERR: "check the disk and its free space, then try again",
    sqlite3.SQLITE_READONLY: "make the file and its folder writable",
    sqlite3.SQLITE_CANTOPEN: "check the permissions of the file and its folder",
}


class Database:
    """One connection. The caller keeps threads apart."""

    Error = sqlite3.Error

    def __init__(self, path: Path) -> None:
        self.path = path
        # SQLite would take a missing or empty file for a new database, and so forget all spend.
        if not path.exists():
            raise self.damaged("is missing")
        size = path.stat().st_size
        if size == 0 or size % _PAGE_SIZE:
            raise self.damaged("is damaged: it was cut short" if size else "is empty")
        try:
            has_log = path.with_name(f"{path.name}-wal").exists()
            self._connection = _connect(path)
        except sqlite3.Error as error:
            raise _failure(path, error) from None
        if has_log and self._has_lost_pages():
            _close_untouched(self._connection)
            raise self.damaged("is damaged: it was cut short")

    @staticmethod
    def create(path: Path, schema: Iterable[str], first: str, values: Row) -> None:
        """Fill an empty file that no other process knows of yet."""
        try:
            with closing(_connect(path)) as connection:
                connection.execute(f"PRAGMA page_size = {_PAGE_SIZE}")
                connection.execute("BEGIN")
                for statement in chain(map(_in_dialect, schema), map(_APPEND_ONLY.format, ("update", "delete"))):
                    connection.execute(statement)
                connection.execute(first, values)
                connection.execute("COMMIT")
                # The mode is kept in the file. Set now, no two processes ever race to change it.
                if connection.execute("PRAGMA journal_mode = WAL").fetchone() != ("wal",):
                    raise Unavailable(f"{path.parent} cannot hold a ledger", "use a home on a local disk")
        except sqlite3.Error as error:
            raise _failure(path, error) from None

    def begin(self, *, write: bool) -> None:
        # A writer locks first, so that what it checks is still true when it commits.
        self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")

    def commit(self) -> None:
        self._connection.execute("COMMIT")

    def rollback(self) -> None:
        self._connection.rollback()

    def close(self) -> None:
        self._connection.close()

    def rows(self, statement: str, *values: object) -> Iterator[Row]:
        return self._connection.execute(_in_dialect(statement), values)

    def row(self, statement: str, *values: object) -> Row | None:
        return next(self.rows(statement, *values), None)

    def required_row(self, statement: str, *values: object) -> Row:
        row = self.row(statement, *values)
        if row is None:
            raise self.damaged("is damaged: a record is gone")
        return row

    def rows_for_each(self, statement: str, texts: Sequence[str], *first: object) -> Iterator[Row]:
        if len(texts) > 1:
            return self.rows(statement, *first, orjson.dumps(texts).decode())
        return self._connection.execute(_for_one(statement), (*first, *texts)) if texts else iter(())

    def execute(self, statement: str, rows: Sequence[Row]) -> None:
        if rows:
            self._connection.executemany(statement, rows)

    def insert(self, statement: str, rows: Sequence[Row]) -> None:
        if not rows:
            return
        whole = len(rows) - len(rows) % _ROWS_PER_INSERT
        for start in range(0, whole, _ROWS_PER_INSERT):
            values = list(chain.from_iterable(rows[start : start + _ROWS_PER_INSERT]))
            self._connection.execute(_with_rows(statement, len(rows[0]), _ROWS_PER_INSERT), values)
        if whole < len(rows):
            self._connection.executemany(_with_rows(statement, len(rows[0]), 1), rows[whole:])

    def damage(self) -> list[str]:
        """What a check of every page and index finds."""
        return [found for (found,) in self._connection.execute("PRAGMA integrity_check(10)") if found != "ok"]

    def copy_to(self, path: Path) -> None:
        with closing(_connect(path)) as copy:
            self._connection.backup(copy)

    def damaged(self, cause: str) -> Unavailable:
        return Unavailable(f"the ledger {self.path} {cause}", _RESTORE)

    def failure(self, error: sqlite3.Error) -> Unavailable:
        if isinstance(error, sqlite3.ProgrammingError):
            return Unavailable(f"cannot use the ledger {self.path}: {error}", "open the home again")
        if _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            # Leave a damaged file as it is, for whoever comes to repair it.
            self._connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
        return _failure(self.path, error)

    def _has_lost_pages(self) -> bool:
        """SQLite notices a short file only when there is no log, since the log might hold the missing pages.

        They are indeed there while a checkpoint is under way, or after one was killed, so a file that
        stays shorter than its own header says gets a check of every page.
        """
        for _ in range(_CHECKPOINT_POLLS):
            # Through SQLite and not `open`: closing any other descriptor would drop this process's locks.
            with (
                suppress(sqlite3.Error),
                closing(sqlite3.connect(_uri(self.path, "mode=ro&immutable=1"), uri=True)) as alone,
            ):
                alone.execute("PRAGMA schema_version")
                return False
            time.sleep(_POLL_SECONDS)
        try:
            return bool(self.damage())
        except sqlite3.Error:
            return True


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        _uri(path, "mode=rw"), uri=True, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        connection.execute("PRAGMA synchronous = FULL")
        # On macOS a plain fsync leaves the data in the drive's cache.
        connection.execute("PRAGMA fullfsync = ON")
        connection.execute("PRAGMA cache_size = -16384")
    except sqlite3.Error:
        _close_untouched(connection)
        raise
    return connection


def _uri(path: Path, options: str) -> str:
    return f"{path.absolute().as_uri()}?{options}"


def _close_untouched(connection: sqlite3.Connection) -> None:
    connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
    connection.close()


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _failure(path: Path, error: sqlite3.Error) -> Unavailable:
    if hint := _HINTS.get(_code(error)):
        return Unavailable(f"cannot use the ledger {path}: {error}", hint)
    return Unavailable(f"the ledger {path} is damaged: {error}", _RESTORE)


@lru_cache(maxsize=256)
def _in_dialect(statement: str) -> str:
    return statement.format_map(_DIALECT)


@lru_cache(maxsize=256)
def _for_one(statement: str) -> str:
    return statement.format(each="(SELECT ? AS value)")


@lru_cache(maxsize=256)
def _with_rows(statement: str, columns: int, rows: int) -> str:
    return statement.format(rows=", ".join([f"({', '.join('?' * columns)})"] * rows))
