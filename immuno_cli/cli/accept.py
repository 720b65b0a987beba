from typing import Annotated

import typer

from immuno_cli.cli.options import READING, ModelPath, Options, command, reading_of, required
from immuno_cli.errors import counted, printable
from immuno_cli.settings import Settings


@command("output", *READING, helps={"output": "The new model file."})
def accept(
    model: ModelPath,
    rows: Annotated[
        str,
        typer.Argument(metavar="ROWS", help="Rows to accept, such as detect's output; - for standard input."),
    ],
    *,
    options: Options,
) -> None:
    """Dismiss false alarms: make rows and their close neighbours normal.

    \b
    Examples:
      immuno accept model.npz false-alarms.csv -o model-2.npz
      immuno detect model.npz restart.csv | immuno accept model.npz - -o new.npz
    """
    from immuno_cli.core.acceptance import accept
    from immuno_cli.core.model import Status
    from immuno_cli.files.atomic import refuse_overwriting
    from immuno_cli.files.models import load_model, save_model
    from immuno_cli.files.samples import read_sample

    output, old = required(options, "output"), load_model(model)
    refuse_overwriting([output], [model, rows, options.get("config")])
    new, before = accept(
        old, read_sample([rows], reading_of(options), Settings(), whole=True, schema=old.schema)
    )
    save_model(new, output)
    print(f"Accepted {counted((before == Status.ANOMALY).sum(), 'row')}, and wrote {printable(output)}.")
    for status, text in (
        (Status.NORMAL, "normal already"),
        (
            Status.WARM_UP,
            f"only filled a window of {old.window}; to accept a row, give the {old.window - 1} before it too",
        ),
        (Status.INVALID, "had nothing to judge"),
    ):
        if count := (before == status).sum():
            print(f"{counted(count, 'row')}: {text}.")
