"""Format 1, of release 0.1, brought up to format 2.

Frozen: it works on plain data, and must not import what may change.
"""

import hashlib
from typing import Any

import numpy as np

Json = dict[str, Any]
Arrays = dict[str, Any]

# Format 1 stored the name that each class had.
_TAGS = {
    "Blend": "blend",
    "Bookmark": "bookmark",
    "Calibration": "calibration",
    "Column": "column",
    "Covariance": "covariance",
    "DecimalMark": "decimal-mark",
    "Ellipsoids": "ellipsoids",
    "Expectation": "expectation",
    "Filler": "filler",
    "Guards": "guards",
    "History": "memory",
    "Incident": "incident",
    "Incidents": "incidents",
    "Layout": "layout",
    "RankScale": "rank-scale",
    "Rings": "rings",
    "Scaling": "scaling",
    "Schema": "schema",
    "Shaped": "spheres-and-ellipsoids",
    "Spheres": "self-spheres",
    "SpheresInCube": "non-self-spheres-in-cube",
    "SpheresWithHorizon": "non-self-spheres-with-horizon",
    "Stacked": "stacked-rows",
    "Summaries": "window-summaries",
    "Tolerance": "tolerance",
    "Totals": "totals",
    "Track": "track",
}
# Users' column names are the keys of these, so a key called "type" there is no class.
_BY_COLUMN = ("left_out", "blamed")
# A known category was its number plus this times its column's.
_CATEGORY_STRIDE = 100_000


def upgrade(metadata: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    old = _tagged(metadata)
    return (_state(old), arrays) if old["type"] == "State" else _model(old, arrays)


def _tagged(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_tagged, value))
    if not isinstance(value, dict):
        return value
    parts = {key: part if key in _BY_COLUMN else _tagged(part) for key, part in value.items()}
    return parts | {"type": _TAGS.get(value["type"], value["type"])}


def _without(parts: Json, *keys: str) -> Json:
    return {key: part for key, part in parts.items() if key not in keys}


def _model(old: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    settings, schema, scorer = old["settings"], old["schema"], old["scorer"]
    known = scorer["guards"]["known_categories"]
    pairs = np.column_stack(np.divmod(arrays[known].astype(np.int64), _CATEGORY_STRIDE))
    kept = ("filler", "blend", "calibration", "tolerance", "window_expectation")
    model = {key: old[key] for key in kept} | {
        "type": "model",
        "id": _lineage(old, arrays),
        "schema": _without(schema, "gap_limit"),
        "ordered": settings["window"] > 1 or schema["time_column"] is not None,
        "gap_limit": schema["gap_limit"],
        "features": {
            "type": "features",
            "scaling": scorer["space"]["scaling"],
            "window": scorer["space"]["windows"],
        },
        "detectors": scorer["repertoire"],
        "guards": scorer["guards"],
        "cut": _cut(settings),
        "settings": _without(settings, "type"),
        "facts": _without(old["facts"], "type"),
    }
    # Format 2 has two more guards, which are off here.
    weights, allowances = scorer["guards"]["weights"], old["tolerance"]["allowances"]
    return model, arrays | {
        known: pairs,
        weights: np.pad(arrays[weights], ((0, 2), (0, 0))),
        allowances: np.pad(arrays[allowances], ((0, 0), (0, 2))),
    }


def _cut(settings: Json) -> Json:
    if settings["self_radius"] is None:
        return {"type": "rate-cut", "rate": settings["false_alarm_rate"]}
    return {
        "type": "fixed-cut",
        "score": settings["self_radius"] if settings["algorithm"] == "clustered" else 0.0,
        "levels": settings["radii"][1:] if settings["radii"] else None,
    }


def _lineage(old: Json, arrays: Arrays) -> str:
    """The hash by which a format-1 state knows its model."""
    settings, schema = old["settings"], old["schema"]
    names = [column["name"] for column in schema["columns"]]
    traits = (
        names,
        schema["time_column"],
        settings["window"],
        settings["algorithm"],
        settings["self_radius"],
    )
    held_out, centre = old["calibration"]["held_out"], old["scorer"]["space"]["scaling"]["centre"]
    content = repr(traits).encode() + arrays[held_out].tobytes() + arrays[centre].tobytes()
    return hashlib.sha256(content).hexdigest()


def _bookmarks(old: list[Json]) -> list[Json]:
    """The newest came first, and rotated files kept the path of their log."""
    paths = [mark["path"] for mark in old]
    return [
        mark | {"log": mark["path"], "current": paths.index(mark["path"]) == place}
        for place, mark in enumerate(old)
    ][::-1]


def _incidents(old: Json) -> Json:
    if current := old["current"]:
        current = _without(current, "announced") | {
            "number": old["announced"] if current["announced"] else None
        }
    rows, last_alarm = old["rows"], current["end_row"] if current else 0
    first_alarm = current["start_row"] if current else 0
    watch = {
        "rows": rows,
        "last_row": rows,
        "first_alarm": first_alarm,
        "last_alarm": last_alarm,
        "current": current,
    }
    return _without(old, "gap", "least_alarms", "current") | {"whole": {"type": "watch", **watch}}


def _state(old: Json) -> Json:
    return _without(old, "history", "bookmarks") | {
        "progress": {"type": "progress", "bookmarks": _bookmarks(old["bookmarks"])},
        "type": "state",
        "memory": old["history"],
        "incidents": _incidents(old["incidents"]),
    }
