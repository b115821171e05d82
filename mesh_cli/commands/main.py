"""The entry point: finds the command, and turns every failure into a message and an exit code."""

import gc
import os
import re
import sys
from importlib import import_module
from typing import NoReturn

import click
import typer

from mesh_cli.commands.console import report
from mesh_cli.commands.options import shared_options
from mesh_cli.core.errors import Malformed, MeshError, Unavailable
from mesh_cli.core.money import QUOTING_HINT
from mesh_cli.core.text import printable

COMMANDS = (
    *("init", "status", "key", "allowance"),
    *("budget", "request", "verify", "frame", "admit", "inbox", "reply"),
    *("meter", "ledger"),
)
_HELP = """Limits on what AI agents spend, kept in a durable ledger.

\b
  mesh allowance set '$10.00' --per-1k-tokens '$0.0015'
  mesh request self 'Summarise the case law' --ceiling '$2' | mesh admit
  mesh inbox

\b
Exit codes: 0 done, 1 could not run, 2 bad input, 3 refused,
4 waiting for the owner.
"""
_SETTINGS = {"help_option_names": ["-h", "--help"]}
_INTERRUPTED = 130


class _Root(click.Group):
    """Imports only the command that was asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command = typer.main.get_command(import_module(f"mesh_cli.commands.{cmd_name}").app)
        for each in (command, *getattr(command, "commands", {}).values()):
            each.params.extend(shared_options())
        return command


def root() -> click.Command:
    group = _Root("mesh", help=_HELP, params=shared_options(), context_settings=_SETTINGS)
    return click.version_option(package_name="mesh-cli", message="mesh %(version)s")(group)


def main() -> NoReturn:
    # Batches make many objects that are in no cycle, and the default threshold would scan them often.
    gc.freeze()
    gc.set_threshold(100_000)
    try:
        code = _run()
    except MeshError as error:
        report(error)
        code = error.exit_code
    # Output is unbuffered and the ledger is closed, so tearing the interpreter down would only cost time.
    os._exit(code)


def _run() -> int:
    try:
        return int(root().main(prog_name="mesh", standalone_mode=False) or 0)
    except MeshError:
        raise
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        raise Malformed(printable(error.format_message()), _usage_hint(error)) from None
    except click.Abort:
        return _INTERRUPTED
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise Unavailable(f"{place}{error.strerror}", "check the path, its permissions and the disk") from None
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        raise Unavailable(
            f"mesh has a bug: {printable(repr(error))}", "run it again with PYTHONDEVMODE=1, and report what it prints"
        ) from None


def _usage_hint(error: click.UsageError) -> str:
    if isinstance(error, click.NoSuchOption) and re.fullmatch(r"-[0-9.$€£]", error.option_name):
        return "an amount cannot be negative; put -- before any text that starts with a hyphen"
    wants_money = isinstance(error, click.MissingParameter) and error.param and error.param.name == "amount"
    if wants_money or re.search(r"'--(ceiling|cost|price|estimate|per-1k-tokens)' requires", error.message):
        return QUOTING_HINT
    return f"see `{error.ctx.command_path if error.ctx else 'mesh'} --help`"
