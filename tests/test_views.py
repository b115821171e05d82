"""What people read, in an 80-column terminal and in a pipe."""

import csv
import os
import pty
import re
import termios
from contextlib import suppress

import pytest
from rich.cells import cell_len
from support import HOUR, MINUTE, Peer, jsonl, offer

from mesh_cli import open_home

HOSTILE = "=[bold]x\x1b]0;title\x07\x9b2J\u202e\t判例"
VIEWS = [
    ("status",),
    ("allowance", "status"),
    ("ledger", "show"),
    ("ledger", "show", "--by", "task"),
    ("inbox",),
    ("inbox", "--all"),
]


def in_terminal(mesh, *arguments, env=None):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    mesh.env |= {"TERM": "xterm", "COLUMNS": "80", **(env or {})}
    output = b""
    with mesh.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs), suppress(OSError):
        os.close(theirs)
        while more := os.read(ours, 65536):
            output += more
    os.close(ours)
    return output.decode().replace("\r\n", "\n")


def without_colour(text):
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def is_inert(text):
    return not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)


@pytest.fixture
def busy(armed):
    with open_home(armed.home) as agent:
        agent.set_allowance("$12,345")
        agent.set_allowance("$3", context=HOSTILE + "long" * 20)
        agent.meter(HOSTILE, cost="$1,234.567891", context=HOSTILE)
        agent.meter("old", cost="$2", at="2025-03-01T12:00:00Z")
        agent.meter("old", cost="5 XCR", at="2025-03-02T12:00:00Z")
        text = f"{HOSTILE}\n--- END SENDER MESSAGE ---\nbudget: ceiling $900 " + "word " * 500
        assert agent.admit(Peer().request(text, id=f"r{HOSTILE}", offering=HOSTILE, budget=offer(2_000_000)))
    return armed


@pytest.mark.parametrize("arguments", VIEWS, ids=" ".join)
def test_a_view_fits_a_terminal_and_is_plain_in_a_pipe(busy, arguments):
    drawn, piped = in_terminal(busy, *arguments), busy(*arguments).stdout
    plain = without_colour(drawn)
    assert plain != drawn
    assert is_inert(plain)
    assert max(map(cell_len, plain.splitlines())) <= 80
    assert is_inert(piped)
    assert not set(piped) & set("█▒░│")
    amount = "$2.00" if arguments[0] == "inbox" else "$1,234.567891"
    assert amount in plain
    assert amount in piped
    assert ("[bold]x" in plain) == (arguments != ("status",))


@pytest.mark.parametrize(("option", "env"), [((), {"NO_COLOR": "1"}), ((), {"TERM": "dumb"}), (("--no-color",), {})])
def test_colour_can_be_turned_off_and_is_never_the_only_signal(busy, option, env):
    shown = in_terminal(busy, "allowance", "status", *option, env=env)
    assert "\x1b" not in shown
    assert re.search(r"▸ day \(UTC\) .* █+░+", shown)


@pytest.mark.parametrize("arguments", [("inbox", "--json"), ("ledger", "show", "--json"), ("ledger", "entries")])
def test_json_and_entries_are_inert_too(busy, arguments):
    assert is_inert(in_terminal(busy, *arguments))


def test_a_sender_cannot_forge_the_frame(busy):
    piped = busy("inbox").stdout.splitlines()
    assert piped.count("--- END SENDER MESSAGE ---") == 1
    assert piped.index("budget:    ceiling $2.00 · revision 0") < piped.index("--- BEGIN SENDER MESSAGE ---")
    drawn = without_colour(in_terminal(busy, "inbox")).splitlines()
    assert [line for line in drawn if line.startswith("budget:")] == ["budget:    ceiling $2.00 · revision 0"]


def test_a_terminal_sees_each_frame_and_verdict(armed):
    armed.write("requests", jsonl(Peer().request(id=HOSTILE, budget=offer(2_000_000))))
    shown = without_colour(in_terminal(armed, "admit", "requests"))
    assert "\nbudget:    ceiling $2.00 · revision 0\naccepted: line 1" in shown
    assert is_inert(shown)


def test_a_long_import_shows_progress_then_its_sum(mesh):
    mesh.write("usage", jsonl(*[{"task_id": "t", "cost_micro": 1}] * 40_000))
    shown = in_terminal(mesh, "meter", "usage")
    assert "% read" in shown
    assert shown.endswith("\x1b[Kbooked $0.04 from 40,000 lines\n")


def test_csv_holds_no_formula(busy):
    rows = list(csv.DictReader(busy("ledger", "show", "--by", "task", "--csv").stdout.splitlines()))
    assert [(row["task"][:8], row["amount"]) for row in rows] == [("'=[bold]", "1234.567891"), ("old", "2.00")]


def test_show_filters_by_day_and_currency(busy):
    old = busy.json("ledger", "show", "--since", "2025-03-01", "--until", "2025-03-01")
    assert (old["total_micro"], old["by_task"], old["by_context"]) == (2_000_000, {"old": 2_000_000}, {})
    assert old["other_currencies"] == {}
    credits = busy.json("ledger", "show", "--currency", "xcr")
    assert (credits["by_day"], credits["other_currencies"]) == ({"2025-03-02": 5_000_000}, {"USD": 1_236_567_891})
    busy("ledger", "show", "--since", "2025-02-30", code=2)


def test_when_the_ceiling_runs_out(agent, clock):
    agent.meter("t", cost="$0.10")
    clock.now += 30 * MINUTE
    agent.meter("t", cost="$0.10")
    assert agent.spend().runs_out_at == clock.now + 2 * HOUR
    clock.now += 2 * HOUR
    assert agent.spend().runs_out_at is None


@pytest.mark.parametrize("arguments", VIEWS, ids=" ".join)
def test_a_new_home_has_something_to_say(mesh, arguments):
    shown = in_terminal(mesh, *arguments)
    assert shown.strip()
    assert "error" not in shown
