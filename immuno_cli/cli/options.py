"""Every flag, declared once. A command names those it takes, and each is a YAML key as well."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any

import click

from immuno_cli import limits
from immuno_cli.cli.help_pages import Argument, Command, Option
from immuno_cli.cli.messages import ERROR, complain
from immuno_cli.errors import ImmunoError, describe, is_closed_pipe
from immuno_cli.jobs.compare.keys import EXPERIMENT_KEYS, parse_sweep
from immuno_cli.settings import (
    Parser,
    Reading,
    Settings,
    choice,
    duration,
    lasting,
    name,
    or_auto,
    spelled,
    truth,
    whole,
)

Options = dict[str, Any]


@dataclass(frozen=True)
class Flag:
    help: str
    # None for a switch.
    metavar: str | None = None
    parse: Parser = name
    panel: str = "Options"
    spelling: tuple[str, ...] = ()


RATE_HELP = "Use this rate in place of the trained one."
SETTINGS = tuple(item.name for item in fields(Settings))
READING = tuple(item.name for item in fields(Reading))
FLAGS = {item.name: Flag(**item.metadata) for item in fields(Settings) + fields(Reading) if item.metadata} | {
    "header": Flag(
        "Whether the first row names the columns.", None, truth, "Input", ("--header/--no-header",)
    ),
    "output": Flag("File to write.", "FILE", spelling=("--output", "-o")),
    "format": Flag("Form of the output.", "WORD", choice("table", "csv", "json", "jsonl", "parquet")),
    "report": Flag("Write a self-contained page with pictures.", "FILE.html"),
    "top": Flag(
        "Only the N strangest rows or gravest incidents (terminal: 20).",
        "N",
        whole(1, limits.TOP_ROWS),
    ),
    "only_anomalies": Flag("Write anomalies only.", None, truth),
    "fail_on_anomaly": Flag("Exit with 1 if there is an anomaly.", None, truth, "Automation"),
    "state": Flag("Go on from the last run; outputs append.", "FILE", panel="Automation"),
    "incidents": Flag("Write incidents as JSON lines; - in place of rows.", "FILE", panel="Automation"),
    "incident_gap": Flag("Quiet rows that an incident may hold (10).", "N", whole(0, 10**9), "Automation"),
    "incident_min_alarms": Flag(
        "Alarms that open an incident (auto).", "N", or_auto(whole(1, 10**9)), "Automation"
    ),
    "fail_on_incident": Flag("Exit with 1 if one opens or worsens.", None, truth, "Automation"),
    "stale_after": Flag("No new rows for this long is an incident.", "TIME", duration, "Automation"),
    "adapt": Flag(
        "Keep learning: a change that lasts this long, such as 1d, or so many rows, becomes normal.",
        "TIME|N",
        lasting,
        "Automation",
    ),
    "metrics_file": Flag("Write counts in Prometheus's text format.", "FILE", panel="Automation"),
    "as": Flag("The name of the fault that all the rows show.", "NAME"),
    "repeats": Flag("Seeds to run each method with (5).", "N", whole(1, limits.RUNS)),
    "sweep": Flag("Vary a numeric setting: NAME=FROM:TO:STEP or NAME=A,B,C.", "SWEEP", parse_sweep),
    "jobs": Flag("Cores to use (all, up to 8).", "N", whole(1, 1024)),
    "scheduler": Flag("Run on the Dask cluster at this address.", "ADDRESS"),
    "config": Flag("Read settings from YAML; flags win.", "FILE.yaml"),
}


def command(
    *keys: str, formats: tuple[str, ...] = (), helps: Mapping[str, str] | None = None
) -> Callable[[Callable[..., int | None]], Command]:
    """Give a function these flags, as its `options`, and the one error handler."""
    keys = (*keys, *["format"] * bool(formats), "config")
    helps = {"format": f"Form of the output: {', '.join(formats)}.", **(helps or {})}

    def decorate(run: Callable[..., int | None]) -> Command:
        def handled(**given: Any) -> None:
            try:
                options = _options({key: given.pop(key) for key in keys}, formats)
                # Polars reads this when it is first imported. The other cores go to scoring.
                os.environ.setdefault("POLARS_MAX_THREADS", str(max(options["jobs"] // 2, 1)))
                status = run(**given, options=options)
                sys.stdout.flush()
            # Polars panics are no Exception, and must not leave with Python's status 1 either.
            except BaseException as error:
                if is_closed_pipe(error):
                    # The reader has seen enough. Python would complain again when it flushes at exit.
                    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                    status = 0
                else:
                    complain("interrupted" if isinstance(error, KeyboardInterrupt) else describe(error))
                    status = ERROR
            raise click.exceptions.Exit(status or 0)

        hints = run.__annotations__.values()
        arguments = [hint.__metadata__[0] for hint in hints if hasattr(hint, "__metadata__")]
        parameters = [*arguments, *(_option(key, helps.get(key)) for key in keys)]
        return Command(run.__name__, callback=handled, params=parameters, help=run.__doc__)

    return decorate


def _option(key: str, text: str | None) -> Option:
    flag = FLAGS[key]
    spellings = [*(flag.spelling or [spelled(key)]), key]
    return Option(
        spellings,
        flag.panel,
        help=text or flag.help,
        metavar=flag.metavar,
        is_flag=not flag.metavar,
        default=None,
    )


def _options(flags: Options, formats: tuple[str, ...]) -> Options:
    """Flags over YAML. One file may serve several commands, so the keys of the others are passed over.

    The key "flags" lists those that were given as flags.
    """
    options: Options = {}
    if flags["config"] is not None:
        from immuno_cli.reading.config import read_config, typed

        parsers = {key: flag.parse for key, flag in FLAGS.items() if key != "config"} | EXPERIMENT_KEYS
        found = typed(read_config(flags["config"]), parsers | {"no_header": truth})
        if "no_header" in found:
            found["header"] = not found.pop("no_header")
        if found.get("format") not in formats:
            found.pop("format", None)
        options = {key: value for key, value in found.items() if key in flags or key in EXPERIMENT_KEYS}
    for key, value in flags.items():
        try:
            if value is not None:
                options[key] = FLAGS[key].parse(value)
        except ImmunoError as error:
            raise ImmunoError(f"{spelled(key)}: {error}") from None
    if "format" in options and options["format"] not in formats:
        raise ImmunoError(f"--format: '{options['format']}' is not one of {', '.join(formats)}")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    given = [key for key, value in flags.items() if value is not None]
    return {"jobs": min(cores, 8), "flags": given} | options


def picked(options: Options, keys: tuple[str, ...]) -> Options:
    return {key: options[key] for key in keys if key in options}


def reading_of(options: Options) -> Reading:
    return Reading(**picked(options, READING))


def required(options: Options, key: str) -> Any:
    if not options.get(key):
        raise ImmunoError(f"{spelled(key)} {FLAGS[key].metavar} is required")
    return options[key]


def inputs(paths: Sequence[str]) -> list[str]:
    if not paths and os.isatty(0):
        raise ImmunoError("no data: name a file, or pipe one in")
    return list(paths) or ["-"]


ModelPath = Annotated[str, Argument("model", "MODEL", "A model that train wrote.")]
DataPaths = Annotated[
    Sequence[str],
    Argument(
        "data",
        "[DATA]...",
        "CSV, JSON lines, Parquet or .xlsx files; standard input if none, or -.",
        nargs=-1,
    ),
]
