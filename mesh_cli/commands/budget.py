from typing import Annotated

import typer

from mesh_cli.agent.clock import system_clock
from mesh_cli.commands.console import note, print_json, print_lines
from mesh_cli.commands.inputs import read_document
from mesh_cli.commands.options import AsJson, Ceiling, Deadline, new_app
from mesh_cli.core.budget import Budget, new_budget, read_typed_budget
from mesh_cli.core.errors import Malformed, MeshError
from mesh_cli.core.frames import budget_frame
from mesh_cli.core.instants import parse_time

app = new_app("Write and check a requester's budget block.")


@app.command()
def new(ceiling: Ceiling = None, deadline: Deadline = None) -> None:
    """Print a block at revision 0.

    \b
      mesh budget new --ceiling '$2' --deadline 2h > budget.json
    """
    if ceiling is None and deadline is None:
        raise Malformed("the budget limits nothing", "give --ceiling, --deadline or both")
    _print(new_budget(ceiling, _instant(deadline)))


@app.command()
def revise(
    file: Annotated[str, typer.Argument(help="The current block, or - for stdin.")],
    ceiling: Ceiling = None,
    no_ceiling: Annotated[bool, typer.Option("--no-ceiling", help="Drop the ceiling.")] = False,
    deadline: Deadline = None,
    no_deadline: Annotated[bool, typer.Option("--no-deadline", help="Drop the deadline.")] = False,
) -> None:
    """Print the next revision.

    A revision replaces the whole budget, so the axis that you do not name is restated.

    \b
      mesh budget revise budget.json --ceiling '$6'
    """
    for axis, given, dropped in (("ceiling", ceiling, no_ceiling), ("deadline", deadline, no_deadline)):
        if given is not None and dropped:
            raise Malformed(f"--{axis} and --no-{axis} contradict each other", "give one of them")
    if ceiling is None and deadline is None and not no_ceiling and not no_deadline:
        raise Malformed("there is nothing to revise", "give --ceiling, --deadline, --no-ceiling or --no-deadline")
    current = read_document(file, read_typed_budget)
    kept_ceiling = None if ceiling or no_ceiling else current.ceiling
    kept_deadline = None if deadline or no_deadline else current.deadline
    revised = new_budget(ceiling or kept_ceiling, _instant(deadline) or kept_deadline, current.revision + 1)
    for axis, kept in (("ceiling", kept_ceiling), ("deadline", kept_deadline)):
        if kept:
            note(f"kept the {axis} of {kept}; --no-{axis} drops it")
    _print(revised)


@app.command()
def check(
    file: Annotated[
        str, typer.Argument(metavar="[FILE]", help="A block. The default, -, is stdin.", show_default=False)
    ] = "-",
    as_json: AsJson = False,
) -> None:
    """Check a block.

    \b
      mesh budget check budget.json
    """
    try:
        budget = read_document(file, read_typed_budget)
    except MeshError as error:
        if as_json:
            print_json({"valid": False, "faults": [error.cause]})
        raise
    if as_json:
        print_json({"valid": True, "faults": [], "budget": budget.to_json()})
    else:
        print_lines([budget_frame(budget, system_clock())])


def _instant(typed: str | None) -> str | None:
    return None if typed is None else parse_time(typed, system_clock())


def _print(budget: Budget) -> None:
    if budget.is_overdue(system_clock()):
        note("the deadline has already passed")
    print_json(budget.to_json())
