"""How well verdicts and scores agree with labels."""

import numpy as np

from immuno_cli.numeric.arrays import Floats, Ints, Mask

Quality = dict[str, float | None]


def quality(anomalous: Mask, alarms: Mask, scores: Floats) -> Quality:
    """Fractions, None where undefined, and the confusion counts."""
    tn, fp, fn, tp = np.bincount(2 * anomalous + alarms, minlength=4).tolist()
    areas = _areas(*counts_by_threshold(anomalous, scores)) if 0 < tp + fn < len(anomalous) else (None, None)
    return {
        "detection_rate": _share(tp, tp + fn),
        "false_alarm_rate": _share(fp, fp + tn),
        "precision": _share(tp, tp + fp),
        "f1": _share(2 * tp, 2 * tp + fp + fn),
        "roc_auc": areas[0],
        "average_precision": areas[1],
        "tp": tp,
        "fp": fp,
        "tn": tn,
        "fn": fn,
    }


def counts_by_threshold(anomalous: Mask, scores: Floats) -> tuple[Ints, Ints]:
    """The anomalous and the normal rows that reach each distinct score, from the highest down.

    scikit-learn would take longer to load than most evaluations take.
    """
    thresholds = np.unique(scores)[::-1]
    found, false = (np.sort(scores[rows]) for rows in (anomalous, ~anomalous))
    return len(found) - found.searchsorted(thresholds), len(false) - false.searchsorted(thresholds)


def _areas(found: Ints, false: Ints) -> tuple[float, float]:
    """Under the ROC curve, and under the steps of precision."""
    recalls = np.append(0, found) / found[-1]
    return (
        float(np.trapezoid(recalls, np.append(0, false) / false[-1])),
        float((np.diff(recalls) * found / (found + false)).sum()),
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
