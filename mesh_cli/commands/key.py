from pathlib import Path
from typing import Annotated

import typer

from mesh_cli.agent.files import read_signer, write_seed
from mesh_cli.commands.console import print_json, print_lines
from mesh_cli.commands.options import AsJson, new_app
from mesh_cli.core.errors import Malformed
from mesh_cli.core.keys import Signer

app = new_app("Make and read seed files.")


@app.command()
def new(file: Annotated[str, typer.Argument(help="Where to write the seed.")], as_json: AsJson = False) -> None:
    """Write a new seed, mode 0600, and print its public key.

    \b
      mesh key new owner.seed
    """
    if file == "-":
        raise Malformed("a seed is never printed", "name a file for it")
    _print(write_seed(Path(file)), as_json)


@app.command()
def show(file: Annotated[str, typer.Argument(help="A seed file.")], as_json: AsJson = False) -> None:
    """Print the public key of a seed.

    \b
      mesh key show owner.seed
    """
    _print(read_signer(file), as_json)


def _print(signer: Signer, as_json: bool) -> None:
    if as_json:
        print_json({"public_key": signer.public_key})
    else:
        print_lines([signer.public_key])
