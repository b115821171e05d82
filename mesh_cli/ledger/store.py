"""The ledger and its transactions. When a write transaction ends, what it did is on disk."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mesh_cli.core.documents import parse_line
from mesh_cli.core.errors import MeshError, Unavailable
from mesh_cli.core.policy import Identity, Policy, trusted_allowance
from mesh_cli.ledger import sql
from mesh_cli.ledger.book import Book
from mesh_cli.ledger.requests import Requests
from mesh_cli.ledger.reservations import Reservations
from mesh_cli.ledger.sqlite import Database, Row

type Clock = Callable[[], int]


class Transaction:
    """One view of the ledger at one instant. Changes stay in memory until it is flushed."""

    def __init__(self, database: Database, now: int, policy: Policy, arrivals: int, waiting: int) -> None:
        self.database = database
        self.now = now
        self.policy = self._policy_before = policy
        self.book = Book(database, now)
        self.reservations = Reservations(database, self.book, now)
        self.requests = Requests(database, now, arrivals, waiting)

    def flush(self) -> None:
        self.book.flush()
        self.reservations.flush()
        self.requests.flush()
        if self.policy is not self._policy_before:
            newest, cleared, fault = self.policy
            self.database.execute(sql.SET_POLICY, [(newest and newest.line, int(cleared), fault)])


class Ledger:
    """Safe to share between threads: they take turns."""

    def __init__(self, path: Path, clock: Clock) -> None:
        self._database = Database(path)
        self.clock = clock
        self._turn = threading.Lock()
        self._stored_policy: tuple[Row, Policy] | None = None
        try:
            with self.engine() as database:
                self._check_version(database.required_row(sql.VERSION))
                self.identity = Identity(*database.required_row(sql.IDENTITY))
        except MeshError:
            self.close()
            raise

    @staticmethod
    def create(path: Path, identity: Identity) -> None:
        Database.create(path, sql.SCHEMA, sql.ADD_HEAD, (sql.SCHEMA_VERSION, *identity))

    def close(self) -> None:
        with self._turn:
            self._database.close()

    @contextmanager
    def engine(self) -> Iterator[Database]:
        """The connection, for this thread alone, with the engine's errors turned into ours."""
        with self._turn:
            try:
                yield self._database
            except Database.Error as error:
                raise self._database.failure(error) from None

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Transaction]:
        """All or nothing. Without `write` it is a consistent view, and is never flushed."""
        with self.engine() as database:
            try:
                transaction = self._begin(write=write)
                yield transaction
                if write:
                    transaction.flush()
                    database.commit()
            finally:
                database.rollback()

    def _begin(self, *, write: bool) -> Transaction:
        """Reservations past their time are booked first, in commits of their own, whoever asks."""
        database, locked = self._database, write
        while True:
            database.begin(write=locked)
            # The clock is read under the lock, so that a long wait cannot book to a day that is over.
            now = self.clock()
            head = self._check_version(database.required_row(sql.HEAD))
            arrivals, waiting, next_expiry = head[4:]
            transaction = Transaction(database, now, self._policy(head[1:4]), arrivals, waiting)
            if next_expiry is None or next_expiry > now:
                return transaction
            if locked:
                transaction.reservations.lapse_due()
                transaction.flush()
            database.commit()
            locked = write or not locked

    def _policy(self, stored: Row) -> Policy:
        """The stored document is verified whenever it differs from the last one read."""
        if self._stored_policy is None or self._stored_policy[0] != stored:
            line, cleared, fault = stored
            try:
                newest = None if line is None else trusted_allowance(parse_line(str(line)), self.identity)
                policy = Policy(newest, bool(cleared), fault)
            except MeshError as error:
                policy = Policy().failed_closed("the stored document", error)
            self._stored_policy = stored, policy
        return self._stored_policy[1]

    def _check_version(self, head: Row) -> Row:
        if head[0] != sql.SCHEMA_VERSION:
            raise Unavailable(
                f"the ledger {self._database.path} has format {head[0]}, and this mesh reads {sql.SCHEMA_VERSION}",
                "upgrade mesh to the version that wrote it",
            )
        return head
