from typing import Annotated

import typer

from mesh_cli.commands.console import note, write_json
from mesh_cli.commands.inputs import one_stdin, read_document, read_text
from mesh_cli.commands.options import Ceiling, Deadline, MaxText, new_app, open_agent
from mesh_cli.core.budget import read_typed_budget
from mesh_cli.core.errors import Malformed
from mesh_cli.core.inbound import MAX_TEXT

app = new_app()


@app.command()
def request(
    target: Annotated[str, typer.Argument(help="The responder's public key, or self.")],
    text: Annotated[str, typer.Argument(help="What to ask, or - for stdin.")],
    offering: Annotated[str, typer.Option(metavar="NAME", help="The kind of work.")] = "chat",
    ceiling: Ceiling = None,
    deadline: Deadline = None,
    budget: Annotated[str | None, typer.Option(metavar="FILE", help="Take the budget from a block.")] = None,
    context: Annotated[str | None, typer.Option(metavar="ID", help="Group it with related work.")] = None,
    max_text: MaxText = MAX_TEXT,
) -> None:
    """Print a signed request.

    It can be admitted for ten minutes.

    \b
      mesh request self 'Summarise this' --ceiling '$2' --deadline 2h
    """
    one_stdin(text, budget)
    if budget is not None:
        if ceiling is not None or deadline is not None:
            raise Malformed("--budget is the whole budget", "leave out --ceiling and --deadline, or --budget")
        revision, ceiling, deadline, _ = read_document(budget, read_typed_budget)
        if revision:
            note(f"the block is revision {revision}, and a new request starts again at 0")
    line = open_agent().request(
        target,
        read_text(text),
        offering=offering,
        ceiling=ceiling,
        deadline=deadline,
        context=context,
        max_text=max_text,
    )
    write_json(f"{line}\n")
