"""The allowance as people read it."""

from mesh_cli.agent.reports import Standing, Status
from mesh_cli.commands.view import LEGEND, Bar, Cell, Styled, View, bold, dim
from mesh_cli.core.money import Money
from mesh_cli.core.policy import ARM_HINT, REARM_HINT


def show_status(status: Status, task: str | None, context: str | None) -> None:
    view, policy = View(), status.policy
    if policy.fault:
        view.line(Styled("Failed closed", "bold red"), ": nothing is admitted, and metering goes on.")
        for line in _capitalised(policy.fault).split("\n"):
            view.line(line)
        view.line(dim(f"To go on, {REARM_HINT}."))
    elif policy.current:
        rate, _, on_exhausted = policy.current.rules
        action = "refuses" if on_exhausted == "refuse" else "asks the owner"
        view.line(Styled("Armed", "bold green"), f" · {rate} per 1,000 tokens · {action} when exhausted")
    else:
        view.line(Styled("Unarmed", "bold yellow"), ": no allowance limits this agent.")
        view.line(dim(f"{_capitalised(ARM_HINT)}."))
    if not status.ceilings:
        return

    view.line()
    rows = [_row(standing, task, context, view.is_terminal) for standing in status.ceilings]
    bars = [Bar(s.spent_micro, s.reserved_micro, s.limit.amount_micro, is_ceiling=True) for s in status.ceilings]
    view.table(("Ceiling", "Limit", "Spent", "Reserved", "Left", *([] if view.is_terminal else ["Binds"])), rows, bars)
    if view.is_terminal:
        view.line()
        view.line(bold("▸"), dim(" binds  "), *LEGEND)
        if not (task or context) and any(limit.scope != "day" and not limit.only for limit in policy.limits):
            view.line(dim("This is what new work has. --task and --context show work under way."))
    for limit, spent_micro, *_ in status.ceilings:
        if spent_micro > limit.amount_micro:
            over = Money(spent_micro - limit.amount_micro, limit.currency)
            view.line(Styled(f"The {limit.title} is overspent by {over}.", "red"))


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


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
    if is_terminal:
        return [bold(f"▸ {name}") if binds else f"  {name}", *amounts]
    return [name, *amounts, "binds" if binds else ""]
