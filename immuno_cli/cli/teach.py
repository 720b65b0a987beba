from typing import TYPE_CHECKING, Annotated

from immuno_cli.cli.help_pages import Argument
from immuno_cli.cli.options import READING, ModelPath, Options, command, reading_of, required
from immuno_cli.errors import ImmunoError, counted, printable

if TYPE_CHECKING:
    from immuno_cli.jobs.teach import Lesson

_HELPS = {"output": "The new model file.", "label_column": "The column that names each row's fault."}


@command("output", "as", "label_column", "normal_label", *READING, helps=_HELPS)
def teach(
    model: ModelPath,
    rows: Annotated[
        tuple[str, ...],
        Argument(
            "rows",
            "ROWS...",
            "Rows of faults, such as detect's output; - for standard input.",
            nargs=-1,
            required=True,
        ),
    ],
    *,
    options: Options,
) -> None:
    """Remember known faults, to find them better and name them.

    \b
    Examples:
      immuno teach model.npz leak.csv --as leak -o model-2.npz
      immuno teach model.npz history.csv --label-column fault -o model-2.npz
    """
    from immuno_cli.atomic import refuse_overwriting
    from immuno_cli.jobs.fault_names import all_labelled, labels_in
    from immuno_cli.jobs.given import read_given
    from immuno_cli.jobs.teach import check_teachable, teach
    from immuno_cli.store.models import load_model, save_model

    output, (name, column), old = required(options, "output"), _naming(options), load_model(model)
    refuse_overwriting([output], [model, *rows, options.get("config")])
    check_teachable(old)
    tables = [read_given(path, reading_of(options), old.schema) for path in rows]
    labelled = [
        (table, labels_in(table, column) if column else all_labelled(table, name)) for table in tables
    ]
    outcome = teach(old, labelled, options.get("normal_label") if column else None)
    save_model(outcome.model, output)
    for lesson in outcome.lessons:
        print(f"Not taught: {lesson.failure}." if lesson.failure else _account(lesson))
    if outcome.revoked:
        print(f"No longer normal: {counted(outcome.revoked, 'row')} that the model had accepted there.")
    print(f"Wrote {printable(output)}, which knows {counted(len(outcome.model.kinds), 'kind')} of fault.")


def _naming(options: Options) -> tuple[str, str | None]:
    """The name of all rows, or else the column of names. A flag wins over the other's YAML key."""
    keys = [key for key in ("as", "label_column") if key in options]
    keys = [key for key in keys if key in options["flags"]] or keys
    if len(keys) != 1:
        raise ImmunoError("name the fault with either --as NAME or --label-column C")
    if keys == ["label_column"]:
        return "", required(options, "label_column")
    if "normal_label" in options["flags"]:
        raise ImmunoError("--normal-label needs --label-column")
    return options["as"], None


def _account(lesson: "Lesson") -> str:
    text = f"Taught '{printable(lesson.name)}' from {counted(lesson.learned, 'row')}"
    others = (
        (lesson.given - lesson.usable, "gave context only"),
        (lesson.usable - lesson.sampled, "were not needed"),
        (lesson.sampled - lesson.learned, "looked normal"),
    )
    return "; ".join([text, *(f"{count:,} more {fate}" for count, fate in others if count)]) + "."
