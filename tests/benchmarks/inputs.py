"""Seeded inputs for the benchmark."""

import random

import orjson

from mesh_cli.agent.clock import system_clock
from mesh_cli.core import messages
from mesh_cli.core.budget import new_budget
from mesh_cli.core.envelope import ENTROPY_BYTES, seal
from mesh_cli.core.instants import HOUR, show_seconds
from mesh_cli.core.keys import Signer, seed_from
from mesh_cli.core.money import Money

PLAIN = ["summarise", "the", "case", "law", "on", "anticipatory", "repudiation", "briefly", "please"]
MIXED = ["résumé", "判例", "を要約", "закон", "🙂", "the", "naïve", "שלום", "\n", '"quoted"']


def write_requests(path, agent, count, *, mixed=False):
    """From 100 senders. `mixed` gives longer text that is not ASCII, floats, and a low offer in every tenth."""
    chance = random.Random(1)
    senders = [Signer(seed_from(chance.randbytes(32))) for _ in range(100)]
    with path.open("w") as file:
        for number in range(count):
            now = system_clock()
            text = " ".join(chance.choices(MIXED, k=150) if mixed else chance.choices(PLAIN, k=12))
            offer = Money(1 if mixed and number % 10 == 0 else 2_000_000, "USD")
            budget = new_budget(offer, show_seconds(now + HOUR + number))
            body = messages.request(f"offering-{number % 5}", text, budget, f"context-{chance.randrange(50)}")
            if mixed:
                body["payload"]["config"] = {"temperature": chance.random(), "top_p": 1e-7 if number % 20 else 0.9}
            fields = {"to": agent, **body}
            print(
                seal("request", fields, None, chance.choice(senders), now, chance.randbytes(ENTROPY_BYTES)), file=file
            )


def write_usage(path, count, *, tasks, with_ids=True):
    chance = random.Random(2)
    with path.open("wb") as file:
        for number in range(count):
            task = chance.randrange(tasks) if tasks < count // 10 else number * tasks // count
            line = {"task_id": f"task-{task}", "context_id": f"context-{task % 50}"}
            line["tokens" if number % 2 else "cost_micro"] = chance.randrange(5000)
            if with_ids:
                line["id"] = f"call-{number}"
            file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
