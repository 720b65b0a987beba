"""The runs of an experiment, summed up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from immuno_cli.errors import ImmunoError
from immuno_cli.jobs.compare.plan import MEASURES, Case, Experiment


def summarise(experiment: Experiment, cases: Sequence[Case], runs: Sequence[dict[str, Any]]) -> pl.DataFrame:
    """One row a case: each measure's mean and deviation, and the least and greatest detector count.

    `runs` has all repeats of the first case, then those of the second, and so on.
    """
    rows = []
    for index, case in enumerate(cases):
        own = runs[index * experiment.repeats : (index + 1) * experiment.repeats]
        errors = [run["error"] for run in own if "error" in run]
        row: dict[str, Any] = {
            "method": case.method,
            "self": case.self_label,
            "train_share": case.train_share,
        }
        if experiment.swept_column:
            row[experiment.swept_column] = case.swept
        row["repeats"] = len(own) - len(errors)
        for measure in MEASURES:
            found = [run[measure] for run in own if run.get(measure) is not None]
            row[measure] = float(np.mean(found)) if found else None
            row[f"{measure}_std"] = float(np.std(found, ddof=len(found) > 1)) if found else None
            if measure == "detectors":
                row |= {"detectors_min": min(found, default=None), "detectors_max": max(found, default=None)}
        rows.append(row | {"error": errors[0] if errors else None})
    if not any(row["repeats"] for row in rows):
        raise ImmunoError(rows[0]["error"])
    return pl.DataFrame(rows, infer_schema_length=None)
