"""The allowance as people read it."""

from mesh_cli.agent.reports import Standing, Status
from mesh_cli.commands.view import LEGEND, Bar, Cell, Styled, View, bold, dim
from mesh_cli.core.money import Money
from mesh_cli.core.policy import ARM_HINT, REARM_HINT


def show_status(status: Status, task: str | None, context: str | None) -> None:
    view, policy = View(), status.policy
    if policy.fault:
        view.line(Styled("Failed closed", "bold red"), ": nothing is admitted, and metering goes on.")
        for line in policy.fault.split("\n"):
            view.line(line)
        view.line(dim(f"To go on, {REARM_HINT}."))
    elif policy.newest and status.ceilings:
        rate, _, on_exhausted = policy.newest.rules
        action = "refuses" if on_exhausted == "refuse" else "asks the owner"
        view.line(Styled("Armed", "bold green"), f" · {rate} per 1,000 tokens · {action} when exhausted")
    else:
        view.line(Styled("Unarmed", "bold yellow"), ": no allowance limits this agent.")
        view.line(dim(f"{ARM_HINT[0].upper()}{ARM_HINT[1:]}."))
    if not status.ceilings:
        return

    view.line()
    rows = [_row(standing, task, context, view.is_terminal) for standing in status.ceilings]
    view.table(("Ceiling", "Limit", "Spent", "Reserved", "Left", "", *([] if view.is_terminal else ["Binds"])), rows)
    view.line()
    if view.is_terminal:
        view.line(bold("▸"), dim(" binds  "), *LEGEND)
    for limit, spent_micro, *_ in status.ceilings:
        if spent_micro > limit.amount_micro:
            over = Money(spent_micro - limit.amount_micro, limit.currency)
            view.line(Styled(f"The {limit.title} is overspent by {over}.", "red"))


def _row(standing: Standing, task: str | None, context: str | None, is_terminal: bool) -> list[Cell]:
    limit, spent, reserved, remaining, binds = standing
    if limit.scope == "day":
        name = "day (UTC)"
    elif limit.only:
        name = f"{limit.scope} {limit.only}"
    else:
        chosen = task if limit.scope == "task" else context
        name = f"each {limit.scope}" + (f": {chosen}" if chosen else "")
    amounts = [Money(amount, limit.currency) for amount in (limit.amount_micro, spent, reserved, remaining)]
    bar = Bar(spent, reserved, limit.amount_micro, is_ceiling=True)
    if is_terminal:
        return [bold(f"▸ {name}") if binds else f"  {name}", *amounts, bar]
    return [name, *amounts, bar, "binds" if binds else ""]
