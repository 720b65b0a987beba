"""The `immuno` command. Commands import the numeric libraries only once they run, so --help is quick."""

import gc
import io
import sys

import click

from immuno_cli.cli.accept import accept
from immuno_cli.cli.compare import compare
from immuno_cli.cli.detect import detect
from immuno_cli.cli.evaluate import evaluate
from immuno_cli.cli.help_pages import Group
from immuno_cli.cli.inspect import inspect
from immuno_cli.cli.messages import ERROR, complain
from immuno_cli.cli.process import tune
from immuno_cli.cli.scan import scan
from immuno_cli.cli.teach import teach
from immuno_cli.cli.train import train
from immuno_cli.errors import describe

COMMANDS = {
    str(command.name): command for command in (scan, train, detect, evaluate, compare, inspect, accept, teach)
}


@click.group(
    cls=Group,
    commands=COMMANDS,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option("--version", is_flag=True, help="Show the version and exit.")
@click.option("--install-completion", is_flag=True, help="Set up Tab completion for this shell.")
@click.option("--show-completion", is_flag=True, help="Print the script for that.")
@click.pass_context
def app(context: click.Context, version: bool, install_completion: bool, show_completion: bool) -> None:
    """Learn what normal rows of a CSV look like, and flag the rest.

    \b
    immuno scan orders.csv
    immuno train healthy.csv -o model.npz
    immuno detect model.npz today.csv
    """
    if version:
        from importlib import metadata

        print(f"immuno {metadata.version('immuno-cli')}")
        context.exit()
    if install_completion or show_completion:
        from immuno_cli.cli.completion import complete

        complete(context.command, install_completion)
        context.exit()
    if context.invoked_subcommand is None:
        print(context.get_help())
        context.exit(ERROR)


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
    except click.ClickException as error:
        complain(error.format_message())
        status = ERROR
    except OSError as error:
        complain(describe(error))
        status = ERROR
    # Spares the collector a last walk through every module.
    gc.freeze()
    sys.exit(status or 0)
