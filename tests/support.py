"""The installed command, a clock that tests move, and a peer that signs without the product's code."""

import base64
import binascii
import json
import os
import subprocess
import sys
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

import rfc8785
from nacl.signing import SigningKey, VerifyKey

from mesh_cli.agent.api import Agent
from mesh_cli.agent.home import Home

ROOT = Path(__file__).parent.parent
MESH = str(Path(sys.executable).with_name("mesh"))
ENVELOPE_TAG = b"agentmesh-envelope-v1\n"
MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000


def now_ms():
    return time.time_ns() // 1_000_000


def instant(ms):
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def ms(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def usd(amount_micro):
    return {"amount_micro": amount_micro, "currency": "USD"}


def offer(amount_micro, currency="USD"):
    return {"revision": 0, "cost_ceiling": {"amount_micro": amount_micro, "currency": currency}}


def jsonl(*documents):
    return "".join(json.dumps(document) + "\n" for document in documents)


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def totals(agent):
    total = agent.spend().total
    return total.spent, total.estimated, total.reserved


def check_signature(envelope):
    body = {member: value for member, value in envelope.items() if member != "sig"}
    key = VerifyKey(base64.b32decode(envelope["from"])[1:33])
    key.verify(ENVELOPE_TAG + rfc8785.dumps(body), base64.urlsafe_b64decode(envelope["sig"] + "=="))
    return envelope


class Clock:
    def __init__(self, start="2030-03-01T12:00:00Z"):
        self.now = ms(start)

    def __call__(self):
        return self.now


def open_at(path, clock, **keys):
    home = Home(path)
    return Agent(home, home.open(clock, **keys))


class Peer:
    def __init__(self, clock=now_ms):
        self._key = SigningKey.generate()
        self._clock = clock
        body = b"\xa0" + bytes(self._key.verify_key)
        self.key = base64.b32encode(body + binascii.crc_hqx(body, 0).to_bytes(2, "little")).decode()

    def sign(self, body, tag=ENVELOPE_TAG):
        signature = self._key.sign(tag + rfc8785.dumps(body)).signature
        return {**body, "sig": base64.urlsafe_b64encode(signature).decode().rstrip("=")}

    def request(self, text="Hello", *, offering="chat", tag=ENVELOPE_TAG, **fields):
        body = {
            "v": "0.3.0",
            "id": str(uuid.uuid4()),
            "type": "request",
            "ts": instant(self._clock()),
            "from": self.key,
            "trace": {"trace_id": os.urandom(16).hex(), "span_id": os.urandom(8).hex()},
            "payload": {"offering": offering, "input": {"text": text}},
        }
        return self.sign(body | fields, tag)


class Mesh:
    """Runs the installed command. Every run must exit as expected, with no traceback and no seed."""

    def __init__(self, folder, home="home"):
        self.folder = folder
        self.home = folder / home
        self.env = {name: value for name, value in os.environ.items() if name not in ("MESH_LEDGER", "NO_COLOR")}
        self.env["MESH_HOME"] = str(self.home)

    def __call__(self, *arguments, stdin="", code=0, env=None):
        given = stdin if isinstance(stdin, bytes) else stdin.encode()
        done = subprocess.run(
            [MESH, *map(str, arguments)],
            input=given,
            capture_output=True,
            cwd=self.folder,
            env=self.env | (env or {}),
            timeout=120,
            check=False,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        assert "mesh has a bug" not in done.stderr
        for seed in self.home.glob("*.key"):
            assert seed.read_text()[2:30] not in done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def start(self, *arguments, **streams):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        return subprocess.Popen([MESH, *map(str, arguments)], cwd=self.folder, env=self.env, text=True, **streams)

    def write(self, name, content):
        path = self.folder / name
        text = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def spend(self):
        return self.json("ledger", "show")
