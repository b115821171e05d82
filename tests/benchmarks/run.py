"""Times each path beside its baseline, in one run, and prints the ratios.

python tests/benchmarks/run.py [--scale 0.1] [admit meter api one-shot history memory]
"""

import argparse
import compileall
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import baselines
import inputs

import mesh_cli

MESH = Path(sys.executable).with_name("mesh")
# Run from a small parent, since a child's peak memory is never reported as less than its parent's.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))"""


class Bench:
    def __init__(self, folder, scale, rounds):
        self.scale, self.rounds = scale, rounds
        self._paths = (folder / str(number) for number in itertools.count())
        self._seed = self.path()
        self.agent = subprocess.check_output([MESH, "key", "new", self._seed], text=True).strip()

    def path(self):
        return next(self._paths)

    def size(self, count):
        return max(10, int(count * self.scale))

    def home(self):
        home = self.path()
        self.mesh(home, "init", "--agent-key", self._seed)
        with mesh_cli.open_home(home) as agent:
            for scope in ("day", "task", "context"):
                agent.set_allowance("$1,000,000", scope=scope, per_1k_tokens="$0.0015")
        return home

    def requests(self, count, **options):
        inputs.write_requests(path := self.path(), self.agent, count, **options)
        return path

    def usage(self, count, **options):
        inputs.write_usage(path := self.path(), count, **options)
        return path

    def mesh(self, home, *arguments, expect=0):
        return timed([MESH, "--home", home, *arguments], expect)

    def compare(self, title, ours, theirs, *, count=None, target="", rounds=None):
        """The two take turns, and the median ratio is shown: of rates if there is a count, else of times."""
        pairs = [(ours(), theirs()) for _ in range(rounds or self.rounds)]
        mine, base = (statistics.median(times) for times in zip(*pairs, strict=True))
        ratio = statistics.median(a / b for a, b in pairs)
        if count:
            show(title, f"{count / mine:,.0f}/s", f"{count / base:,.0f}/s", f"{1 / ratio:.2f}x rate", target)
        else:
            show(title, f"{mine * 1000:.0f} ms", f"{base * 1000:.0f} ms", f"{ratio:.2f}x time", target)


def timed(command, expect=0):
    start = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
    if done.returncode != expect:
        sys.exit(f"{command} exited with {done.returncode}: {done.stderr[:500]}")
    return time.perf_counter() - start


def show(*cells):
    print("{:<52}{:>12}{:>13}{:>13}  {}".format(*cells), flush=True)


def admit(bench):
    count = bench.size(50_000)
    for title, mixed in (("", False), (", non-ASCII, floats, refusals", True)):
        requests = bench.requests(count, mixed=mixed)
        bench.compare(
            f"admit, {count:,} requests{title}",
            lambda requests=requests, mixed=mixed: bench.mesh(bench.home(), "admit", requests, expect=3 * mixed),
            lambda requests=requests: baselines.verify_and_sign(requests),
            count=count,
            target=">= 0.6",
        )


def meter(bench):
    count = bench.size(200_000)
    for title, tasks in (("1,000 tasks", 1000), ("a new task each", count)):
        usage = bench.usage(count, tasks=tasks)
        bench.compare(
            f"meter, {count:,} lines with ids, {title}",
            lambda usage=usage: bench.mesh(bench.home(), "meter", usage),
            lambda usage=usage: baselines.parse_and_insert(usage, bench.path()),
            count=count,
            target=">= 0.2",
        )


def api(bench):
    count = bench.size(3000)
    requests = bench.requests(count).read_text().splitlines()

    def reserve_and_settle(agent, _):
        with agent.reserve("$0.01") as reserved:
            reserved.settle(tokens=1000)

    def admit_one(agent, number):
        if not agent.admit(requests[number]):
            sys.exit("a request was not admitted")

    def calls(call):
        with mesh_cli.open_home(bench.home()) as agent:
            start = time.perf_counter()
            for number in range(count):
                call(agent, number)
            return time.perf_counter() - start

    for title, call, commits, target in (
        ("reserve then settle", reserve_and_settle, 2, ">= 0.5"),
        ("meter", lambda agent, _: agent.meter("task", tokens=1000), 1, ""),
        ("admit", admit_one, 1, ""),
    ):
        bench.compare(
            f"Python API, {title}",
            lambda call=call: calls(call),
            lambda commits=commits: baselines.commits(commits * count, bench.path()),
            count=count,
            target=target,
        )


def commands(bench, home):
    """One-shot commands, each as a function that runs it once and gives its time."""

    def run(*arguments):
        return lambda: bench.mesh(home, *arguments)

    fresh = iter(bench.requests(10 * bench.rounds).read_text().splitlines())

    def admit_one():
        (path := bench.path()).write_text(next(fresh))
        return bench.mesh(home, "admit", path)

    return {
        "admit": admit_one,
        "ledger reserve": run("ledger", "reserve", "$0.01"),
        "status": run("status"),
        "ledger show": run("ledger", "show"),
        "allowance status": run("allowance", "status"),
        "meter": run("meter", "--task", "task", "--tokens", "1000"),
        "request": run("request", "self", "Hello", "--ceiling", "$2"),
        "frame": run("frame", bench.requests(1)),
    }


def one_shot(bench):
    (app := bench.path()).write_text(baselines.EMPTY_TYPER_APP)
    for title, command in commands(bench, bench.home()).items():
        empty = [sys.executable, app, "one"]
        bench.compare(f"one-shot {title}", command, lambda e=empty: timed(e), target="<= 0.7", rounds=5 * bench.rounds)


def history(bench):
    count, full = bench.size(5_000_000), bench.home()
    bench.mesh(full, "meter", bench.usage(count, tasks=count // 5))
    on_full, on_empty = commands(bench, full), commands(bench, bench.home())
    for title in ("admit", "ledger reserve", "status", "ledger show"):
        heading = f"{title}, on {count:,} entries against none"
        bench.compare(heading, on_full[title], on_empty[title], target="<= 1.2", rounds=5 * bench.rounds)


def memory(bench):
    def peak(*arguments):
        return float(subprocess.check_output([sys.executable, "-c", PEAK, MESH, "--home", bench.home(), *arguments]))

    for command, count, make in (
        ("admit", bench.size(100_000), bench.requests),
        ("meter", bench.size(2_000_000), lambda lines: bench.usage(lines, tasks=lines // 5)),
    ):
        whole, tenth = peak(command, make(count)), peak(command, make(count // 10))
        title = f"{command} memory, {count:,} lines against a tenth"
        show(title, f"{whole:.0f} MB", f"{tenth:.0f} MB", f"{whole / tenth:.2f}x size", "<= 1.2")


def main():
    parts = {"admit": admit, "meter": meter, "api": api, "one-shot": one_shot, "history": history, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="the default is all")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every input's size")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    # An installed package has its bytecode, and an editable one may not.
    compileall.compile_dir(Path(mesh_cli.__file__).parent, quiet=1)
    show("Path", "mesh", "baseline", "ratio", "target")
    for part in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Bench(Path(folder), options.scale, options.rounds))


if __name__ == "__main__":
    main()
