"""Entries and the rollups that follow them, within one transaction.

Rows are read in bulk, changed in memory and written in bulk, so a batch costs a few statements.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from mesh_cli.core.errors import Malformed
from mesh_cli.core.instants import DAY, day_name
from mesh_cli.core.limits import Account, Balance
from mesh_cli.core.money import Money
from mesh_cli.ledger import sql
from mesh_cli.ledger.sqlite import Database, Row

type Kind = Literal["meter", "settle", "estimate", "correction"]
type _Key = tuple[str, str, str]

# Half of what a database integer holds, so that estimates always have room to be booked.
_MAX_TOTAL = 2**62
_NOTHING = (0, 0, 0, 0)


class Entry(NamedTuple):
    at: int
    kind: Kind
    task: str
    context: str | None
    currency: str
    amount_micro: int
    estimated_micro: int
    tokens: int | None
    id: str | None
    reservation: str | None


class Task(NamedTuple):
    """Whose a task is, and what its spend answers to. The owner's own work has no sender."""

    sender: str | None
    context: str | None
    ceiling: Money | None


class Book:
    def __init__(self, database: Database, now: int) -> None:
        self._database = database
        self._today = now // DAY
        self._balances: dict[_Key, Balance] = {}
        self._stored: dict[_Key, Row] = {}
        self._loaded: dict[str, set[str]] = {"task": set(), "context": set(), "day": set(), "all": set()}
        self._shared: dict[str, tuple[Balance, Balance]] = {}
        self._accounts: dict[tuple[str, str | None, str], Account] = {}
        self._tasks: dict[str, Task | None] = {}
        self._active_tasks: set[str] = set()
        self._changed_tasks: dict[str, Task] = {}
        self._entries: list[Row] = []

    def load(self, tasks: Iterable[str], contexts: Iterable[str | None] = ()) -> None:
        """Fetch in bulk what would otherwise be fetched one at a time."""
        names = list(set(tasks).difference(self._tasks))
        self._tasks.update(dict.fromkeys(names))
        wanted = set(contexts)
        for name, sender, context, amount_micro, currency in self._database.rows_for_each(sql.TASKS_BY_ID, names):
            self._tasks[name] = Task(sender, context, None if currency is None else Money(amount_micro, currency))
            wanted.add(context)
        self._active_tasks.update(self._load("task", names))
        if named := [context for context in wanted if context is not None]:
            self._load("context", named)

    def task(self, name: str) -> Task | None:
        if name not in self._tasks:
            self.load([name])
        return self._tasks[name]

    def is_known(self, task: str) -> bool:
        return self.task(task) is not None or task in self._active_tasks

    def put_task(self, name: str, task: Task) -> None:
        if self.task(name) != task:
            self._tasks[name] = self._changed_tasks[name] = task

    def context_of(self, task: str, given: str | None) -> str | None:
        """Spend that names only its task still counts against the context that the task began in."""
        known = None if given else self.task(task)
        return known.context if known else given

    def account(self, task: str, context: str | None, currency: str) -> Account:
        account = self._accounts.get((task, context, currency))
        if account is None:
            if task not in self._tasks:
                self.load([task])
            shared = self._shared.get(currency)
            if shared is None:
                today = self.balance("day", day_name(self._today), currency)
                shared = self._shared[currency] = today, self.balance("all", "", currency)
            of_task = self.balance("task", task, currency)
            of_context = None if context is None else self.balance("context", context, currency)
            account = Account(task, context, currency, of_task, of_context, *shared)
            self._accounts[task, context, currency] = account
        return account

    def balance(self, scope: str, name: str, currency: str) -> Balance:
        if name not in self._loaded[scope]:
            self._load(scope, [name])
        key = scope, name, currency
        balance = self._balances.get(key)
        if balance is None:
            balance = self._balances[key] = Balance()
        return balance

    def entries_by_id(self, ids: Sequence[str]) -> dict[str, Row]:
        return {row[8]: row for row in self._database.rows_for_each(sql.ENTRIES_BY_ID, ids)}

    def has_room(self, account: Account, amount_micro: int) -> bool:
        return account.overall.spent + account.overall.reserved + amount_micro <= _MAX_TOTAL

    def check_room(self, account: Account, amount_micro: int) -> None:
        if not self.has_room(account, amount_micro):
            raise Malformed(
                f"the ledger's total in {account.currency} would pass its limit of 2^62 micro-units", "check the amount"
            )

    def post(
        self,
        kind: Kind,
        account: Account,
        amount_micro: int,
        at: int,
        tokens: int | None = None,
        id: str | None = None,
        reservation: str | None = None,
    ) -> Row:
        """Append an entry, and add it to its task, its context and its UTC day."""
        estimated_micro = amount_micro if kind in ("estimate", "correction") else 0
        currency = account.currency
        day = account.today if at // DAY == self._today else self.balance("day", day_name(at // DAY), currency)
        for balance in (account.of_task, account.of_context, day, account.overall):
            if balance is not None:
                balance.spent += amount_micro
                balance.estimated += estimated_micro
                balance.entries += 1
        row = (
            at,
            kind,
            account.task,
            account.context,
            currency,
            amount_micro,
            estimated_micro,
            tokens,
            id,
            reservation,
        )
        self._entries.append(row)
        return row

    def hold(self, account: Account, change_micro: int) -> None:
        account.of_task.reserved += change_micro
        account.overall.reserved += change_micro
        if account.of_context is not None:
            account.of_context.reserved += change_micro

    def flush(self) -> None:
        stored = self._stored
        rollups = [
            key + totals
            for key, balance in self._balances.items()
            if (totals := (balance.spent, balance.estimated, balance.reserved, balance.entries))
            != stored.get(key, _NOTHING)
        ]
        tasks = [
            (name, sender, context, *(ceiling or (None, None)))
            for name, (sender, context, ceiling) in self._changed_tasks.items()
        ]
        self._database.insert(sql.ADD_ENTRIES, self._entries)
        self._database.insert(sql.PUT_ROLLUPS, rollups)
        self._database.insert(sql.PUT_TASKS, tasks)

    def _load(self, scope: str, names: list[str]) -> list[str]:
        """Returns the names that have a rollup in any currency."""
        loaded = self._loaded[scope]
        names = [name for name in names if name not in loaded]
        loaded.update(names)
        found = []
        for row in self._database.rows_for_each(sql.ROLLUPS_BY_NAME, names, scope):
            key, totals = (scope, row[0], row[1]), row[2:]
            self._stored[key] = totals
            self._balances[key] = Balance(*totals)
            found.append(row[0])
        return found
