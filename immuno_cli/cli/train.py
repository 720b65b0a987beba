from contextlib import nullcontext
from dataclasses import replace

from immuno_cli.cli.display import progress, total_size
from immuno_cli.cli.inspect import show_model
from immuno_cli.cli.messages import note_unread, say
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
from immuno_cli.errors import ImmunoError
from immuno_cli.settings import resolve


@command(
    "output",
    *SETTINGS,
    *READING,
    "jobs",
    "scheduler",
    formats=("table", "json"),
    helps={"output": "Model file to write."},
)
def train(data: DataPaths = None, *, options: Options) -> None:
    """Learn from normal rows, and save a model.

    \b
    Examples:
      immuno train healthy.csv -o model.npz
      immuno train log.csv -o model.npz --ignore note --false-alarm-rate 0.001
      immuno train iris.csv -o m.npz --label-column species --normal-label setosa
    """
    from immuno_cli.atomic import refuse_overwriting
    from immuno_cli.jobs.shaping import shape
    from immuno_cli.jobs.summary import rate_warning
    from immuno_cli.jobs.train import train
    from immuno_cli.jobs.workers import workers
    from immuno_cli.model.recipe import Recipe
    from immuno_cli.reading.sample import read_sample
    from immuno_cli.store.models import save_model

    paths, output, settings = inputs(data), required(options, "output"), resolve(picked(options, SETTINGS))
    recipe = Recipe.of(settings)
    refuse_overwriting([output], [*paths, options.get("config")])
    with progress("Reading", total_size(paths)) as advance:
        sample = read_sample(
            paths, reading_of(options), settings, normal_only=True, whole=not recipe.samples, progress=advance
        )
    table, breaks, schema = shape(sample, sample.breaks, sample.group_by, settings)
    jobs, scheduler = options["jobs"], options.get("scheduler")
    if scheduler and not schema.group_by:
        raise ImmunoError("--scheduler shares out the groups of a fleet, and these rows have none")
    with progress("Learning"), workers(jobs, scheduler) if schema.group_by else nullcontext():
        model = train(table, breaks, schema, settings, -1 if scheduler else jobs)
    facts = {
        "rows": sample.rows_read * len(table) // len(sample),
        "notes": (*sample.notes, *model.facts["notes"]),
    }
    model = replace(model, facts=model.facts | facts)
    save_model(model, output)
    show_model(model, options.get("format", "table"))
    note_unread([key for key in options["flags"] if key in recipe.unread()])
    if warning := rate_warning(model):
        say(warning)
