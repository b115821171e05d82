"""`ledger entries`, written a page at a time."""

from collections.abc import Iterable

from mesh_cli.commands.console import STDOUT, is_terminal, print_json_lines, print_lines, say
from mesh_cli.core.documents import Document
from mesh_cli.core.instants import show_instant
from mesh_cli.core.money import show_money
from mesh_cli.core.text import printable
from mesh_cli.ledger.book import Entry

_TITLES = ("Seq", "Time (UTC)", "Kind", "Amount", "Task", "Context", "Id")


def print_entries(pages: Iterable[list[tuple[int, Entry]]], as_json: bool) -> None:
    layout = _aligned if is_terminal(STDOUT) else "\t".join
    is_first = True
    for page in pages:
        if as_json:
            print_json_lines(_document(seq, entry) for seq, entry in page)
        else:
            print_lines(map(layout, [_TITLES] * is_first + [_cells(seq, entry) for seq, entry in page]))
        is_first = False
    if is_first and not as_json:
        say("The ledger has no entries.")


def _document(seq: int, entry: Entry) -> Document:
    return {
        "seq": seq,
        "at": show_instant(entry.at),
        "kind": entry.kind,
        "task_id": entry.task,
        "context_id": entry.context,
        "amount_micro": entry.amount_micro,
        "currency": entry.currency,
        "estimated": entry.estimated_micro > 0,
        "tokens": entry.tokens,
        "id": entry.id,
        "reservation": entry.reservation,
    }


def _cells(seq: int, entry: Entry) -> tuple[str, ...]:
    amount = show_money(entry.amount_micro, entry.currency)
    names = (printable(name or "") for name in (entry.task, entry.context, entry.id))
    return str(seq), show_instant(entry.at), entry.kind, amount, *names


def _aligned(cells: Iterable[str]) -> str:
    _, time, kind, amount, task, context, _ = cells
    when = time if time == _TITLES[1] else f"{time[:10]} {time[11:19]}"
    return f"{when:<19} {kind:<10} {amount:>11}  {task}" + (f" ({context})" if context else "")
