"""Limits on what AI agents spend, kept in a durable ledger. Start with `open_home`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mesh_cli.agent.admitting import Verdict as Verdict
    from mesh_cli.agent.api import Agent as Agent
    from mesh_cli.agent.api import open_home as open_home
    from mesh_cli.agent.metering import Receipt as Receipt
    from mesh_cli.agent.reserving import Reserved as Reserved
    from mesh_cli.core.errors import Conflict as Conflict
    from mesh_cli.core.errors import Malformed as Malformed
    from mesh_cli.core.errors import MeshError as MeshError
    from mesh_cli.core.errors import NeedsOwner as NeedsOwner
    from mesh_cli.core.errors import Refused as Refused
    from mesh_cli.core.errors import Unavailable as Unavailable
    from mesh_cli.core.money import Money as Money

# Loaded on first use, so that a command pays at start-up only for what it needs.
_MODULES = {
    "open_home": "agent.api",
    "Agent": "agent.api",
    "Verdict": "agent.admitting",
    "Receipt": "agent.metering",
    "Reserved": "agent.reserving",
    "Money": "core.money",
    **dict.fromkeys(("MeshError", "Unavailable", "Malformed", "Conflict", "Refused", "NeedsOwner"), "core.errors"),
}
__all__ = list(_MODULES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'mesh_cli' has no attribute '{name}'")
        return getattr(import_module(f"mesh_cli.{_MODULES[name]}"), name)
