"""Units beside numbers, and how one converts to another."""

import unicodedata
from collections import Counter

import polars as pl

_LETTERS = "A-Za-zµμΩ\u2126°℃℉"
# Dashboards write 1.2 K req/s.
UNIT = rf"(?:[kKMG] )?[{_LETTERS}/][{_LETTERS}%/·^²³]*(?:[23](?:/[{_LETTERS}]+)?)?"
KNOWN_UNIT = (
    r"(?i)[\[(].*|.*[°℃%/^²³$€£].*|deg.*|bar[ag]|psi[ag]?|[rlg]pm|pp[mb]|sec.*|min.*|hours?|days?|units?"
    r"|counts?|pcs|percent|celsius|kelvin|volts?|amps?|watts?|met(er|re)s?|usd|eur|gbp|dbm?|lbs?|ft|in|mph"
    r"|[kmgt]ib?|[nµμumchkg]?(m[23]?|[sgavwjnlkcfhtbω]|wh|ah|var?|hz|pa|bar|nm|ohms?|mol|lux|rad|bytes?|bps)"
)
_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        1e-9: "ns",
        1e-6: "us μs usec",
        1e-3: "ms msec",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3_600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
# These may stand alone, as in 1.2k and 512Mi.
_MULTIPLES = (
    {"k": 1e3, "Mil": 1e6, "Bil": 1e9, "ki": 1024.0}
    | {letter: 1000.0**power for power, letter in enumerate("KMGT", 1)}
    | {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTP", 1)}
)
_PREFIXES = _MULTIPLES | {"": 1, "h": 100, "c": 1e-2, "m": 1e-3, "μ": 1e-6, "u": 1e-6, "n": 1e-9, "p": 1e-12}
_BYTES = ("B", "byte", "bytes", "Bytes")


def split_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """What stands before each cell's unit, and the unit. That is empty if there is none."""
    text = cells.str.strip_chars()
    units = text.str.extract(rf"[\d.]\s*({UNIT})$").fill_null("")
    return pl.select(pl.lit(text).str.strip_suffix(units).str.strip_chars_end()).to_series(), units


def size_in(target: str, unit: str) -> float | None:
    """How many of the target make one of the unit, if they measure the same. No unit means the target."""
    if unit in ("", target):
        return 1.0
    if not target:
        return _MULTIPLES.get(unit)
    own, other = _meanings(unit), _meanings(target)
    return next((size / other[base] for base, size in own.items() if base in other), None)


def _meanings(unit: str) -> dict[str, float]:
    """The unit's size in each base that it may have: kWh is 1 kWh or 1000 Wh, and m a metre or a minute."""
    unit = unicodedata.normalize("NFKC", unit).replace(" ", "")
    if unit in _BYTES or unit in _MULTIPLES:
        return {"B": _MULTIPLES.get(unit, 1)}
    # The longest prefix comes first, as MiB is no million iB.
    prefixes = sorted(filter(unit.startswith, _PREFIXES), key=len, reverse=True)
    bases = {unit.removeprefix(prefix): _PREFIXES[prefix] for prefix in prefixes}
    bases.pop("", None)
    if unit not in _SECONDS:
        return bases
    return {"s": _SECONDS[unit]} | (bases if len(unit) == 1 else {})


def common_unit(units: pl.Series) -> str:
    """The one in which to read numbers that have these units. A few among bare numbers are slips."""
    counts = Counter(units.sort())
    bare = counts.pop("", 0)
    if counts.total() <= bare / 10:
        return ""
    unit = counts.most_common(1)[0][0]
    return "" if bare and unit in _MULTIPLES else unit
