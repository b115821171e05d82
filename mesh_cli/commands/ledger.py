from typing import Annotated, Any

import click
import typer

from mesh_cli.commands.console import note, print_json, print_lines, say
from mesh_cli.commands.options import AMOUNT, CURRENCY, DAY, AsJson, Cost, Tokens, Ttl, new_app, open_agent
from mesh_cli.core.errors import Malformed, Unavailable
from mesh_cli.core.instants import show_instant
from mesh_cli.core.limits import SCOPES
from mesh_cli.core.text import counted, printable
from mesh_cli.ledger.history import Period

app = new_app("Reserve, settle and read spend.")
ReservationId = Annotated[str, typer.Argument(help="The id of the reservation, or of an admitted request.")]


@app.command()
def show(
    by: Annotated[
        Any, typer.Option(click_type=click.Choice(("day", "task", "context")), help="Show this one table, whole.")
    ] = None,
    since: Annotated[int | None, typer.Option(click_type=DAY, help="The first UTC day, such as 2027-03-01.")] = None,
    until: Annotated[int | None, typer.Option(click_type=DAY, help="The last UTC day.")] = None,
    currency: Annotated[str | None, typer.Option(click_type=CURRENCY, help="The default is the allowance's.")] = None,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print one table as CSV: by day, unless --by is given.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show spend by day, task and context.

    \b
      mesh ledger show
      mesh ledger show --by task --since 2027-03-01 --csv
    """
    from mesh_cli.commands.spending import print_csv, show_spend

    if as_csv and as_json:
        raise Malformed("--csv and --json are both given", "choose one")
    if since is not None and until is not None and since > until:
        raise Malformed("--since is after --until", "swap them")
    period = Period(since, until)
    by = by or ("day" if as_csv else None)
    in_full = SCOPES if as_json or (by is None and period != Period()) else (by,) if by else ()
    spend = open_agent().spend(currency, period, in_full)
    if as_json:
        print_json(spend.to_json())
    elif as_csv:
        print_csv(spend, by)
    else:
        show_spend(spend, by, period)


@app.command()
def reserve(
    amount: Annotated[
        Any, typer.Argument(click_type=AMOUNT, metavar="AMOUNT", help="The most that the work should cost.")
    ],
    task: Annotated[str | None, typer.Option(metavar="ID", help="The default is the reservation's id.")] = None,
    context: Annotated[str | None, typer.Option(metavar="ID", help="The context that the task is part of.")] = None,
    id: Annotated[str | None, typer.Option(metavar="KEY", help="The reservation's id. It makes a retry safe.")] = None,
    ttl: Ttl = None,
    no_allowance: Annotated[
        bool, typer.Option("--no-allowance", help="Go ahead even if no allowance is armed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the allowance, hold the money and print an id.

    A reservation that is not settled or released in time is booked at its full amount.

    \b
      id=$(mesh ledger reserve '$0.30' --task report)
    """
    reserved = open_agent().reserve(amount, task=task, context=context, id=id, ttl=ttl, no_allowance=no_allowance)
    if reserved.state != "open":
        note(f"this id was reserved before and is now {reserved.state}, so nothing is held")
    if as_json:
        print_json(
            {
                "id": reserved.id,
                "task_id": reserved.task,
                "context_id": reserved.context,
                **reserved.amount.to_json(),
                "state": reserved.state,
                "expires_at": show_instant(reserved.expires_at),
            }
        )
    else:
        print_lines([printable(reserved.id)])


@app.command()
def settle(id: ReservationId, tokens: Tokens = None, cost: Cost = None, as_json: AsJson = False) -> None:
    """Close a reservation with the work's real total.

    The total is booked even if it is larger, less what was already metered.

    \b
      mesh ledger settle "$id" --tokens 1200
    """
    settled = open_agent().settle(id, tokens=tokens, cost=cost)
    if as_json:
        cost_micro, currency = settled.cost
        print_json(
            {
                "id": id,
                "state": "settled",
                "task_id": settled.task,
                "cost_micro": cost_micro,
                "currency": currency,
                "stop": settled.stop,
            }
        )
    else:
        say(f"settled {printable(id)} at {settled.cost}")
    if settled.stop:
        note(settled.stop)


@app.command()
def release(id: ReservationId, as_json: AsJson = False) -> None:
    """Close a reservation with no further cost.

    \b
      mesh ledger release "$id"
    """
    open_agent().release(id)
    if as_json:
        print_json({"id": id, "state": "released"})
    else:
        say(f"released {printable(id)}")


@app.command()
def entries(as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False) -> None:
    """Print every entry, oldest first.

    \b
      mesh ledger entries --json
    """
    from mesh_cli.commands.entries import print_entries

    print_entries(open_agent().entry_pages(), as_json)


@app.command()
def verify(as_json: AsJson = False) -> None:
    """Check the file, and recompute every rollup from the entries."""
    agent = open_agent()
    count, faults = agent.audit()
    if as_json:
        print_json({"valid": not faults, "entries": count, "faults": faults})
    if faults:
        raise Unavailable(
            "\n  ".join([f"the ledger {agent.home.ledger} is damaged:", *faults]), "restore it from a backup"
        )
    if not as_json:
        print_lines([f"valid: every rollup agrees with the {counted(count, 'entry', 'entries')}"])


@app.command()
def backup(file: Annotated[str, typer.Argument(help="A file that does not exist yet.")]) -> None:
    """Write a consistent copy of the ledger, even while it is in use.

    The copy holds no keys.

    \b
      mesh ledger backup ledger-copy.db
    """
    if file == "-":
        raise Malformed("a backup cannot go to stdout", "name a file")
    open_agent().backup(file)
    say(f"copied the ledger to {printable(file)}")
