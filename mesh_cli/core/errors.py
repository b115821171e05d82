"""Every failure that the product reports: a cause, a next step and an exit code."""

from typing import Self

from mesh_cli.core.text import without_seeds


class MeshError(Exception):
    exit_code = 1

    def __init__(self, cause: str, hint: str = "") -> None:
        self.cause = without_seeds(cause)
        self.hint = without_seeds(hint)
        super().__init__(self.cause)

    def __str__(self) -> str:
        return f"{self.cause} ({self.hint})" if self.hint else self.cause

    def at(self, place: str) -> Self:
        """Say where the fault is: a file, a line or a field."""
        self.cause = f"{without_seeds(place)}: {self.cause}"
        return self


class Unavailable(MeshError):
    """The home or its ledger cannot be used."""


class Malformed(MeshError):
    """The input does not have the shape that it must."""

    exit_code = 2


class Conflict(Malformed):
    """An id was used before, for other content."""


class Refused(MeshError):
    """A limit, a signature or a protocol rule says no."""

    exit_code = 3


class NeedsOwner(Refused):
    """The allowance has no room, and its owner wants to be asked."""

    exit_code = 4
