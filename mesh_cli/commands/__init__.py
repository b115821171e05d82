"""The command line: parse, call, print. Each top-level command is the module of the same name."""

import sys

# Typer imports rich if it can, which is most of its start-up time. Views import it when they need it.
if "rich" not in sys.modules:
    sys.modules["rich"] = None  # type: ignore[assignment]
    try:
        import typer  # noqa: F401
    finally:
        del sys.modules["rich"]
