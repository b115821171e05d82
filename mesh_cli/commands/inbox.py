from collections.abc import Iterator
from itertools import batched, islice
from typing import Annotated

import orjson
import typer

from mesh_cli.agent.clock import system_clock
from mesh_cli.agent.reports import Waiting
from mesh_cli.commands.console import print_lines, say, write, write_json
from mesh_cli.commands.options import AsJson, new_app, open_agent
from mesh_cli.commands.view import Styled, View, bold, dim
from mesh_cli.core.fence import fenced, sender_input, sender_text
from mesh_cli.core.inbound import read_offering
from mesh_cli.core.instants import show_distance
from mesh_cli.core.text import counted, printable

app = new_app()
_SHOWN_IN_A_TERMINAL = 20
_MOST_LINES = 8
_PER_WRITE = 16
_RESERVATION_NOTES = {
    "lapsed": "its reservation lapsed and was charged as an estimate; a reply corrects that",
    "expired": "its reservation expired, so nothing is held: check `mesh allowance status`",
    "released": "its reservation was released, so nothing is held",
    "settled": "its cost is settled",
}


@app.command()
def inbox(
    limit: Annotated[int | None, typer.Option(min=0, metavar="N", help="Show only the oldest N.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="In a terminal too, show every request and its whole text.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the requests that wait for a reply.

    Each budget frame stands outside the fence around the sender's text.

    \b
      mesh inbox
      mesh inbox --json --limit 1
    """
    agent = open_agent()
    if as_json:
        _print_json(islice(agent.inbox(), limit))
        return
    waiting, view = agent.status().waiting, View()
    if not waiting:
        say("The inbox is empty.")
    elif not view.is_terminal:
        for requests in batched(islice(agent.inbox(), limit), _PER_WRITE, strict=False):
            print_lines(line for request in requests for line in _plain(request))
    else:
        limit = _SHOWN_IN_A_TERMINAL if limit is None and not everything else limit
        view.line(bold(f"{counted(waiting, 'request')} waiting"), dim(", oldest first" if waiting > 1 else ""))
        for request in islice(agent.inbox(), limit):
            _show(view, request, None if everything else _MOST_LINES)
        view.line()
        if limit is not None and waiting > limit:
            view.line(f"{waiting - limit:,} more; `mesh inbox --all` shows them.")
        view.line(dim("Answer with `mesh reply ID TEXT --tokens N`. The start of an id is enough."))


def _print_json(requests: Iterator[Waiting]) -> None:
    """One list, written as it is read."""
    opening = "["
    for some in batched(requests, _PER_WRITE, strict=False):
        write_json(opening + b",\n".join(orjson.dumps(request.to_json()) for request in some).decode())
        opening = ",\n"
    write("[]\n" if opening == "[" else "]\n")


def _plain(request: Waiting) -> list[str]:
    note = _RESERVATION_NOTES.get(request.reservation)
    return [
        f"id:        {printable(request.id)}",
        f"state:     {request.state}" + (f" ({note})" if note else ""),
        *([f"task:      {printable(request.task)}"] if request.task != request.id else []),
        request.budget_line,
        *("\t".join(map(printable, line.split("\t"))) for line in request.text.split("\n")),
        "",
    ]


def _show(view: View, request: Waiting, most_lines: int | None) -> None:
    document = request.envelope
    about = (
        ("offering", read_offering(document)),
        ("context", document.get("context_id")),
        ("task", request.task if request.task != request.id else None),
    )
    view.line()
    view.line(
        Styled(request.id, "bold cyan"), f"  {request.state} ", dim(show_distance(request.received_at, system_clock()))
    )
    view.line(dim("from:      "), document["from"])
    for label, value in about:
        if value:
            view.line(dim(f"{label}:".ljust(11)), value)
    label, _, budget = request.budget_line.partition(" ")
    view.line(dim(f"{label} "), Styled(budget, "red" if "overdue" in budget else ""))
    if note := _RESERVATION_NOTES.get(request.reservation):
        view.line(Styled(f"note:      {note}", "yellow"))
    view.quotation("sender's text, unverified", fenced(sender_text(sender_input(document))), most_lines)
