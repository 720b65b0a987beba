"""From files to a model: the first half of both train and scan."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from immuno_cli.cli.display import progress, total_size
from immuno_cli.cli.messages import note_unread, say
from immuno_cli.cli.options import SETTINGS, Options, picked, reading_of
from immuno_cli.errors import ImmunoError
from immuno_cli.settings import resolve

if TYPE_CHECKING:
    from immuno_cli.columns.table import Table
    from immuno_cli.model.model import Model


def learn(paths: Sequence[str], options: Options, vetted: bool) -> tuple["Model", "Table"]:
    """The model, and the rows that it has learned from."""
    from immuno_cli.jobs.scan import for_whole_input
    from immuno_cli.jobs.shaping import shape
    from immuno_cli.jobs.train import train
    from immuno_cli.jobs.workers import workers
    from immuno_cli.model.recipe import Recipe
    from immuno_cli.reading.sample import read_sample

    settings = resolve(picked(options, SETTINGS))
    with progress("Reading", total_size(paths)) as advance:
        sample = read_sample(
            paths,
            reading_of(options),
            settings,
            normal_only=vetted,
            whole=not Recipe.of(settings).samples,
            progress=advance,
            skips_broken=not vetted,
        )
    table, breaks, schema = shape(sample, sample.breaks, sample.group_by, settings)
    jobs, scheduler = options["jobs"], options.get("scheduler")
    if scheduler and not schema.group_by:
        raise ImmunoError("--scheduler shares out the groups of a fleet, and these rows have none")
    with progress("Learning"), workers(jobs, scheduler) if schema.group_by else nullcontext():
        model = train(table, breaks, schema, settings, -1 if scheduler else jobs, vetted)
    facts = {
        "rows": sample.rows_read * len(table) // len(sample),
        "notes": (*sample.notes, *model.facts["notes"]),
    }
    model = replace(model, facts=model.facts | facts)
    return model if vetted else for_whole_input(model, sample.counts, len(sample)), table


def warn_of_settings(model: "Model", options: Options) -> None:
    from immuno_cli.jobs.summary import rate_warning
    from immuno_cli.model.recipe import Recipe

    unread = Recipe.of(resolve(picked(options, SETTINGS))).unread()
    note_unread([key for key in options["flags"] if key in unread])
    # Any small file has too few rows for the default rate, and a scan of one is nothing to remark on.
    if (not model.folds or "false_alarm_rate" in options) and (warning := rate_warning(model)):
        say(warning)
