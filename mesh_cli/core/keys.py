"""Ed25519 keys written as NATS user nkeys. No message here repeats its input, which may be a seed."""

import base64
from binascii import crc_hqx
from functools import lru_cache

from nacl.bindings import crypto_sign, crypto_sign_seed_keypair

from mesh_cli.core.errors import Malformed

PUBLIC_KEY_LENGTH = 56
_SEED_LENGTH = 58
_PUBLIC_PREFIX = b"\xa0"
_SEED_PREFIX = b"\x95\x00"


class Signer:
    """A secret key. Its repr shows only the public half."""

    __slots__ = ("_secret", "public_key")

    def __init__(self, seed: str) -> None:
        raw = _decode(seed, _SEED_PREFIX) if len(seed) == _SEED_LENGTH else None
        if raw is None:
            raise Malformed(
                "it holds a public key, not a seed" if is_public_key(seed) else "it does not hold a valid seed",
                "a seed is 58 characters and starts with SU; `mesh key new FILE` makes one",
            )
        public, self._secret = crypto_sign_seed_keypair(raw)
        self.public_key = _encode(_PUBLIC_PREFIX, public)

    def __repr__(self) -> str:
        return f"Signer({self.public_key})"

    def sign(self, message: bytes) -> bytes:
        return crypto_sign(message, self._secret)[:64]


def seed_from(entropy: bytes) -> str:
    return _encode(_SEED_PREFIX, entropy)


def is_public_key(text: str) -> bool:
    return len(text) == PUBLIC_KEY_LENGTH and raw_public_key(text) is not None


def public_key(value: object, field: str) -> str:
    if type(value) is str and is_public_key(value):
        return value
    if value is None:
        cause = "is missing"
    elif type(value) is str and value.startswith("SU"):
        cause = "is a secret seed, where a public key belongs"
    elif type(value) is str and len(value) == PUBLIC_KEY_LENGTH and value.startswith("U"):
        cause = "has a wrong checksum, so the key was mistyped"
    else:
        cause = "is not a public key"
    raise Malformed(
        f"{field} {cause}",
        "a public key is 56 characters and starts with U; `mesh status` and `mesh key show FILE` print one",
    )


@lru_cache(maxsize=4096)
def raw_public_key(text: str) -> bytes | None:
    return _decode(text, _PUBLIC_PREFIX)


def _encode(prefix: bytes, raw: bytes) -> str:
    body = prefix + raw
    return base64.b32encode(body + crc_hqx(body, 0).to_bytes(2, "little")).decode().rstrip("=")


def _decode(text: str, prefix: bytes) -> bytes | None:
    try:
        raw = base64.b32decode(text + "=" * (-len(text) % 8))[len(prefix) : -2]
    except ValueError:
        return None
    return raw if len(raw) == 32 and _encode(prefix, raw) == text else None
