"""Every setting, once: its default, its help and how its text is read."""

import codecs
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from immuno_cli import limits
from immuno_cli.errors import ImmunoError, suggestion

Parser = Callable[[Any], Any]
ALGORITHMS = ("clustered", "v-detector", "matrix")
PAPER = "Published methods"
BASELINES = ("isolation-forest", "nearest-neighbours")


def choice(*words: str) -> Parser:
    def parse(value: Any) -> str:
        word = str(value).strip().lower()
        if word not in words:
            raise ImmunoError(f"'{value}' is not one of {', '.join(words)}{suggestion(word, words)}")
        return word

    return parse


def truth(value: Any) -> bool:
    return choice("true", "false", "yes", "no", "on", "off")(value) in ("true", "yes", "on")


def number(value: Any) -> float:
    try:
        parsed = float(value)
    except (TypeError, ValueError):
        parsed = math.nan
    if not math.isfinite(parsed):
        raise ImmunoError(f"'{value}' is not a number")
    return parsed


def whole(least: int, most: int) -> Parser:
    def parse(value: Any) -> int:
        parsed = number(value)
        if not parsed.is_integer() or not least <= parsed <= most:
            raise ImmunoError(f"'{value}' is not a whole number from {least} to {most:,}")
        return int(parsed)

    return parse


def fraction(value: Any) -> float:
    if not 0 < number(value) < 1:
        raise ImmunoError(f"'{value}' is not a fraction between 0 and 1 (write 0.01 for 1%)")
    return number(value)


def radius(value: Any) -> float:
    if number(value) < 0:
        raise ImmunoError(f"'{value}' is negative")
    return number(value)


def _width(value: Any) -> float:
    if number(value) <= 0:
        raise ImmunoError(f"'{value}' is not above 0")
    return number(value)


def name(value: Any) -> str:
    if isinstance(value, list | dict):
        raise ImmunoError("expected one value, not a list")
    return str(value).strip()


def names(value: Any) -> tuple[str, ...]:
    if isinstance(value, dict):
        raise ImmunoError("expected a list")
    parts = value.split(",") if isinstance(value, str) else value
    return tuple(name(part) for part in parts if name(part))


def _group_by(value: Any) -> tuple[str, ...]:
    if not names(value):
        raise ImmunoError("name the columns, or write auto or none")
    return names(value)


def _radii(value: Any) -> tuple[float, ...]:
    radii = tuple(radius(part) for part in names(value))
    if len(radii) > 3 or list(radii) != sorted(set(radii)):
        raise ImmunoError("give up to three rising radii, for the levels low, medium and high")
    return radii


def or_auto(parse: Parser) -> Parser:
    return lambda value: None if str(value).strip().lower() == "auto" else parse(value)


_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
SEASONS = {"day": _SECONDS["d"], "week": _SECONDS["w"]}


