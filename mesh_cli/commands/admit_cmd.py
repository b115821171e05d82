"""`--admit-cmd`: the application's say. The envelope reaches it on stdin, never as shell words."""

import os
import select
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from functools import partial

from mesh_cli.agent.admitting import Review
from mesh_cli.agent.clock import system_clock
from mesh_cli.core.admission import Decision, read_estimate, refuse, refuse_with
from mesh_cli.core.envelope import Envelope
from mesh_cli.core.errors import Malformed
from mesh_cli.core.instants import parse_instant
from mesh_cli.core.money import Money

_SECONDS = 10
_POLL_SECONDS = 0.05
_KEPT_BYTES = 4096
_REFUSES = 3


def review_by(command: str) -> Review:
    if not command.strip():
        # A shell runs an empty command with success, which would admit everything.
        raise Malformed("--admit-cmd is empty", "give a command, or leave the option out")
    return partial(_review, command)


def _review(command: str, envelope: Envelope, quote: Money) -> Decision | None:
    try:
        code, printed = _run(command, f"{envelope.to_line()}\n".encode())
    except subprocess.TimeoutExpired:
        return _broken(f"gave no answer in {_SECONDS} s")
    except OSError as error:
        return _broken(f"could not start: {error.strerror}")
    if code != _REFUSES:
        return _broken(f"exited with {code}") if code else None
    last_line = printed.decode(errors="replace").strip().rpartition("\n")[2]
    try:
        estimate = read_estimate(last_line) if last_line else quote
        if isinstance(estimate, Money):
            return refuse_with(estimate, "--admit-cmd refused it")
        return refuse_with(parse_instant(estimate, system_clock()), "--admit-cmd refused it")
    except Malformed as error:
        return refuse_with(quote, f"--admit-cmd refused it, and printed no estimate: {error}")


def _broken(what: str) -> Decision:
    return refuse("INTERNAL_ERROR", f"--admit-cmd {what}", "The agent could not decide on the request")


def _run(command: str, given: bytes) -> tuple[int, bytes]:
    """Its exit code, and the end of what it printed."""
    deadline = time.monotonic() + _SECONDS
    printed = b""
    # A file, so that a command which never reads its input cannot block us.
    with tempfile.TemporaryFile() as stdin:
        stdin.write(given)
        stdin.seek(0)
        with subprocess.Popen(command, shell=True, stdin=stdin, stdout=subprocess.PIPE, process_group=0) as child:
            output = child.stdout.fileno() if child.stdout else -1
            try:
                # Its exit is the answer, even if something that it started still holds the pipe.
                while time.monotonic() < deadline:
                    ended = child.poll() is not None
                    if select.select([output], [], [], 0 if ended else _POLL_SECONDS)[0]:
                        more = os.read(output, 1 << 20)
                        printed = (printed + more)[-_KEPT_BYTES:]
                        ended = ended or not more
                    if ended:
                        break
                return child.wait(max(0, deadline - time.monotonic())), printed
            finally:
                if child.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(child.pid, signal.SIGKILL)
