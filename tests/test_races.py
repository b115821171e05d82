"""Many processes and threads get no more than one would."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import Peer, jsonl, parsed

from mesh_cli import Refused, open_home


def together(work, inputs):
    with ThreadPoolExecutor(len(inputs)) as pool:
        return list(pool.map(work, inputs))


def run_all(mesh, commands):
    processes = [mesh.start(*command) for command in commands]
    return [(*process.communicate(), process.returncode) for process in processes]


@pytest.mark.parametrize("line_by_line", [False, True])
def test_eight_processes_offer_1600_requests_at_a_cent_against_a_dollar(armed, line_by_line):
    def offer(requests):
        with armed.start("admit", "--estimate", "$0.01") as process:
            replies = ""
            for request in requests if line_by_line else ():
                print(jsonl(request), end="", file=process.stdin, flush=True)
                replies += process.stdout.readline()
            rest, words = process.communicate("" if line_by_line else jsonl(*requests))
        assert process.returncode == 3
        assert all(line.startswith("refused: ") for line in words.splitlines())
        assert [reply["in_reply_to"] for reply in parsed(replies + rest)] == [request["id"] for request in requests]
        return parsed(replies + rest)

    replies = together(offer, [[Peer().request() for _ in range(200)] for _ in range(8)])
    statuses = Counter(reply["payload"]["status"] for some in replies for reply in some)
    assert statuses == {"accepted": 100, "failed": 1500}
    assert (armed.spend()["reserved_micro"], len(armed.json("inbox"))) == (1_000_000, 100)
    armed("ledger", "verify")


def test_eight_processes_reserve_thirty_cents(armed):
    results = run_all(armed, [("ledger", "reserve", "$0.30")] * 8)
    assert Counter(code for _, _, code in results) == {0: 3, 3: 5}


def test_eight_processes_admit_one_request(armed):
    armed.write("request.json", Peer().request())
    results = run_all(armed, [("admit", "request.json")] * 8)
    assert Counter((code, bool(reply)) for reply, _, code in results) == {(0, True): 1, (3, False): 7}


def test_eight_first_commands_make_one_home_and_lose_no_ceiling(mesh):
    commands = [("allowance", "set", "$1", "--task", f"t{n}", "--per-1k-tokens", "$0.002") for n in range(8)]
    assert [code for _, _, code in run_all(mesh, commands)] == [0] * 8
    assert len(mesh.json("allowance", "status")["ceilings"]) == 8


def test_eight_writers_during_an_import(mesh):
    mesh.write("usage", jsonl(*({"task_id": f"t{n % 500}", "cost_micro": 1} for n in range(100_000))))
    with (mesh.folder / "out").open("w") as out, mesh.start("meter", "usage", stdout=out) as importing:
        results = run_all(mesh, [("meter", "--task", "t0", "--cost", "$1")] * 8)
    assert [importing.returncode, *(code for _, _, code in results)] == [0] * 9
    assert mesh.spend()["total_micro"] == 8_100_000
    mesh("ledger", "verify")


def test_opening_a_home_twice_in_one_process_keeps_its_locks(armed):
    with open_home(armed.home) as first:
        first.meter("t", cost="$0.10")
        open_home(armed.home).close()
        # Had the locks been dropped, this process would take itself for the last and delete the log in use.
        armed("meter", "--task", "t", "--cost", "$0.10")
        assert (armed.home / "ledger.db-wal").exists()
        first.meter("t", cost="$0.10")
        assert armed.spend()["total_micro"] == 300_000


def test_threads_share_one_agent(agent):
    def spend(_):
        done = 0
        for _ in range(50):
            try:
                with agent.reserve("$0.01", task="shared") as reserved:
                    reserved.meter(cost="$0.004")
                    reserved.settle(cost="$0.01")
                done += 1
            except Refused:
                agent.status()
        return done

    assert sum(together(spend, range(8))) == 100
    assert agent.spend().total.spent == 1_000_000
