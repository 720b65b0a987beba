"""Which part may import which, and what the command does before any data is read."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest
from helpers import ROOT, run_process

from immuno_cli.cli.main import COMMANDS

BASE = ["errors", "limits", "settings", "stored", "atomic", "read_ahead", "side_by_side"]
# Each imports only from those before it. docs/architecture.md lists the folders in the same order.
FOLDERS = [
    "numeric",
    "algorithms",
    "columns",
    "model",
    "judging",
    "reading",
    "store",
    "jobs",
    "report",
    "cli",
]
ORDER = [*BASE, *FOLDERS[:-2], "estimator", *FOLDERS[-2:], "__init__", "__main__"]
NUMERIC = {"numpy", "scipy", "polars", "pandas", "sklearn", "matplotlib", "joblib", "dask"}
PACKAGE = ROOT / "immuno_cli"


def part_of(file):
    return file.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imports_of(file):
    """Full names, those imported inside functions too."""
    package = ".".join(file.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    wrong = [
        f"{file.relative_to(ROOT)} imports {name}"
        for file in PACKAGE.rglob("*.py")
        for name in imports_of(file)
        if name.startswith("immuno_cli.")
        and name.split(".")[1] not in ORDER[: ORDER.index(part_of(file)) + 1]
    ]
    assert wrong == []


def test_the_page_lists_the_folders_in_their_order():
    page = (ROOT / "docs/architecture.md").read_text()
    assert re.findall(r"^\| `(\w+)/`", page, re.MULTILINE) == FOLDERS


def test_the_maths_needs_no_tables():
    modules = [f"immuno_cli.model.{file.stem}" for file in (PACKAGE / "model").glob("[a-z]*.py")]
    script = f"import sys, {', '.join(modules)}; sys.exit('polars' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("module", BASE)
def test_the_base_needs_only_the_standard_library(module):
    libraries = {name.split(".")[0] for name in imports_of(PACKAGE / f"{module}.py")}
    assert libraries - sys.stdlib_module_names <= {"immuno_cli"}


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_imports_no_numeric_library_and_fits_80_columns(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "immuno_cli", *command.split(), "--help"]
    done = subprocess.run(arguments, env={"COLUMNS": "80"}, capture_output=True, encoding="utf-8", check=True)
    imported = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "click" in imported and not imported & NUMERIC
    assert f"Usage: immuno {command}" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 80
    # What is too wide is cut or wrapped, and an example must survive whole.
    assert "…" not in done.stdout
    examples = COMMANDS[command].help.partition("Examples:")[2].splitlines() if command else []
    assert [line for line in map(str.strip, examples) if line not in done.stdout] == []


def test_completion_is_installed_once_and_completes(tmp_path):
    script = """immuno --install-completion && immuno --install-completion && . ~/.bashrc
    COMP_WORDS=(immuno scan --to) COMP_CWORD=2; _immuno_completion immuno; echo "${COMPREPLY[@]}" """
    places = {"HOME": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    done = subprocess.run(["bash", "-c", script], env=places, capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["--top", "--tolerance"]
    assert (tmp_path / ".bashrc").read_text().count("immuno.sh") == 1


def test_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run_process("--version").out == f"immuno {version}\n"
    assert f"\n## {version}" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("trian", "trian"),
        ("detect", "MODEL"),
        ("train --windw 3", "--windw"),
        ("train --window", "--window"),
        ("train --window soon", "soon"),
    ],
)
def test_a_usage_error_is_one_line(arguments, cause):
    outcome = run_process(*arguments.split(), status=2)
    (line,) = outcome.err.splitlines()
    assert line.startswith("immuno: error: ") and cause in line
    assert outcome.out == ""
