from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import typer

from mesh_cli.agent.metering import Receipt
from mesh_cli.commands.console import (
    STDOUT,
    described,
    is_terminal,
    labelled,
    print_json,
    print_json_lines,
    print_lines,
    say,
)
from mesh_cli.commands.options import AsJson, Cost, Tokens, new_app, open_agent
from mesh_cli.commands.streams import Tally, read_batches
from mesh_cli.core.documents import Document
from mesh_cli.core.errors import Conflict, Malformed, MeshError, Refused
from mesh_cli.core.money import show_money
from mesh_cli.core.text import counted, printable
from mesh_cli.core.usage import Usage, read_usage

app = new_app()


@app.command()
def meter(
    file: Annotated[
        str | None, typer.Argument(help="Reports as JSON Lines. With no option either, stdin is read.")
    ] = None,
    task: Annotated[str | None, typer.Option(metavar="ID", help="The task that spent it.")] = None,
    context: Annotated[
        str | None, typer.Option(metavar="ID", help="Its context, if not the one that the task began in.")
    ] = None,
    tokens: Tokens = None,
    cost: Cost = None,
    id: Annotated[str | None, typer.Option(metavar="KEY", help="Makes a retry safe: one id is booked once.")] = None,
    at: Annotated[str | None, typer.Option(metavar="INSTANT", help="When it was spent. The default is now.")] = None,
    as_json: AsJson = False,
) -> None:
    """Book spend to a task, its context and the UTC day.

    What is spent is always booked. Exit 3 then means stop: a ceiling or the task's budget is used up.

    \b
      mesh meter --task report --tokens 1200 --id call-17
      echo '{"task_id": "report", "cost_micro": 250000}' | mesh meter
    """
    if all(given is None for given in (task, context, tokens, cost, id, at)):
        raise _meter_stream("-" if file is None else file, as_json)
    if file is not None:
        raise Malformed("a FILE's lines carry their own task and cost", "give either a FILE or --task")
    if task is None:
        raise Malformed("--task is missing", "name the task that spent it: --task ID")
    receipt = open_agent().meter(task, tokens=tokens, cost=cost, context=context, id=id, at=at)
    if as_json:
        print_json(_outcome(1, receipt))
    else:
        say(_sentence(receipt._replace(stop=None)), *([labelled("stop", receipt.stop, "red")] if receipt.stop else []))
    raise typer.Exit(_exit_code(receipt))


def _meter_stream(path: str, as_json: bool) -> typer.Exit:
    agent, tally = open_agent(), Tally()
    # A person who imports a file wants its sum, and not a line for each of its lines.
    summary = _Summary() if is_terminal(STDOUT) and path != "-" and not as_json else None
    stop = None
    for numbers, documents in read_batches(path, may_be_empty=True):
        results = agent.meter_all(_usages(documents))
        codes = set(map(_exit_code, results))
        tally.add(codes)
        if as_json:
            print_json_lines(map(_outcome, numbers, results))
            continue
        if summary:
            summary.add(results)
        else:
            print_lines(map(_sentence, results))
        if codes != {0}:
            for number, result in zip(numbers, results, strict=True):
                if isinstance(result, MeshError):
                    say(*described(result.at(f"line {number}")))
                elif result.stop and not stop:
                    say(labelled("stop", f"line {number}: {(stop := result.stop)}", "red"))
    if summary:
        print_lines([str(summary)])
    return tally.exit()


def _usages(documents: Sequence[Document | MeshError]) -> list[Usage | MeshError]:
    usages: list[Usage | MeshError] = []
    for document in documents:
        try:
            usages.append(read_usage(document) if isinstance(document, dict) else document)
        except Malformed as error:
            usages.append(error.with_traceback(None))
    return usages


def _exit_code(result: Receipt | MeshError) -> int:
    if isinstance(result, Receipt):
        return Refused.exit_code if result.stop else 0
    return result.exit_code


def _outcome(number: int, result: Receipt | MeshError) -> Document:
    if not isinstance(result, Receipt):
        return {"line": number, "outcome": _fault(result), "reason": str(result)}
    id, task, (cost_micro, currency), duplicate, stop = result
    return {
        "line": number,
        "id": id,
        "outcome": "duplicate" if duplicate else "booked",
        "task_id": task,
        "cost_micro": cost_micro,
        "currency": currency,
        "stop": stop,
    }


def _sentence(result: Receipt | MeshError) -> str:
    if not isinstance(result, Receipt):
        return f"{_fault(result)}: not booked"
    _, task, cost, duplicate, stop = result
    sentence = f"{'already booked' if duplicate else 'booked'} {show_money(*cost)} to {printable(task)}"
    return f"stop: {stop}; {sentence}" if stop else sentence


def _fault(error: MeshError) -> str:
    return "conflict" if isinstance(error, Conflict) else "malformed"


class _Summary:
    def __init__(self) -> None:
        self._lines: Counter[str] = Counter()
        self._booked: Counter[str] = Counter()

    def add(self, results: list[Receipt | MeshError]) -> None:
        for result in results:
            if isinstance(result, Receipt) and not result.duplicate:
                self._booked[result.cost.currency] += result.cost.amount_micro
                self._lines["booked"] += 1
            else:
                self._lines["already booked" if isinstance(result, Receipt) else "not booked"] += 1

    def __str__(self) -> str:
        amounts = " and ".join(show_money(amount, currency) for currency, amount in self._booked.items())
        others = "".join(f"; {count:,} {kind}" for kind, count in self._lines.items() if kind != "booked")
        return f"booked {amounts or 'nothing'} from {counted(self._lines['booked'], 'line')}{others}"
