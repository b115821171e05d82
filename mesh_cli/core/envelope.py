"""The signed envelope (spec 5.2). Only `verify` makes an `Envelope`, so holding one proves its signature."""

import re
from typing import NamedTuple

from mesh_cli.core.budget import Budget, read_budget
from mesh_cli.core.canonical import canonical
from mesh_cli.core.documents import Document, name, wrong
from mesh_cli.core.errors import Refused
from mesh_cli.core.instants import read_instant, show_instant
from mesh_cli.core.keys import Signer, public_key
from mesh_cli.core.signatures import ENVELOPE_TAG, sign, signed_part, verifies, with_signature
from mesh_cli.core.text import quoted

WIRE_VERSION = "0.3.0"
# Short enough that SENDER/ID is still a valid name.
_LONGEST_ID = 192
ENTROPY_BYTES = 34
_TYPES = ("request", "respond", "emit")
_TRACE_ID = re.compile(r"[0-9a-f]{32}").fullmatch
_SPAN_ID = re.compile(r"[0-9a-f]{16}").fullmatch
_TASK_ID = r"[A-Za-z0-9_-]{1,128}"


class Unverified(NamedTuple):
    """An envelope with its required fields in place, and the bytes that its signature must cover."""

    document: Document
    body: bytes


class Envelope(NamedTuple):
    id: str
    sender: str
    signature: str
    document: Document
    body: bytes

    def to_line(self) -> str:
        """What was verified, and not the text that arrived, which another parser might read otherwise."""
        return with_signature(self.body, self.signature)


class Terms(NamedTuple):
    """The optional fields that say which work an envelope is about, and on what budget."""

    task_id: str | None
    context_id: str | None
    budget: Budget | None


def read_envelope(document: Document) -> Unverified:
    get = document.get
    version = get("v")
    if type(version) is not str:
        raise wrong("v", 'a version such as "0.3.0"', version, "give an envelope, as `mesh request` prints")
    if version.partition(".")[0] != "0":
        raise Refused(f"INVALID_VERSION: the wire version is {quoted(version)}", "send version 0.3.0")
    name(get("id"), "id", _LONGEST_ID)
    if get("type") not in _TYPES:
        raise wrong("type", "request, respond or emit", get("type"))
    if type(get("ts")) is not str:
        raise wrong("ts", "an RFC 3339 instant", get("ts"))
    public_key(get("from"), "from")
    _check_trace(get("trace"))
    if type(get("sig")) is not str:
        raise wrong("sig", "the sender's signature", get("sig"), "have the sender sign the envelope")
    return Unverified(document, signed_part(document))


def verify(unverified: Unverified) -> Envelope:
    document, body = unverified
    sender, signature = document["from"], document["sig"]
    if not verifies(ENVELOPE_TAG, body, signature, sender):
        raise Refused(
            "IDENTITY_MISMATCH: the signature does not match the envelope",
            "it was changed after signing, or signed by a key other than `from`; get a new one from the sender",
        )
    return Envelope(document["id"], sender, signature, document, body)


def read_terms(document: Document) -> Terms:
    task_id, context_id = document.get("task_id"), document.get("context_id")
    if task_id is not None and (type(task_id) is not str or not re.fullmatch(_TASK_ID, task_id)):
        raise wrong("task_id", "1 to 128 letters, digits, hyphens or underscores", task_id)
    if context_id is not None:
        name(context_id, "context_id")
    return Terms(task_id, context_id, read_budget(document["budget"]) if "budget" in document else None)


def check_whole(envelope: Envelope) -> Terms:
    """The rest of an envelope's shape, for a reader that does not go on to the inbound checks."""
    document = envelope.document
    read_instant(document["ts"], "ts")
    if document.get("to") is not None:
        public_key(document["to"], "to")
    return read_terms(document)


def uuid7(now: int, entropy: bytes) -> str:
    time, random = f"{now:012x}", entropy.hex()
    return f"{time[:8]}-{time[8:]}-7{random[:3]}-{'89ab'[entropy[9] & 3]}{random[3:6]}-{random[6:18]}"


def seal(kind: str, fields: Document, parent: Document | None, signer: Signer, now: int, entropy: bytes) -> str:
    """A signed envelope on one line. A reply continues its parent's trace."""
    trace = {
        "trace_id": parent["trace"]["trace_id"] if parent else entropy[18:].hex(),
        "span_id": entropy[10:18].hex(),
        "parent_span_id": parent["trace"]["span_id"] if parent else None,
    }
    body = canonical(
        {
            "v": WIRE_VERSION,
            "id": uuid7(now, entropy[:10]),
            "type": kind,
            "ts": show_instant(now),
            "from": signer.public_key,
            "trace": trace,
            **fields,
        }
    )
    return with_signature(body, sign(ENVELOPE_TAG, body, signer))


def seal_reply(request: Document, body: Document, signer: Signer, now: int, entropy: bytes) -> str:
    return seal("respond", {"to": request["from"], "in_reply_to": request["id"], **body}, request, signer, now, entropy)


def _check_trace(trace: object) -> None:
    if type(trace) is not dict:
        raise wrong("trace", "an object with trace_id and span_id", trace)
    trace_id, span_id = trace.get("trace_id"), trace.get("span_id")
    if type(trace_id) is not str or not _TRACE_ID(trace_id):
        raise wrong("trace.trace_id", "32 lowercase hex digits", trace_id)
    if type(span_id) is not str or not _SPAN_ID(span_id):
        raise wrong("trace.span_id", "16 lowercase hex digits", span_id)
