"""Options that several commands share, and the way to the agent."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import click
import typer

from mesh_cli.agent.clock import system_clock
from mesh_cli.core.errors import Malformed
from mesh_cli.core.instants import parse_day, parse_span
from mesh_cli.core.money import parse_money, read_currency

if TYPE_CHECKING:
    from mesh_cli.agent.api import Agent
    from mesh_cli.agent.home import Home


def new_app(help: str | None = None) -> typer.Typer:
    return typer.Typer(help=help, add_completion=False, rich_markup_mode=None, no_args_is_help=help is not None)


class _Parsed(click.ParamType):
    """A value read by one of the core's parsers, whose error gains the name of the option."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except Malformed as error:
            raise (error.at(param.opts[0]) if isinstance(param, click.Option) else error) from None


AMOUNT = _Parsed("amount", parse_money)
DAY = _Parsed("day", parse_day)
CURRENCY = _Parsed("code", lambda text: read_currency(text.upper(), "the currency"))
# Checked here for the sake of the message, and passed on as typed.
SPAN = _Parsed("span", lambda text: (parse_span(text), text)[1])

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Stream = Annotated[
    str,
    typer.Argument(metavar="[FILE]", help="JSON Lines, or one document. The default, -, is stdin.", show_default=False),
]
Tokens = Annotated[int | None, typer.Option(metavar="N", help="The cost in tokens, priced at the allowance's rate.")]
Cost = Annotated[Any, typer.Option(click_type=AMOUNT, help="The cost in money.")]
Ceiling = Annotated[Any, typer.Option(click_type=AMOUNT, help="The most that the job may cost.")]
Deadline = Annotated[str | None, typer.Option(metavar="TIME", help="When it is due: a span (2h) or an instant.")]
OwnerKey = Annotated[str | None, typer.Option(metavar="FILE", help="The owner's seed, if the home does not hold it.")]
Ttl = Annotated[str | None, typer.Option(click_type=SPAN, help="How long the money is held. The default is 1h.")]
MaxText = Annotated[int, typer.Option(metavar="N", help="The longest text, in characters; 0 for no cap.")]


def shared_options() -> list[click.Parameter]:
    """Accepted before or after any command."""
    return [
        click.Option(
            ["--home"],
            metavar="DIR",
            help="The state folder, in place of $MESH_HOME.",
            expose_value=False,
            callback=_keep_home,
        ),
        click.Option(["--no-color"], is_flag=True, help="Use no colour.", expose_value=False, callback=_no_colour),
    ]


def chosen_home() -> "Home":
    from mesh_cli.agent.home import Home

    return Home(click.get_current_context().meta.get("home"))


def open_agent(*, agent_seed: str | None = None, agent: str | None = None, owner: str | None = None) -> "Agent":
    """Open until the command ends."""
    from mesh_cli.agent.api import Agent

    home = chosen_home()
    ledger = home.open(system_clock, agent_seed=agent_seed, agent=agent, owner=owner)
    return click.get_current_context().with_resource(Agent(home, ledger))


def _keep_home(ctx: click.Context, _: click.Parameter, path: str | None) -> None:
    if path is not None:
        ctx.meta["home"] = path


def _no_colour(_: click.Context, __: click.Parameter, given: bool) -> None:
    if given:
        os.environ["NO_COLOR"] = "1"
