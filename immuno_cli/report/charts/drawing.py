"""The look that all charts share, and their way into a page."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from immuno_cli.errors import printable

BLUE, RED, PURPLE, GREY, INK = "#2563a8", "#d1342f", "#7b4fb5", "#66707d", "#1d2733"
# Backgrounds: the expected band, an incident, and a gap in time.
BAND, AMBER, HOLE = "#cfe8d5", "#fce6b8", "#e6e6e6"
GRID = "#e9edf1"
_STYLE = {
    # Text stays text: the browser has fonts for every script, and a $ in a name is no formula.
    "svg.fonttype": "none",
    "text.parse_math": False,
    # The same run gives the same page.
    "svg.hashsalt": "immuno",
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.labelcolor": GREY,
    "axes.edgecolor": "#c5ccd5",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": GRID,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "lines.solid_capstyle": "round",
}


@contextmanager
def chart_style() -> Iterator[None]:
    """Draw within this. It also shuts out the user's own matplotlibrc."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # Matplotlib only measures the text, so a glyph that its font lacks does no harm.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def small_chart(title: str, height: float = 3.0) -> tuple[Figure, Axes]:
    """One that fits a phone's screen, or shares a wider one with others."""
    figure = Figure((3.8, height), layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", size=10, weight="bold")
    return figure, figure.subplots()


def short(text: str, most: int = 28) -> str:
    """A user's text, cut in the middle to leave room for the chart."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def inline_svg(figure: Figure, description: str) -> Markup:
    stream = io.StringIO()
    figure.savefig(stream, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    box, body = re.split(r'<svg [^>]*viewBox="([^"]*)"[^>]*>', stream.getvalue())[1:]
    # Every chart numbers its groups from 1, and a page's ids must not repeat.
    body = re.sub(r'<g id="[^"]*"', "<g", body)
    # Links lead within the page.
    body = re.sub(r'(<a [^>]*) target="_blank"', r"\1", body)
    body = re.sub(r"<(?:path|use) [^>]*>", _compact, body)
    return Markup('<svg viewBox="{}" role="img" aria-label="{}">').format(box, description) + Markup(body)


def _compact(tag: re.Match[str]) -> str:
    """A tenth of a point is fine enough for a place, and six decimals would be half of a page's size."""
    return re.sub(r"\s+(?=[A-Z] )|(?<=\d\d\.\d)\d+", "", tag[0])
