from typing import Annotated

import typer

from mesh_cli.commands.console import STDERR, is_terminal, labelled, note, say, write_json
from mesh_cli.commands.inputs import one_stdin, read_text
from mesh_cli.commands.options import Cost, Tokens, new_app, open_agent
from mesh_cli.commands.streams import read_batches
from mesh_cli.core.admission import read_estimate
from mesh_cli.core.documents import Document
from mesh_cli.core.errors import Malformed, MeshError
from mesh_cli.core.money import Money

app = new_app()


@app.command()
def reply(
    id: Annotated[str, typer.Argument(help="The request's id or the start of it, or - for the request on stdin.")],
    text: Annotated[str | None, typer.Argument(help="The result, the failure or a note; - for stdin.")] = None,
    tokens: Tokens = None,
    cost: Cost = None,
    refuse_budget: Annotated[
        str | None,
        typer.Option(metavar="ESTIMATE", help="Refuse a queued request, with the price or time that would do."),
    ] = None,
    fail: Annotated[bool, typer.Option("--fail", help="The work failed, and TEXT says why.")] = False,
) -> None:
    """Print the signed answer to a request, and settle it.

    --tokens or --cost is the work's total, so only what was not metered is booked. With neither, the
    work costs what it metered or, if it metered nothing, its estimate.

    \b
      mesh reply 0198c0 'Here it is' --tokens 123457
      mesh reply - --refuse-budget '$5' < request.json
      mesh reply 0198c0 --fail 'The source is offline'
    """
    one_stdin(id, text)
    if refuse_budget is not None and (fail or tokens is not None or cost is not None):
        raise Malformed("a refusal means that no work was done", "leave out --fail, --tokens and --cost")
    if refuse_budget is None and text is None:
        raise Malformed("the text is missing", "mesh reply ID 'the result' --tokens N")
    request = _request_on_stdin() if id == "-" else id
    words = None if text is None else read_text(text)
    agent = open_agent()
    if refuse_budget is None:
        answer = agent.reply(request, words or "", tokens=tokens, cost=cost, failed=fail)
    elif isinstance(estimate := read_estimate(refuse_budget), Money):
        answer = agent.refuse(request, price=estimate, note=words)
    else:
        answer = agent.refuse(request, earliest=estimate, note=words)

    write_json(f"{answer.line}\n")
    if answer.estimated:
        note(f"no cost was given, so it is booked at its estimate, {answer.cost}; `mesh ledger settle` corrects that")
    elif answer.cost and is_terminal(STDERR):
        say(labelled("settled", str(answer.cost), "green"))
    if answer.stop:
        note(answer.stop)


def _request_on_stdin() -> Document:
    documents = (document for batch in read_batches("-") for document in batch.documents)
    request = next(documents, None)
    if isinstance(request, MeshError):
        raise request.at("stdin")
    if request is None or next(documents, None) is not None:
        raise Malformed("stdin must hold exactly one request", "give one, or name it by its id")
    return request
