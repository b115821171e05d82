"""What is acknowledged is on disk, and a ledger that cannot be trusted admits nothing."""

import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support import MESH, Mesh, Peer, jsonl, parsed


def edit_ledger(mesh, statement):
    with closing(sqlite3.connect(mesh.home / "ledger.db", autocommit=True)) as database:
        database.execute(statement)


def system_calls(mesh, *arguments):
    """In order: `w` for a write to the ledger's log, `s` for a sync of it, `p` for printing."""
    trace = mesh.folder / "trace"
    if not shutil.which("strace") or subprocess.run(["strace", "-o", trace, "true"], check=False).returncode:
        pytest.skip("strace cannot run here")
    command = ["strace", "-f", "-y", "-o", trace, "-e", "trace=write,pwrite64,fsync,fdatasync", MESH, *arguments]
    subprocess.run(command, cwd=mesh.folder, env=mesh.env, capture_output=True, check=True)
    kinds = {"w": r"write(64)?\(\d+<[^>]*-wal>", "s": r"sync\(\d+<[^>]*-wal>", "p": r" write\(1<"}
    lines = trace.read_text().splitlines()
    return "".join(kind for line in lines for kind, pattern in kinds.items() if re.search(pattern, line))


@pytest.mark.parametrize(
    "arguments", [("admit", "requests"), ("meter", "usage"), ("reply", "first", "Here"), ("ledger", "reserve", "$0.01")]
)
def test_nothing_is_printed_before_its_commit_is_synced_and_ready_lines_share_one(armed, arguments):
    peer = Peer()
    armed("admit", stdin=jsonl(peer.request(id="first")))
    armed.write("requests", jsonl(*(peer.request() for _ in range(300))))
    armed.write("usage", jsonl(*[{"task_id": "t", "cost_micro": 1}] * 300))
    # The first sync is of the new log's header, and any after the printing is the closing checkpoint's.
    assert re.fullmatch(r"(ws)?w+sp+s*", system_calls(armed, *arguments))


def test_what_was_acknowledged_survives_kill_9(armed):
    request = jsonl(Peer().request())
    for arguments, line in ((("meter",), jsonl({"task_id": "t", "cost_micro": 898_000})), (("admit",), request)):
        with armed.start(*arguments) as process:
            print(line, end="", file=process.stdin, flush=True)
            assert process.stdout.readline()
            process.kill()
    assert "$0.10 left" in armed("ledger", "reserve", "$0.20", code=3).stderr
    assert armed.json("admit", stdin=request, code=3)["outcome"] == "duplicate"


def test_an_import_that_is_killed_can_be_repeated(mesh):
    mesh.write("usage", jsonl(*({"id": f"k{n}", "task_id": "t", "cost_micro": 1} for n in range(30_000))))
    with mesh.start("meter", "usage") as process:
        assert process.stdout.readline()
        process.kill()
    assert 0 < mesh.spend()["total_micro"] < 30_000
    mesh("meter", "usage")
    assert mesh.spend()["total_micro"] == 30_000


