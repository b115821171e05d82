"""The budget block: the most that a requester will pay for one job, and when it is due."""

from typing import NamedTuple

from mesh_cli.core.documents import Document, check_spelling, whole_number, wrong
from mesh_cli.core.errors import Malformed
from mesh_cli.core.instants import MINUTE, SECOND, read_instant
from mesh_cli.core.money import Money, read_money

CLOCK_SKEW = 5 * MINUTE
_AXES = ("cost_ceiling", "deadline")
_MEMBERS = frozenset({"revision", *_AXES})


class Budget(NamedTuple):
    revision: int
    ceiling: Money | None
    deadline: str | None
    due: int | None

    def to_json(self) -> Document:
        return _block(self.revision, self.ceiling, self.deadline)

    def is_overdue(self, now: int) -> bool:
        """Past only by a whole second more than the allowed clock skew (spec 7.7)."""
        return self.due is not None and now - self.due >= CLOCK_SKEW + SECOND

    def supersedes(self, current: "Budget") -> bool:
        """A revision replaces the whole budget, and the first writer wins a tie."""
        return self.revision > current.revision


def new_budget(ceiling: Money | None, deadline: str | None, revision: int = 0) -> Budget:
    return read_budget(_block(revision, ceiling, deadline))


def read_budget(block: object) -> Budget:
    if type(block) is not dict:
        raise wrong("budget", "an object", block)
    revision = whole_number(block.get("revision"), "budget.revision")
    for axis in _AXES:
        if axis in block and block[axis] is None:
            raise Malformed(f"budget.{axis} is null", "leave out an axis that has no limit")
    ceiling, deadline = block.get("cost_ceiling"), block.get("deadline")
    if ceiling is None and deadline is None:
        raise Malformed("the budget limits nothing", "give it a ceiling (cost_ceiling), a deadline or both")
    return Budget(
        revision,
        None if ceiling is None else read_money(ceiling, "budget.cost_ceiling"),
        deadline,
        None if deadline is None else read_instant(deadline, "budget.deadline"),
    )


def read_typed_budget(block: Document) -> Budget:
    """The wire ignores unknown members, but in a person's own file a misspelt axis is a lost limit."""
    if "budget" in block and "revision" not in block:
        raise Malformed("it holds a budget inside another document", "take the block out with `jq .budget`")
    check_spelling(block, _MEMBERS)
    return read_budget(block)


def _block(revision: int, ceiling: Money | None, deadline: str | None) -> Document:
    block: Document = {"revision": revision}
    if ceiling is not None:
        block["cost_ceiling"] = ceiling.to_json()
    if deadline is not None:
        block["deadline"] = deadline
    return block
