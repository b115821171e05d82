import json
import os
import select

import pytest
from support import Peer, jsonl, parsed

from mesh_cli.core.documents import MAX_BYTES

LINE = {"task_id": "tâche 😀", "cost_micro": 5}


def outcomes(mesh, stdin, code=0):
    return [(line["line"], line["outcome"]) for line in parsed(mesh("meter", "--json", stdin=stdin, code=code).stdout)]


def answer(process, text):
    process.stdin.write(text)
    process.stdin.flush()
    assert select.select([process.stdout], [], [], 30)[0], "no answer came while the stream was open"
    return process.stdout.readline()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("indent", [None, 0, 2, "\t"])
def test_a_file_as_people_save_it(mesh, encoding, indent):
    document = json.dumps(LINE | {"extra": [{"a": "}"}, {}]}, indent=indent, ensure_ascii=False)
    path = mesh.write("usage", f"\n{document} \n\n{document}".replace("\n", "\r\n").encode(encoding))
    mesh("meter", path)
    assert mesh.spend()["by_task"] == {"tâche 😀": 10}


def test_a_document_wrapped_by_hand(mesh):
    assert outcomes(mesh, '{ "task_id": "t",\n  "cost_micro": 5 }\n' + jsonl(LINE)) == [(1, "booked"), (3, "booked")]


@pytest.mark.parametrize(
    "bad",
    [
        b'{"task_id": "t", "cost',
        b'{"task_id":',
        b"{",
        b"[1, 2]",
        b"\xff\xfe\xfd",
        b'{"task_id": "caf\xe9", "cost_micro": 5}',
        b'{"task_id": "\\ud800", "cost_micro": 5}',
        b'{"task_id": "t", "cost_micro": NaN}',
        b'{"task_id": "t", "cost_micro": 5, "x": ' + b"[" * 128 + b"]" * 128 + b"}",
        b"[" * 100_000,
        b'{"task_id": "t", "cost_micro": 5, "x": "' + b"x" * MAX_BYTES + b'"}',
        b'{"task_id": "t", "cost_micro": 5, "x": "' + "é".encode() * (MAX_BYTES // 2) + b'"}',
        b'{"x": "' + b'\\"' * 1_000_000,
    ],
    ids=lambda line: str(line[:30]),
)
def test_a_bad_line_costs_only_itself(mesh, bad):
    good = jsonl(LINE).encode()
    assert outcomes(mesh, good + bad + b"\n" + good, 2) == [(1, "booked"), (2, "malformed"), (3, "booked")]


def test_bad_lines_in_a_row_are_each_answered(mesh):
    assert outcomes(mesh, '{"a": 1,\nnonsense\n{"b":\n', 2) == [(number, "malformed") for number in (1, 2, 3)]


def test_nesting_up_to_the_limit_is_read(mesh):
    assert outcomes(mesh, '{"task_id": "t", "cost_micro": 5, "x": ' + "[" * 127 + "]" * 127 + "}") == [(1, "booked")]


def test_lines_that_span_reads_keep_their_numbers(mesh):
    mesh.write("usage", jsonl(*[LINE | {"note": "é" * 77}] * 9000))
    booked = parsed(mesh("meter", "usage", "--json").stdout)
    assert [line["line"] for line in booked] == list(range(1, 9001))
    assert mesh.spend()["total_micro"] == 45_000


@pytest.mark.parametrize("command", ["admit", "verify", "frame"])
def test_an_empty_file_is_not_a_success(mesh, command):
    assert "is empty" in mesh(command, mesh.write("request.json", ""), code=2).stderr


def test_admit_as_a_co_process(armed):
    with armed.start("admit", "--json") as process:
        request = Peer().request()
        texts = [jsonl(request), jsonl(request), '{"cut": \n', json.dumps(Peer().request(), indent=2) + "\n"]
        found = [json.loads(answer(process, text))["outcome"] for text in texts]
        assert found == ["accepted", "duplicate", "malformed", "accepted"]
        armed("allowance", "set", "$0")
        assert json.loads(answer(process, jsonl(Peer().request())))["outcome"] == "refused"
    assert process.returncode == 2


def test_meter_as_a_co_process(armed):
    with armed.start("meter") as process:
        assert answer(process, jsonl(LINE)) == "booked $0.000005 to tâche 😀\n"
        assert answer(process, "nonsense\n").startswith("malformed")


@pytest.mark.parametrize("arguments", [("admit",), ("ledger", "show"), ("status", "--json")])
def test_a_closed_pipe_is_neither_success_nor_refusal(armed, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    process = armed.start(*arguments, stdout=writer)
    os.close(writer)
    _, words = process.communicate(jsonl(Peer().request()))
    assert (process.returncode, words.startswith("error: cannot write the output")) == (1, True)
