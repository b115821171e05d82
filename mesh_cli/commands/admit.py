from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import orjson
import typer

from mesh_cli.agent.admitting import Review, Verdict, screen
from mesh_cli.agent.clock import system_clock
from mesh_cli.commands.console import STDERR, is_terminal, labelled, note, print_json_lines, say, write_json
from mesh_cli.commands.options import AMOUNT, SPAN, MaxText, Stream, Ttl, new_app, open_agent
from mesh_cli.commands.streams import Tally, read_ahead, read_batches
from mesh_cli.core.documents import Document
from mesh_cli.core.frames import budget_frame
from mesh_cli.core.inbound import MAX_TEXT
from mesh_cli.core.text import shortened

app = new_app()
_COLOURS = {0: "green", 4: "yellow"}


@app.command()
def admit(
    file: Stream = "-",
    price: Annotated[
        Any, typer.Option(click_type=AMOUNT, help="What the agent charges. The offer must cover it.")
    ] = None,
    estimate: Annotated[Any, typer.Option(click_type=AMOUNT, help="What the work should cost the owner.")] = None,
    eta: Annotated[str | None, typer.Option(click_type=SPAN, help="How long the work takes.")] = None,
    admit_cmd: Annotated[
        str | None, typer.Option(metavar="CMD", help="A shell command with the last word: exit 0 admits, 3 refuses.")
    ] = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Admit only this sender. May be repeated.")
    ] = None,
    inbox: Annotated[
        bool, typer.Option("--inbox", help="Queue with no accept, so that a reply can still refuse.")
    ] = False,
    ttl: Ttl = None,
    max_text: MaxText = MAX_TEXT,
    as_json: Annotated[bool, typer.Option("--json", help="Print exactly one outcome for every input.")] = False,
) -> None:
    """Accept or refuse signed requests.

    Each request gets the inbound checks, then is judged against its own budget and the allowance. Admitted
    work is reserved and waits in the inbox. The signed accept or refusal is printed once it is on disk.

    \b
      mesh admit request.json
      mesh admit --price '$0.25' --eta 10m --json < requests.jsonl
    """
    agent = open_agent()
    conditions = agent.conditions(price, estimate, eta, allow, inbox, ttl, max_text)
    review: Review | None = None
    batches = read_batches(file)
    if admit_cmd is not None:
        from mesh_cli.commands.admit_cmd import review_by

        review, batches = review_by(admit_cmd), read_batches(file, most=1)
    # Read now, so that a home which cannot sign says so before any input is taken.
    _ = agent.signer
    if agent.policy.state == "unarmed":
        note("no allowance is armed, so only each request's own budget is judged")

    tally = Tally()
    for numbers, screened in read_ahead(batches, partial(screen, max_text=conditions.max_text)):
        verdicts = agent.admit_all(screened, conditions, review)
        tally.add({verdict.exit_code for verdict in verdicts})
        if as_json:
            print_json_lines(map(_outcome, numbers, verdicts))
        else:
            write_json("".join([f"{v.line}\n" for v in verdicts if v.line and v.outcome != "duplicate"]))
            say(*_words(numbers, verdicts))
    raise tally.exit()


def _outcome(number: int, verdict: Verdict) -> Document:
    outcome: Document = {"line": number, "id": verdict.id, "outcome": verdict.outcome, "reason": verdict.reason}
    if verdict.task is not None:
        outcome["task_id"] = verdict.task
    if verdict.line is not None:
        outcome["envelope"] = orjson.Fragment(verdict.line)
    return outcome


def _words(numbers: tuple[int, ...], verdicts: list[Verdict]) -> Iterator[str]:
    """A person sees every frame and verdict. A log gets only what was not admitted."""
    everything, now = is_terminal(STDERR), system_clock()
    for number, verdict in zip(numbers, verdicts, strict=True):
        if everything and verdict.request is not None:
            yield budget_frame(verdict.request.budget, now)
        if everything or not verdict:
            which = f"line {number}" + (f", {shortened(verdict.id)}" if verdict.id else "")
            yield labelled(verdict.outcome, f"{which}: {verdict.reason}", _COLOURS.get(verdict.exit_code, "red"))
