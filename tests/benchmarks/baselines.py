"""What each path is compared with: the least work that the same job could be."""

import sqlite3
import time
from contextlib import closing
from itertools import batched

import orjson
from nacl.signing import SigningKey

EMPTY_TYPER_APP = """
import typer

app = typer.Typer()

@app.command()
def one() -> None: ...

@app.command()
def two() -> None: ...

app()
"""


def verify_and_sign(requests):
    """Seconds for one verification and one signature of each line, on one core."""
    key = SigningKey.generate()
    signed = [key.sign(line) for line in requests.read_bytes().splitlines()]
    reply = b"x" * 450
    start = time.perf_counter()
    for message in signed:
        key.verify_key.verify(message)
        key.sign(reply)
    return time.perf_counter() - start


def parse_and_insert(usage, path):
    """Seconds to parse each line and insert it into a table with no index, 4,096 to a commit."""
    with closing(_database(path)) as database, usage.open("rb") as file:
        start = time.perf_counter()
        for lines in batched(map(orjson.loads, file), 4096, strict=False):
            rows = [(n.get("id"), n["task_id"], n["context_id"], n.get("tokens", n.get("cost_micro"))) for n in lines]
            database.execute("BEGIN IMMEDIATE")
            database.executemany("INSERT INTO bare VALUES (?, ?, ?, ?)", rows)
            database.execute("COMMIT")
        return time.perf_counter() - start


def commits(count, path):
    with closing(_database(path)) as database:
        start = time.perf_counter()
        for number in range(count):
            database.execute("BEGIN IMMEDIATE")
            database.execute("INSERT INTO bare VALUES ('id', 'task', 'context', ?)", (number,))
            database.execute("COMMIT")
        return time.perf_counter() - start


def _database(path):
    database = sqlite3.connect(path, isolation_level=None)
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = FULL")
    database.execute("PRAGMA fullfsync = ON")
    database.execute("CREATE TABLE bare (id, task, context, amount)")
    return database
