"""Tagged signatures: the tag, a line feed, then the canonical JSON of a document without its `sig`."""

from base64 import urlsafe_b64decode, urlsafe_b64encode

from nacl.bindings import crypto_sign_open
from nacl.exceptions import BadSignatureError

from mesh_cli.core.canonical import canonical
from mesh_cli.core.documents import Document
from mesh_cli.core.keys import Signer, raw_public_key

ENVELOPE_TAG = b"agentmesh-envelope-v1\n"
ALLOWANCE_TAG = b"agentmesh-allowance-v1\n"
_SIGNATURE_LENGTH = 86


def signed_part(document: Document) -> bytes:
    body = document.copy()
    body.pop("sig", None)
    return canonical(body)


def sign(tag: bytes, body: bytes, signer: Signer) -> str:
    return _encode(signer.sign(tag + body))


def verifies(tag: bytes, body: bytes, signature: str, public_key: str) -> bool:
    key = raw_public_key(public_key)
    if key is None or len(signature) != _SIGNATURE_LENGTH:
        return False
    try:
        raw = urlsafe_b64decode(signature + "==")
        # Base64 decoders are lenient, but a signature has one spelling.
        if _encode(raw) != signature:
            return False
        crypto_sign_open(raw + tag + body, key)
    except (ValueError, BadSignatureError):
        return False
    return True


def with_signature(body: bytes, signature: str) -> str:
    """One line of JSON: exactly what was signed, then its `sig`."""
    return f'{body[:-1].decode()},"sig":"{signature}"}}'


def _encode(signature: bytes) -> str:
    return urlsafe_b64encode(signature)[:_SIGNATURE_LENGTH].decode()
