"""The inbound checks (spec 22), in order.

1. JSON, required fields, version and signature: `envelope.read_envelope` and `envelope.verify`.
2. The pair of sender and id is new: the ledger remembers.
3. to 5. Addressed to us, fresh, and not looping: `reason_to_drop`. The sender hears nothing.
6. and 7. Well-formed terms, and text within the cap: `read_request`. The sender gets a refusal.
8. Fencing, which never refuses: `fence.framed`, wherever the text is shown.
"""

from typing import NamedTuple

from mesh_cli.core.budget import CLOCK_SKEW, Budget
from mesh_cli.core.documents import Document, optional_name
from mesh_cli.core.envelope import Envelope, read_terms
from mesh_cli.core.errors import Malformed, Refused
from mesh_cli.core.fence import sender_input, text_length
from mesh_cli.core.instants import MINUTE, read_instant, show_span
from mesh_cli.core.money import Money

MAX_AGE = 10 * MINUTE
MAX_HOPS = 3
MAX_TEXT = 65_536
# No envelope that was fresh when it arrived is still fresh this long after.
REPLAY_WINDOW = MAX_AGE + CLOCK_SKEW


class TextTooLong(Refused):
    """The protocol's CONTEXT_TOO_LARGE."""


class Request(NamedTuple):
    """A verified request that has passed every inbound check."""

    sender: str
    task_id: str
    context_id: str | None
    budget: Budget | None
    offering: str
    text_length: int

    @property
    def offer(self) -> Money | None:
        return self.budget.ceiling if self.budget else None


def reason_to_drop(envelope: Envelope, agent: str, now: int) -> str | None:
    document = envelope.document
    # 3. A request signed for another agent could otherwise be replayed at us.
    to = document.get("to")
    if to is not None and to != agent:
        return "it is addressed to another agent; `mesh status` shows this one's key"
    # 4. The replay memory is finite, so old envelopes must be worthless.
    try:
        age = now - read_instant(document["ts"], "ts")
    except Malformed as error:
        return str(error)
    if age > MAX_AGE:
        return f"it is stale: signed {show_span(age)} ago, and the limit is 10m; send a new request"
    if age < -CLOCK_SKEW:
        return f"it is dated {show_span(-age)} in the future; check both clocks"
    # 5. Agents that forward to each other must not loop for ever.
    meta = document.get("meta")
    hops = meta.get("hops") if type(meta) is dict else None
    if hops is not None and (type(hops) not in (int, float) or hops > MAX_HOPS):
        return f"meta.hops is not a number up to {MAX_HOPS}, so it may be in a loop"
    if document["type"] != "request":
        return f"its type is {document['type']}, and only a request can be admitted"
    return None


def read_request(envelope: Envelope, max_text: int) -> Request:
    document = envelope.document
    # 6.
    task_id, context_id, budget = read_terms(document)
    offering = read_offering(document)
    # 7.
    length = checked_length(sender_input(document), max_text)
    return Request(envelope.sender, task_id or envelope.id, context_id, budget, offering, length)


def read_offering(document: Document) -> str:
    payload = document.get("payload")
    if type(payload) is not dict:
        return ""
    # Wire 0.2 called it a skill.
    return optional_name(payload.get("offering") or payload.get("skill") or None, "payload.offering") or ""


def checked_length(given: object, max_text: int) -> int:
    length = text_length(given)
    if 0 < max_text < length:
        raise TextTooLong(
            f"the text has {length:,} characters, and the limit is {max_text:,}",
            "shorten it, or raise --max-text at both ends",
        )
    return length
