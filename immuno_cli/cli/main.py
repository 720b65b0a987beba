"""The `immuno` command. Commands import the numeric libraries only once they run, so --help is quick."""

import gc
import io
import sys
from typing import Annotated

import typer

from immuno_cli.cli.accept import accept
from immuno_cli.cli.compare import compare
from immuno_cli.cli.detect import detect
from immuno_cli.cli.evaluate import evaluate
from immuno_cli.cli.inspect import inspect
from immuno_cli.cli.messages import ERROR, complain
from immuno_cli.cli.process import tune
from immuno_cli.cli.scan import scan
from immuno_cli.cli.teach import teach
from immuno_cli.cli.train import train

COMMANDS = {
    command.__name__: command for command in (scan, train, detect, evaluate, compare, inspect, accept, teach)
}
app = typer.Typer(pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]})
for command in COMMANDS.values():
    app.command()(command)


@app.callback(invoke_without_command=True)
def immuno(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Learn what normal rows of a CSV look like, and flag the rest.

    \b
    immuno scan orders.csv
    immuno train healthy.csv -o model.npz
    immuno detect model.npz today.csv
    """
    if version:
        from importlib import metadata

        print(f"immuno {metadata.version('immuno-cli')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit(ERROR)


def main() -> None:
    tune()
    if sys.stdout is None:
        complain("standard output is closed")
        sys.exit(ERROR)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks is spelled out, as on standard error.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = app(prog_name="immuno", standalone_mode=False)
    except typer.TyperException as error:
        complain(error.format_message())
        status = ERROR
    # Spares the collector a last walk through every module.
    gc.freeze()
    sys.exit(status or 0)