def duration(value: Any) -> float:
    """In seconds."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?) ?([smhdw])", name(value))
    if not found or not float(found[1]):
        raise ImmunoError(f"'{value}' is not a duration such as 90s, 15m, 6h, 1d or 2w")
    return float(found[1]) * _SECONDS[found[2]]


@dataclass(frozen=True)
class Lasting:
    """How long a change must last to become normal: seconds, or else rows."""

    amount: float
    timed: bool

    def __str__(self) -> str:
        return written(self.amount) if self.timed else f"{self.amount:,} rows"


def lasting(value: Any) -> Lasting:
    if name(value).isdigit():
        return Lasting(whole(2, 10**9)(value), timed=False)
    try:
        return Lasting(duration(value), timed=True)
    except ImmunoError as error:
        raise ImmunoError(f"{error}, or a number of rows") from None


def written(seconds: float) -> str:
    """A duration as a user would write it."""
    unit = next(
        (unit for unit, size in _SECONDS.items() if 0 < seconds / size < 300 and seconds % size == 0), None
    )
    unit = unit or next((unit for unit, size in _SECONDS.items() if seconds >= 2 * size and unit != "w"), "s")
    return f"{seconds / _SECONDS[unit]:.3g}{unit}"


def _season(value: Any) -> str:
    word = name(value)
    if word[:1].isdigit():
        duration(word)
        return word
    try:
        return choice("auto", "none", *SEASONS)(word)
    except ImmunoError as error:
        raise ImmunoError(f"{error}; or give a duration such as 6h") from None


def _by_column(parse: Parser, form: str) -> Parser:
    """For COL=VALUE,... or a mapping of the same. Each pair is kept as that text."""

    def parse_pairs(value: Any) -> tuple[str, ...]:
        pairs = (
            tuple(f"{key}={part}" for key, part in value.items())
            if isinstance(value, Mapping)
            else names(value)
        )
        for pair in pairs:
            column, _, text = pair.rpartition("=")
            if not column.strip():
                raise ImmunoError(f"'{pair}' is not of the form {form}")
            parse(text)
        return pairs

    return parse_pairs


def _delimiter(value: Any) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(str(value).lower(), str(value))
    if len(mark) != 1 or mark.isalnum() or mark in '"\r\n.-' or not mark.isascii():
        raise ImmunoError(f"'{value}' is not one punctuation mark, 'tab' or 'space'")
    return mark


def _encoding(value: Any) -> str:
    try:
        "".encode(str(value))
    except (LookupError, ValueError):
        raise ImmunoError(f"'{value}' is not a known text encoding") from None
    return codecs.lookup(str(value)).name


def setting(default: Any, parse: Parser, metavar: str, text: str, panel: str = "Learning") -> Any:
    return field(default=default, metadata={"parse": parse, "metavar": metavar, "help": text, "panel": panel})


def keyword(words: tuple[str, ...], text: str, panel: str = PAPER) -> Any:
    """A setting that takes one of a few words, the first being its default."""
    return setting(words[0], choice(*words), "WORD", f"{text}: {', '.join(words)}.", panel)


@dataclass(frozen=True)
class Reading:
    """How a table is written. What is left at None is found from the text."""

    delimiter: str | None = setting(None, _delimiter, "MARK", "Separator: a mark, tab or space.", "Input")
    decimal: str | None = setting(None, choice(".", ","), "MARK", "Decimal mark: . or ,", "Input")
    encoding: str = setting("utf-8", _encoding, "NAME", "Text encoding, if not UTF-8.", "Input")
    sheet: str | None = setting(None, name, "NAME", "Sheet of an .xlsx file (the first).", "Input")
    header: bool | None = None


@dataclass(frozen=True)
class Settings:
    """What to learn from, and how."""

    algorithm: str = keyword(ALGORITHMS, "Method", "Learning")
    false_alarm_rate: float = setting(0.01, fraction, "R", "Share of normal rows that may alarm (0.01).")
    window: int | None = setting(
        None, or_auto(whole(1, limits.WINDOW)), "auto|N", "Rows that are judged together (auto)."
    )
    max_detectors: int = setting(
        512, whole(1, limits.DETECTORS), "N", "Most detectors to keep (512; matrix 200)."
    )
    seed: int = setting(0, whole(0, 2**31), "N", "Seed of all random choices (0).")
    season: str = setting("auto", _season, "WORD", "Rhythm: auto, none, day, week or a duration.")

    direction: tuple[str, ...] = setting(
        (),
        _by_column(choice("up", "down"), "COL=up or COL=down"),
        "COL=up",
        "Alarm on one side only: up or down.",
        "Columns",
    )
    tolerance: tuple[str, ...] = setting(
        (), _by_column(radius, "COL=AMOUNT"), "COL=N", "A smaller deviation cannot alarm.", "Columns"
    )
    columns: tuple[str, ...] = setting((), names, "A,B", "Learn from these columns only.", "Columns")
    ignore: tuple[str, ...] = setting((), names, "A,B", "Leave these columns out.", "Columns")
    categorical: tuple[str, ...] = setting((), names, "A,B", "Read these columns as categories.", "Columns")
    time_column: str | None = setting(None, name, "C", "The column that orders the rows.", "Columns")
    group_by: tuple[str, ...] = setting(
        ("auto",), _group_by, "A,B", "Columns that name each series; auto or none.", "Columns"
    )
    pivot: str | None = setting(None, name, "C", "Make a column of each tag in this one.", "Columns")
    label_column: str | None = setting(None, name, "C", "The column that marks normal rows.", "Columns")
    normal_label: str | None = setting(None, name, "V", "The label of normal rows.", "Columns")

    preset: str = keyword(("default", "paper"), "Bundle of settings")
    scale: str = keyword(("standard", "minmax", "none"), "Column scaling")
    self_radius: float | None = setting(
        None, radius, "R", "Use the published verdict at this radius. Implies --preset paper.", PAPER
    )
    radii: tuple[float, ...] = setting((), _radii, "A,B,C", "Radii at which the three levels start.", PAPER)
    coverage: float = setting(
        0.99, fraction, "P", "Share of non-self space to cover (0.99; paper 0.97).", PAPER
    )
    significance: float = setting(0.05, fraction, "A", "Level of the coverage test (0.05).", PAPER)
    stop: str = keyword(("test", "naive"), "When generation ends")
    candidates: str = keyword(("near-self", "uniform"), "Where detectors are tried")
    distance: str = keyword(("euclidean", "relative"), "Matrix distance")
    radius_rule: str = keyword(("point-wise", "boundary-aware", "fixed"), "V-detector radii")
    detector_radius: float = setting(0.1, radius, "R", "Radius under --radius-rule fixed (0.1).", PAPER)
    representatives: str = keyword(("shaped", "shells", "centroids", "all"), "Positive selection's detectors")
    clusters: int = setting(10, whole(1, limits.DETECTORS), "K", "Clusters to take shells from (10).", PAPER)
    shell_spacing: float | None = setting(
        None, or_auto(_width), "auto|D", "Width of a shell (auto: a third of its cluster).", PAPER
    )
    shell_rows: int | None = setting(
        None, or_auto(whole(1, limits.DETECTORS)), "auto|R", "Most rows to keep of each shell (auto).", PAPER
    )

    @property
    def window_rows(self) -> int:
        """The window, or 1 while it is still to be chosen."""
        return self.window or 1


_PAPER_PRESET = {"scale": "minmax", "candidates": "uniform", "distance": "relative", "coverage": 0.97}
_PAPER_NEGATIVE = {"self_radius": 0.05, "max_detectors": 400}
_PAPER_POSITIVE = {"self_radius": 0.1, "max_detectors": 80, "representatives": "shells"}

PARSERS: dict[str, Parser] = {item.name: item.metadata["parse"] for item in fields(Settings)}


def spelled(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def parse_setting(key: str, value: Any) -> Any:
    if key not in PARSERS:
        raise ImmunoError(f"unknown setting '{key}'{suggestion(key, PARSERS)}")
    try:
        return PARSERS[key](value)
    except ImmunoError as error:
        raise ImmunoError(f"{key.replace('_', '-')}: {error}") from None


def resolve(given: Mapping[str, Any]) -> Settings:
    """Lay the given settings over their preset, and that over the defaults."""
    chosen = {key: parse_setting(key, value) for key, value in given.items() if value is not None}
    positive = chosen.get("algorithm", "clustered") == "clustered"
    if chosen.get("radii"):
        if not positive:
            raise ImmunoError("--radii grades positive selection; use it with --algorithm clustered")
        if chosen.setdefault("self_radius", chosen["radii"][0]) != chosen["radii"][0]:
            raise ImmunoError("the first of --radii is the self radius; leave out --self-radius")
    if "self_radius" in chosen or chosen.get("preset") == "paper":
        paper = _PAPER_PRESET | (_PAPER_POSITIVE if positive else _PAPER_NEGATIVE)
        chosen = paper | chosen | {"preset": "paper"}
    if chosen.get("algorithm") == "matrix":
        # A ring covers far more than a sphere does, so fewer are needed.
        chosen.setdefault("max_detectors", 200)
    settings = Settings(**chosen)
    if positive and settings.preset == "paper" and settings.representatives == "shaped":
        raise ImmunoError("shaped detectors have no self radius; choose other --representatives")
    if settings.normal_label is not None and settings.label_column is None:
        raise ImmunoError("--normal-label needs --label-column")
    return settings
