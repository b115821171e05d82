"""`ledger show` as people and spreadsheets read it."""

import csv
import io

from mesh_cli.agent.reports import Spend
from mesh_cli.commands.console import write
from mesh_cli.commands.view import Bar, Cell, Styled, View, bold, dim
from mesh_cli.core.instants import show_clock, show_distance, utc_day
from mesh_cli.core.limits import Balance, Scope
from mesh_cli.core.money import Money, show_decimal
from mesh_cli.core.text import counted, spreadsheet_cell
from mesh_cli.ledger.history import Period

_OVERVIEW_ROWS = {"day": 7, "task": 5, "context": 5}
_MOST_ROWS_IN_A_TERMINAL = 200


def print_csv(spend: Spend, by: Scope) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow((by, "currency", "amount", "amount_micro", "estimated_micro"))
    writer.writerows(
        (spreadsheet_cell(name), spend.currency, show_decimal(balance.spent), balance.spent, balance.estimated)
        for name, balance in spend.by[by].items()
        if balance.entries
    )
    write(text.getvalue())


def show_spend(spend: Spend, by: Scope | None, period: Period) -> None:
    view = View()
    _headline(view, spend, period)
    scopes: tuple[Scope, ...] = (by,) if by else ("day", "task", "context")
    for scope in scopes:
        if spend.by[scope]:
            view.line()
            _table(view, spend, scope, is_overview=by is None, is_latest=by is None and period == Period())
    if spend.other_currencies:
        view.line()
        others = ", ".join(str(Money(amount, currency)) for currency, amount in spend.other_currencies.items())
        view.line(f"Also spent: {others} ", dim("(see --currency)"))


def _headline(view: View, spend: Spend, period: Period) -> None:
    total, currency = spend.total, spend.currency
    ends = "".join(
        f" {word} {utc_day(day)}" for word, day in zip(period._fields, period, strict=True) if day is not None
    )
    parts = (("of it estimated", total.estimated), ("reserved", total.reserved))
    view.line(
        bold(f"{Money(total.spent, currency)} spent"),
        ends or " in all",
        *(f" · {Money(amount, currency)} {what}" for what, amount in parts if amount),
    )
    if spend.day_ceiling is None or (period.until is not None and utc_day(period.until) < utc_day(spend.now)):
        return
    limit, spent, _, remaining, _ = spend.day_ceiling
    today = f"Today {Money(spent, currency)} of {Money(limit.amount_micro, currency)}"
    if not remaining:
        view.line(today, " · ", Styled("nothing is left until 00:00 UTC", "red"))
        return
    view.line(today, f" · {Money(remaining, currency)} left")
    if spend.runs_out_at is not None:
        when = f"{show_clock(spend.runs_out_at, spend.now)} ({show_distance(spend.runs_out_at, spend.now)})"
        view.line(Styled(f"At the present rate it runs out at {when}.", "yellow"))
    elif spent:
        view.line(dim("At the present rate it lasts the day."))


def _table(view: View, spend: Spend, scope: Scope, *, is_overview: bool, is_latest: bool) -> None:
    balances = list(spend.by[scope].items())
    if scope == "day":
        balances.reverse()
    elif not is_latest:
        balances.sort(key=lambda pair: -pair[1].spent)
    most = len(balances)
    if view.is_terminal:
        most = _OVERVIEW_ROWS[scope] if is_overview else _MOST_ROWS_IN_A_TERMINAL
    shown = balances[:most]
    extras = [part for part in ("estimated", "reserved") if any(getattr(balance, part) for _, balance in shown)]
    largest = max(balance.spent + balance.reserved for _, balance in shown)

    def row(name: str, balance: Balance) -> list[Cell]:
        amounts = [Money(amount, spend.currency) if (amount := getattr(balance, part)) else None for part in extras]
        return [name, Money(balance.spent, spend.currency), *amounts]

    bars = [Bar(balance.spent, balance.reserved, largest) for _, balance in shown]
    title = "Day (UTC)" if scope == "day" else f"Latest {scope}s" if is_latest else scope.title()
    view.table((title, "Spent", *(part.title() for part in extras)), [row(*pair) for pair in shown], bars)
    if len(balances) > most:
        how = f"--by {scope}" if is_overview else "a pipe or --csv"
        view.line(dim(f"and {counted(len(balances) - most, f'more {scope}')}; {how} shows them"))
