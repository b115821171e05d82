"""The bodies of the messages that an agent sends, before they are addressed and signed."""

from mesh_cli.core.budget import Budget
from mesh_cli.core.documents import Document
from mesh_cli.core.instants import show_seconds
from mesh_cli.core.money import Money

ACCEPT: Document = {"payload": {"status": "accepted"}}
_RETRYABLE = ("AGENT_OVERLOADED", "INTERNAL_ERROR")


def request(offering: str, text: str, budget: Budget | None, context: str | None) -> Document:
    body: Document = {"payload": {"offering": offering, "input": {"text": text}}}
    if budget is not None:
        body["budget"] = budget.to_json()
    if context is not None:
        body["context_id"] = context
    return body


def result(text: str, cost: Money | None) -> Document:
    return {"payload": {"status": "completed", "output": {"text": text}, **_cost(cost)}}


def failure(text: str, cost: Money | None) -> Document:
    return {"payload": {"status": "failed", **_cost(cost)}, "error": _error("INTERNAL_ERROR", text)}


def refusal(code: str, message: str, details: Document | None = None) -> Document:
    return {"payload": {"status": "failed"}, "error": _error(code, message, details)}


def counter_offer(estimate: Money | int, note: str | None = None) -> Document:
    """A refusal with the price, or the instant, that would do.

    The words are fixed, so that a sender cannot tell a spent allowance from a low offer.
    """
    if isinstance(estimate, Money):
        message = note or "The work does not fit the budget"
        return refusal("BUDGET_INSUFFICIENT", message, {"estimate": estimate.to_json()})
    message = note or "The work cannot be done by the deadline"
    return refusal("DEADLINE_UNMEETABLE", message, {"earliest_completion": show_seconds(estimate)})


def pause(task_id: str, spent: Money, estimate_to_finish: Money) -> Document:
    details = {"spent": spent.to_json(), "estimate_to_finish": estimate_to_finish.to_json()}
    return {
        "task_id": task_id,
        "payload": {"status": "input_required", **_cost(spent)},
        "error": _error("BUDGET_EXHAUSTED", "The budget's ceiling is reached", details),
    }


def _cost(cost: Money | None) -> Document:
    return {} if cost is None else {"cost": cost.to_json()}


def _error(code: str, message: str, details: Document | None = None) -> Document:
    error: Document = {"code": code, "message": message, "retryable": code in _RETRYABLE}
    if details:
        error["details"] = details
    return error
