from typing import Annotated

import typer

from mesh_cli.agent.files import read_seed
from mesh_cli.commands.console import print_json, say
from mesh_cli.commands.options import AsJson, chosen_home, new_app, open_agent
from mesh_cli.core.errors import Malformed
from mesh_cli.core.keys import public_key
from mesh_cli.core.text import printable

app = new_app()


@app.command()
def init(
    agent_key: Annotated[str | None, typer.Option(metavar="FILE", help="Import the agent's seed.")] = None,
    owner: Annotated[
        str | None, typer.Option(metavar="PUBLIC_KEY", help="Pin an owner whose seed lives elsewhere.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="PUBLIC_KEY", help="Enforce and meter for an agent, without signing as it.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make the agent and owner keys, and pin the owner.

    The first command that needs keys does this for you. It never overwrites a key or changes the pin.

    \b
      mesh init --owner "$(mesh key show owner.seed)"
    """
    seed, signer = (None, None) if agent_key is None else read_seed(agent_key)
    for key, option in ((owner, "--owner"), (agent, "--agent")):
        if key is not None:
            public_key(key, option)
    if signer and agent not in (None, signer.public_key):
        raise Malformed("--agent is not the public key of --agent-key", "give only one of the two")
    existed = chosen_home().exists
    opened = open_agent(agent_seed=seed, agent=agent, owner=owner)
    path = printable(str(opened.home.path))
    if as_json:
        print_json({"agent": opened.public_key, "owner": opened.owner, "home": path})
    else:
        say(
            f"{'Already set up in' if existed else 'Set up'} {path}",
            f"agent  {opened.public_key}",
            f"owner  {opened.owner}",
        )
