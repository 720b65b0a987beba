from typing import Annotated

from immuno_cli.cli.help_pages import Argument
from immuno_cli.cli.options import READING, ModelPath, Options, command, reading_of, required
from immuno_cli.errors import counted, printable

_HELPS = {"output": "The new model file.", "false_alarm_rate": "The rate at which detect found the alarms."}


@command("output", "false_alarm_rate", *READING, helps=_HELPS)
def accept(
    model: ModelPath,
    rows: Annotated[
        str,
        Argument("rows", "ROWS", "Rows to accept, such as detect's output; - for standard input."),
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
    from immuno_cli.atomic import refuse_overwriting
    from immuno_cli.jobs.accept import accept
    from immuno_cli.jobs.given import read_given
    from immuno_cli.store.models import load_model, save_model

    output, old = required(options, "output"), load_model(model)
    refuse_overwriting([output], [model, rows, options.get("config")])
    table = read_given(rows, reading_of(options), old.schema)
    outcome = accept(old, table, options.get("false_alarm_rate"))
    save_model(outcome.model, output)
    print(f"Accepted {counted(outcome.accepted, 'row')}, and wrote {printable(output)}.")
    for count, text in (
        (outcome.normal_already, "normal already"),
        (
            outcome.without_window,
            f"context only; a row is accepted if the {old.window - 1} before it are given",
        ),
        (outcome.invalid, "nothing to judge"),
        (outcome.still_alarming, "could not be made normal; train again with such rows"),
    ):
        if count:
            print(f"{counted(count, 'row')}: {text}.")
