"""The manual against the program: its flags, its links and its examples."""

import re
import shlex
from itertools import pairwise
from pathlib import Path

import pytest
from helpers import ROOT, SAMPLES, run

from immuno_cli.cli.main import COMMANDS, app

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), SAMPLES / "README.md"])
REFERENCE = ROOT / "docs/commands.md"
QUICK_COMPARE = ("--repeats", 1, "--max-detectors", 30, "--jobs", 1)
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# A call of another program, up to the end of its line, its code span or its part of a pipe.
OTHER_PROGRAM = re.compile(
    r"(?<![\w\[])(?:dask|pip|pipx|uv|git|ruff|pytest|\./run|benchmarks/\w+\.py) [^`|\n]*"
)


def page_name(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return [code for found, code in FENCED.findall(page.read_text()) if found == language]


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def flags_of(command):
    return {flag for option in command.params for flag in option.opts + option.secondary_opts if "--" in flag}


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def prose(page):
    return FENCED.sub("", page.read_text())


def reference_section(name):
    sections = (section.split("\n", 1) for section in prose(REFERENCE).split("\n## "))
    return next(text for heading, text in sections if anchor(heading) == name)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_gives_each_command_its_flags(name):
    own = reference_section(name)
    shared = [part for part in ("learning-settings", "input-flags") if f"(#{part})" in own]
    text = "\n".join([own, *map(reference_section, shared)])
    listed = flags_in(" ".join(re.findall(r"^\| [^|]+|^`--[a-z-]+` is", text, re.MULTILINE)))
    assert listed == flags_of(app.commands[name]) - {"--config"}


def test_the_reference_has_the_flags_of_no_single_command():
    assert flags_of(app) | {"--config", "--help"} <= flags_in(REFERENCE.read_text())


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_every_flag_that_a_page_names_exists(page):
    known = {"--help"}.union(*map(flags_of, [app, *app.commands.values()]))
    assert flags_in(OTHER_PROGRAM.sub("", page.read_text())) - known == set()


def leads_somewhere(page, link):
    path, _, fragment = link.partition("#")
    target = page.parent / path if path else page
    if not fragment or not target.is_file():
        return target.exists()
    return fragment in map(anchor, re.findall(r"^#+ (.*)", prose(target), re.MULTILINE))


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_relative_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def sample_commands(page):
    """The arguments of each plain `immuno` line in the blocks that use the sample data."""
    script = "".join(code for code in blocks(page, "sh") if "sample_data" in code).replace("\\\n", " ")
    lines = [shlex.split(line, comments=True) for line in script.splitlines() if not re.search("[|<>]", line)]
    commands = [words[1:] for words in lines if words and Path(words[0]).name == "immuno"]
    # The biomed table is not shipped.
    return [arguments for arguments in commands if "biomed.csv" not in arguments]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if sample_commands(page) or blocks(page, "python")], ids=page_name
)
def test_the_examples_run(page):
    Path("sample_data").symlink_to(SAMPLES)
    for arguments in sample_commands(page):
        quick = QUICK_COMPARE if arguments[0] == "compare" else ()
        outcome = run(*arguments, *quick, status=int("--fail-on-anomaly" in arguments))
        written = [path for flag, path in pairwise(arguments) if flag in ("-o", "--report")]
        assert outcome.out or written, arguments
        assert all(Path(path).stat().st_size for path in written), arguments
        assert "failed" not in outcome.err, arguments
    # The Python examples raise if they are wrong, and some hold assertions of their own.
    exec(compile("".join(blocks(page, "python")), page_name(page), "exec"), {})


def test_the_readme_shows_the_rows_and_cells_that_its_scan_finds():
    def named(table):
        return [(line.split()[0], re.findall(r"(\w+=\w\S*) \(", line)) for line in table.splitlines()]

    Path("sample_data").symlink_to(SAMPLES)
    first = sample_commands(ROOT / "README.md")[0]
    assert first[0] == "scan"
    assert named(run(*first).out) == named(blocks(ROOT / "README.md", "text")[0])
