"""Senders choose their own ids, so two may choose the same. `SENDER/ID` tells them apart."""

from mesh_cli.core.keys import PUBLIC_KEY_LENGTH, is_public_key


def qualified(sender: str, name: str) -> str:
    return f"{sender}/{name}"


def split_qualified(text: str) -> tuple[str | None, str]:
    """The sender, if the text names one, and the rest."""
    sender, rest = text[:PUBLIC_KEY_LENGTH], text[PUBLIC_KEY_LENGTH:]
    return (sender, rest[1:]) if rest.startswith("/") and is_public_key(sender) else (None, text)


def is_qualified(text: str) -> bool:
    return len(text) > PUBLIC_KEY_LENGTH and split_qualified(text)[0] is not None