@pytest.mark.parametrize("damage", ["empty", "half", "last page", "last byte", "one page", "garbage", "missing"])
def test_a_damaged_ledger_is_never_a_fresh_start(armed, damage):
    armed("meter", "--task", "t", "--cost", "$0.90")
    path = armed.home / "ledger.db"
    whole = path.read_bytes()
    kept = {"empty": 0, "half": len(whole) // 2, "last page": -4096, "last byte": -1, "one page": 4096}
    left = whole[: kept[damage]] if damage in kept else b"x" * len(whole)
    path.write_bytes(left)
    if damage == "missing":
        path.unlink()
    for arguments in (("admit",), ("ledger", "reserve", "$0.01"), ("init",), ("allowance", "set", "$5")):
        done = armed(*arguments, stdin=jsonl(Peer().request()), code=1)
        assert (str(path) in done.stderr, done.stdout) == (True, "")
    assert (path.read_bytes() if path.exists() else None) == (None if damage == "missing" else left)


@pytest.mark.parametrize("pages_lost", [1, 3, 20])
def test_a_ledger_cut_short_beside_the_log_of_a_killed_process(armed, pages_lost):
    armed("meter", stdin=jsonl(*[{"task_id": "t", "cost_micro": 1}] * 5000))
    with armed.start("admit") as process:
        print(jsonl(Peer().request()), end="", file=process.stdin, flush=True)
        assert process.stdout.readline()
        process.kill()
    path = armed.home / "ledger.db"
    path.write_bytes(left := path.read_bytes()[: -4096 * pages_lost])
    assert str(path) in armed("ledger", "reserve", "$0.01", code=1).stderr
    assert path.read_bytes() == left


def test_a_checkpoint_that_was_cut_short_is_not_damage(armed):
    path = armed.home / "ledger.db"
    size = path.stat().st_size
    with armed.start("meter") as process:
        print(jsonl(*[{"task_id": "t", "cost_micro": 1}] * 500), end="", file=process.stdin, flush=True)
        assert all(process.stdout.readline() for _ in range(500))
        process.kill()
    log = (armed.home / "ledger.db-wal").read_bytes()
    armed("status")
    # A crash after the first page was copied from the log leaves a header that counts pages yet to come.
    assert path.stat().st_size > size
    path.write_bytes(path.read_bytes()[:size])
    (armed.home / "ledger.db-wal").write_bytes(log)
    assert armed.spend()["total_micro"] == 500


def test_a_ledger_from_a_later_version_is_refused(armed):
    edit_ledger(armed, "UPDATE head SET schema_version = 2")
    assert "upgrade mesh" in armed("status", code=1).stderr


def test_another_homes_ledger_is_refused(armed):
    other = Mesh(armed.folder, "other")
    other("init")
    shutil.copy(other.home / "ledger.db", armed.home)
    assert "another agent" in armed("admit", stdin=jsonl(Peer().request()), code=1).stderr


def test_the_pin_comes_back_from_the_ledger(armed):
    before = armed.json("status")
    (armed.home / "identity.json").unlink()
    (armed.home / "owner.key").unlink()
    armed("init", "--owner", Peer().key, code=3)
    assert armed.json("status") == before


def test_the_stored_allowance_is_verified_when_it_is_loaded(armed):
    edit_ledger(armed, "UPDATE head SET allowance = replace(allowance, '1000000', '9000000')")
    assert armed.json("allowance", "status")["state"] == "fail_closed"
    armed("ledger", "reserve", "$0.01", code=3)


@pytest.mark.parametrize("statement", ["UPDATE entries SET amount_micro = 0", "DELETE FROM entries"])
def test_entries_are_only_appended(armed, statement):
    armed("meter", "--task", "t", "--cost", "$0.25")
    with pytest.raises(sqlite3.IntegrityError, match="only ever appended"):
        edit_ledger(armed, statement)


@pytest.mark.parametrize(
    ("statement", "says"),
    [
        ("UPDATE rollups SET spent_micro = 1 WHERE scope = 'day'", "the entries come to $0.25"),
        ("DELETE FROM rollups WHERE scope = 'context'", "context 'c'"),
        ("UPDATE rollups SET reserved_micro = 0", "off by -$0.002"),
        ("UPDATE head SET waiting = 0", "inbox"),
    ],
)
def test_verify_finds_a_rollup_that_is_wrong(armed, statement, says):
    armed("meter", "--task", "t", "--context", "c", "--cost", "$0.25")
    armed("admit", stdin=jsonl(Peer().request()))
    assert armed.json("ledger", "verify") == {"valid": True, "entries": 1, "faults": []}
    edit_ledger(armed, statement)
    assert says in armed("ledger", "verify", code=1).stderr


def test_a_backup_taken_while_in_use_restores_everything(armed):
    with armed.start("admit") as process:
        print(jsonl(Peer().request()), end="", file=process.stdin, flush=True)
        assert process.stdout.readline()
        armed("meter", "--task", "t", "--cost", "$0.25")
        armed("ledger", "backup", "copy.db")
    armed("ledger", "backup", "copy.db", code=2)
    before = armed.json("status"), parsed(armed("ledger", "entries", "--json").stdout)
    (armed.folder / "copy.db").replace(armed.home / "ledger.db")
    assert (armed.json("status"), parsed(armed("ledger", "entries", "--json").stdout)) == before
    armed("ledger", "verify")
