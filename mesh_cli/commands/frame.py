from mesh_cli.commands.checking import check_stream
from mesh_cli.commands.options import AsJson, Stream, new_app
from mesh_cli.core.envelope import Envelope, Terms
from mesh_cli.core.frames import envelope_frame

app = new_app()


@app.command()
def frame(file: Stream = "-", as_json: AsJson = False) -> None:
    """Print each envelope's budget on one line.

    Only verified envelopes are framed. No home is needed.

    \b
      mesh frame request.json
    """
    raise check_stream(file, _frame, "budget_line", as_json)


def _frame(envelope: Envelope, terms: Terms, now: int) -> str:
    return envelope_frame(envelope.document, terms.budget, now)
