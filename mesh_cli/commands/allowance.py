from typing import TYPE_CHECKING, Annotated, Any

import click
import typer

from mesh_cli.agent.clock import system_clock
from mesh_cli.agent.files import read_signer
from mesh_cli.commands.console import STDIN, is_terminal, note, print_json, print_lines, say
from mesh_cli.commands.inputs import one_stdin, read_bytes, read_document, title
from mesh_cli.commands.options import AMOUNT, CURRENCY, AsJson, OwnerKey, chosen_home, new_app, open_agent
from mesh_cli.core.allowance import Allowance, FaultyAllowance, sign_allowance, verify_allowance
from mesh_cli.core.documents import Document, parse_file
from mesh_cli.core.errors import Malformed, MeshError, Refused
from mesh_cli.core.instants import show_instant
from mesh_cli.core.limits import SCOPES
from mesh_cli.core.money import QUOTING_HINT

if TYPE_CHECKING:
    from mesh_cli.agent.api import Agent

app = new_app("Set, sign and read the owner's limits.")

Scope = Annotated[
    Any, typer.Option(click_type=click.Choice(SCOPES), help="What the ceiling covers. The default is day.")
]
OnlyTask = Annotated[str | None, typer.Option(metavar="ID", help="Narrow the ceiling to this task.")]
OnlyContext = Annotated[str | None, typer.Option(metavar="ID", help="Narrow the ceiling to this context.")]
File = Annotated[str, typer.Argument(help="An allowance document, or - for stdin.")]


class _OnExhausted(click.Choice[str]):
    def normalize_choice(self, choice: str, ctx: click.Context | None) -> str:
        # The document spells it ask_owner, and people copy that.
        return choice.replace("_", "-")


@app.command("set")
def set_(
    amount: Annotated[
        Any, typer.Argument(click_type=AMOUNT, metavar="[AMOUNT]", help="The ceiling, such as '$10'.")
    ] = None,
    scope: Scope = None,
    task: OnlyTask = None,
    context: OnlyContext = None,
    per_1k_tokens: Annotated[
        Any, typer.Option(click_type=AMOUNT, help="What 1,000 tokens cost. Needed the first time.")
    ] = None,
    on_exhausted: Annotated[
        Any,
        typer.Option(click_type=_OnExhausted(("refuse", "ask_owner")), help="What to do with work that does not fit."),
    ] = None,
    file: Annotated[str | None, typer.Option("--file", metavar="FILE", help="Arm a document signed elsewhere.")] = None,
    key: OwnerKey = None,
    as_json: AsJson = False,
) -> None:
    """Add or replace one ceiling, then sign and arm.

    The other ceilings are kept, and so is the spend.

    \b
      mesh allowance set '$10.00' --per-1k-tokens '$0.0015'
      mesh allowance set '$0.50' --scope task
      mesh allowance set --file allowance.json
    """
    if file is not None:
        if any(given is not None for given in (amount, scope, task, context, per_1k_tokens, on_exhausted, key)):
            raise Malformed("--file arms a signed document as it is", "give it with no amount or other option")
        raw = read_bytes(file)
        agent = open_agent()
        try:
            agent.arm(raw)
        except (Malformed, Refused) as error:
            raise error.at(title(file)) from None
    else:
        if amount is None and (not (per_1k_tokens or on_exhausted) or scope or task or context):
            raise Malformed("the amount is missing", QUOTING_HINT)
        owner = None if key is None else read_signer(key)
        # A new home that made an owner of its own would then refuse this key for good.
        agent = open_agent(owner=owner.public_key if owner and not chosen_home().exists else None)
        agent.set_allowance(
            amount,
            scope=scope,
            task=task,
            context=context,
            per_1k_tokens=per_1k_tokens,
            on_exhausted=on_exhausted,
            key=owner,
        )
    _confirm(agent, as_json)


@app.command()
def sign(file: File, key: Annotated[str, typer.Option(metavar="FILE", help="The owner's seed.")]) -> None:
    """Check a document and print it signed. Needs no home.

    It fills in owner_key. updated_at becomes now if it is missing or the document was already signed.

    \b
      mesh allowance sign draft.json --key owner.seed > allowance.json
    """
    one_stdin(file, key)
    owner = read_signer(key)

    def signed(draft: Document) -> Document:
        allowance = sign_allowance(draft, owner, system_clock())
        if draft.get("owner_key") not in (None, "", owner.public_key):
            note(f"owner_key was another key, and is now {owner.public_key}")
        return allowance.to_json()

    print_json(read_document(file, signed))


@app.command()
def verify(file: File, as_json: AsJson = False) -> None:
    """Check a document's shape and signature. Needs no home.

    This shows who signed it, not that a home trusts that key.

    \b
      mesh allowance verify allowance.json
    """
    raw = read_bytes(file)
    try:
        allowance = verify_allowance(parse_file(raw))
    except MeshError as error:
        if as_json:
            print_json(
                {"valid": False, "faults": error.faults if isinstance(error, FaultyAllowance) else [error.cause]}
            )
        raise error.at(title(file)) from None
    if as_json:
        print_json({"valid": True, "faults": [], "agent": allowance.agent, "owner": allowance.owner})
    else:
        print_lines(_summary(allowance))


@app.command()
def status(
    task: Annotated[str | None, typer.Option(metavar="ID", help="Show what is left for this task.")] = None,
    context: Annotated[str | None, typer.Option(metavar="ID", help="Show what is left for this context.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what is spent, reserved and left under each ceiling.

    \b
      mesh allowance status --context research
    """
    found = open_agent().status(task=task, context=context)
    if as_json:
        print_json(found.to_json())
    else:
        from mesh_cli.commands.standings import show_status

        show_status(found, task, context)


app.command("show", hidden=True)(status)


@app.command()
def clear(
    scope: Annotated[
        Any, typer.Option(click_type=click.Choice(SCOPES), help="Remove only the ceiling with this scope.")
    ] = None,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Remove only the ceiling for this task.")] = None,
    context: Annotated[str | None, typer.Option(metavar="ID", help="Remove only the ceiling for this context.")] = None,
    currency: Annotated[
        str | None, typer.Option(click_type=CURRENCY, help="That ceiling's currency, if not the rate's.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    key: OwnerKey = None,
    as_json: AsJson = False,
) -> None:
    """Remove the allowance, or one ceiling. The ledger is kept.

    \b
      mesh allowance clear --scope task --yes
    """
    agent = open_agent()
    owner = agent.owner_signer(key)
    whole = all(given is None for given in (scope, task, context, currency))
    if not yes:
        if not is_terminal(STDIN):
            raise Malformed("this removes a limit, and there is no terminal to ask at", "add --yes")
        if not click.confirm("Remove every ceiling?" if whole else "Remove this ceiling?", err=True):
            raise Refused("nothing was removed")
    if whole:
        agent.clear_allowance(key=owner)
    else:
        agent.clear_ceiling(scope=scope, task=task, context=context, currency=currency, key=owner)
    _confirm(agent, as_json)


def _confirm(agent: "Agent", as_json: bool) -> None:
    found = agent.status()
    if as_json:
        print_json(found.to_json())
    elif found.policy.current:
        say(f"Armed: {found.policy.current.rules}")
    else:
        say("Cleared: no allowance is armed, and the ledger is kept.")


def _summary(allowance: Allowance) -> list[str]:
    return [
        f"valid: {allowance.rules}",
        f"agent    {allowance.agent}",
        f"owner    {allowance.owner}",
        f"updated  {show_instant(allowance.updated_at)}",
    ]
