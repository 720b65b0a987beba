from dataclasses import replace

from immuno_cli.cli.display import progress, total_size
from immuno_cli.cli.inspect import show_model
from immuno_cli.cli.messages import say
from immuno_cli.cli.options import (
    READING,
    SETTINGS,
    DataPaths,
    Options,
    command,
    inputs,
    picked,
    reading_of,
    required,
)
from immuno_cli.settings import resolve


@command(
    "output", *SETTINGS, *READING, "jobs", formats=("table", "json"), helps={"output": "Model file to write."}
)
def train(data: DataPaths = None, *, options: Options) -> None:
    """Learn from normal rows, and save a model.

    \b
    Examples:
      immuno train healthy.csv -o model.npz
      immuno train log.csv -o model.npz --ignore note --false-alarm-rate 0.001
      immuno train iris.csv -o m.npz --label-column species --normal-label setosa
    """
    from immuno_cli.core.roles import choose_schema
    from immuno_cli.core.summary import rate_warning
    from immuno_cli.core.training import train
    from immuno_cli.files.atomic import refuse_overwriting
    from immuno_cli.files.models import save_model
    from immuno_cli.files.samples import read_sample

    paths, output, settings = inputs(data), required(options, "output"), resolve(picked(options, SETTINGS))
    refuse_overwriting([output], [*paths, options.get("config")])
    with progress("Reading", total_size(paths)) as advance:
        sample = read_sample(
            paths, reading_of(options), settings, normal_only=True, whole=settings.published, progress=advance
        )
    with progress("Learning"):
        model = train(sample, sample.breaks, choose_schema(sample, settings), settings, options["jobs"])
    model = replace(
        model, facts=replace(model.facts, rows=sample.rows_read, notes=(*sample.notes, *model.facts.notes))
    )
    save_model(model, output)
    show_model(model, options.get("format", "table"))
    if settings.published and "false_alarm_rate" in options:
        say("the published verdict has no false alarm rate; give --false-alarm-rate to detect to use one")
    if not settings.published and (warning := rate_warning(model, settings.false_alarm_rate)):
        say(warning)
