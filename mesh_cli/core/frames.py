"""The one-line budget frame. It is built from checked numbers and dates, never from a sender's words."""

import re

from mesh_cli.core.budget import Budget
from mesh_cli.core.documents import Document
from mesh_cli.core.instants import read_instant, show_clock, show_distance, show_span
from mesh_cli.core.money import read_money

_LABEL = "budget:    "
_REFUSALS = ("BUDGET_INSUFFICIENT", "DEADLINE_UNMEETABLE")
_STATUSES = ("accepted", "working", "input_required", "completed", "failed", "canceled", "rejected")


def budget_frame(budget: Budget | None, now: int) -> str:
    return _LABEL + " · ".join(_budget_parts(budget, now) or ["no budget"])


def envelope_frame(document: Document, budget: Budget | None, now: int) -> str:
    news = _reply_parts(document, now) if document["type"] == "respond" else []
    return _LABEL + " · ".join([*news, *_budget_parts(budget, now)] or ["no budget"])


def _budget_parts(budget: Budget | None, now: int) -> list[str]:
    if budget is None:
        return []
    parts = [] if budget.ceiling is None else [f"ceiling {budget.ceiling}"]
    if budget.due is not None:
        overdue = budget.is_overdue(now)
        distance = f"overdue by {show_span(now - budget.due)}" if overdue else show_distance(budget.due, now)
        parts.append(f"due {show_clock(budget.due, now)} ({distance})")
    return [*parts, f"revision {budget.revision}"]


def _reply_parts(document: Document, now: int) -> list[str]:
    payload, error = _member(document, "payload"), _member(document, "error")
    details, code = _member(error, "details"), error.get("code")
    if code == "BUDGET_EXHAUSTED":
        spent = _money(details, "spent", "spent {}")
        return [f"paused ({code})", *spent, *_money(details, "estimate_to_finish", "{} more to finish")]
    if code in _REFUSALS:
        return [f"refused ({code})", *_money(details, "estimate", "estimate {}"), *_earliest(details, now)]
    cost = _money(payload, "cost", "cost {}")
    if error:
        is_code = type(code) is str and re.fullmatch(r"[A-Z_]{1,40}", code)
        return [f"failed ({code})" if is_code else "failed", *cost]
    return [payload["status"], *cost] if payload.get("status") in _STATUSES else cost


def _member(document: Document, member: str) -> Document:
    value = document.get(member)
    return value if type(value) is dict else {}


def _money(document: Document, member: str, phrase: str) -> list[str]:
    return [phrase.format(read_money(document[member], member))] if document.get(member) is not None else []


def _earliest(details: Document, now: int) -> list[str]:
    if details.get("earliest_completion") is None:
        return []
    instant = read_instant(details["earliest_completion"], "earliest_completion")
    return [f"earliest completion {show_clock(instant, now)}"]
