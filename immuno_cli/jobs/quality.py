"""How well verdicts and scores agree with labels."""

import numpy as np

from immuno_cli.numeric.arrays import Floats, Mask

Quality = dict[str, float | None]


def quality(anomalous: Mask, alarms: Mask, scores: Floats) -> Quality:
    """Fractions, None where undefined, and the confusion counts."""
    from sklearn import config_context
    from sklearn.metrics import average_precision_score, roc_auc_score

    tn, fp, fn, tp = np.bincount(2 * anomalous + alarms, minlength=4).tolist()
    both = 0 < tp + fn < len(anomalous)
    with config_context(skip_parameter_validation=True):
        return {
            "detection_rate": _share(tp, tp + fn),
            "false_alarm_rate": _share(fp, fp + tn),
            "precision": _share(tp, tp + fp),
            "f1": _share(2 * tp, 2 * tp + fp + fn),
            "roc_auc": float(roc_auc_score(anomalous, scores)) if both else None,
            "average_precision": float(average_precision_score(anomalous, scores)) if both else None,
            "tp": tp,
            "fp": fp,
            "tn": tn,
            "fn": fn,
        }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
