"""The docs' examples run, the benchmark runs, and the layers keep their order."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import MESH, ROOT

from mesh_cli.commands.main import COMMANDS

LAYERS = ("core", "ledger", "agent", "commands")
IMPURE = {"os", "sys", "time", "io", "pathlib", "random", "sqlite3", "subprocess", "click", "typer", "rich"}


def run(mesh, *command):
    env = mesh.env | {"PATH": f"{Path(MESH).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=mesh.folder, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def examples(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_the_first_job(mesh):
    shown = run(mesh, "sh", ROOT / "docs" / "first-job.sh")
    assert re.match(r"budget:    ceiling \$2.00 · due [-\d: ]+ UTC \((1h 59m|2h) from now\) · revision 0\n", shown)
    assert "budget:    completed · cost $0.185185\n" in shown
    assert "day (UTC)\t$10.00\t$0.185185\t$0.00\t$9.814815" in shown
    assert not mesh.home.exists()


@pytest.mark.parametrize("page", ["README.md", "docs/allowances.md", "docs/requests.md", "docs/ledger.md"])
def test_a_pages_shell_examples_run_in_order(mesh, page):
    assert run(mesh, "sh", "-ec", examples(page, "sh"))


def test_the_python_example(mesh):
    assert run(mesh, sys.executable, "-c", examples("docs/python-api.md", "python")).startswith("$0.0012 None\n")
    assert mesh.spend()["total_micro"] == 3000


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(mesh, command):
    assert mesh(command, "--help").stdout.startswith(f"Usage: mesh {command} ")


def test_the_benchmark_runs(mesh):
    table = run(
        mesh, sys.executable, ROOT / "tests/benchmarks/run.py", "--scale=0.002", "--rounds=1", "admit", "meter", "api"
    )
    assert len(re.findall(r"\dx rate", table)) == 7


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_downward(layer):
    modules = {module for path in (ROOT / "mesh_cli" / layer).glob("*.py") for module in imports(path)}
    ours = {module.split(".")[1] for module in modules if module.startswith("mesh_cli.")}
    assert ours <= set(LAYERS[: LAYERS.index(layer) + 1])
    assert ("sqlite3" in modules) == (layer == "ledger")
    if layer == "core":
        assert not {module.split(".")[0] for module in modules} & IMPURE
