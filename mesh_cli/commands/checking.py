"""The loop that `verify` and `frame` share: one line of output for each sound envelope."""

from collections.abc import Callable

import typer

from mesh_cli.agent.clock import system_clock
from mesh_cli.agent.verifying import verify_all
from mesh_cli.commands.console import described, print_json_lines, print_lines, say
from mesh_cli.commands.streams import Tally, read_batches
from mesh_cli.core.documents import Document
from mesh_cli.core.envelope import Envelope, Terms, check_whole
from mesh_cli.core.errors import MeshError

type Describe = Callable[[Envelope, Terms, int], str]


def check_stream(path: str, describe: Describe, member: str, as_json: bool) -> typer.Exit:
    """`member` is the JSON key for what `describe` returns."""
    tally = Tally()
    for numbers, documents in read_batches(path):
        now = system_clock()
        answers: list[Document] = []
        faults: list[str] = []
        for number, envelope in zip(numbers, verify_all(documents), strict=True):
            try:
                if isinstance(envelope, MeshError):
                    raise envelope
                text = describe(envelope, check_whole(envelope), now)
                answers.append(
                    {"line": number, "valid": True, "id": envelope.id, "from": envelope.sender, member: text}
                )
            except MeshError as error:
                tally.add([error.exit_code])
                answers.append({"line": number, "valid": False, "reason": str(error)})
                faults += described(error.at(f"line {number}"))
        if as_json:
            print_json_lines(answers)
        else:
            print_lines(answer[member] for answer in answers if answer["valid"])
            say(*faults)
    return tally.exit()
