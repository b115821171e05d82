from mesh_cli.commands.checking import check_stream
from mesh_cli.commands.options import AsJson, Stream, new_app
from mesh_cli.core.envelope import Envelope
from mesh_cli.core.text import printable

app = new_app()


@app.command()
def verify(file: Stream = "-", as_json: AsJson = False) -> None:
    """Check each envelope's shape and signature.

    Its age does not matter, and no home is needed.

    \b
      mesh verify request.json
    """
    raise check_stream(file, _summary, "summary", as_json)


def _summary(envelope: Envelope, *_: object) -> str:
    return f"valid {envelope.document['type']} from {envelope.sender}: {printable(envelope.id)}"
