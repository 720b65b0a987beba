"""What --report gathers, and what its pages say."""

import json
import pickle
import re
import subprocess
import sys
from datetime import UTC
from html import unescape
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import SAMPLES, normal_table, run, sensor_log, write
from scipy.spatial.distance import cdist
from series import DAY, MONDAY, daily, noise, raised, timed

from immuno_cli.columns.frames import FrameTable
from immuno_cli.judging.incidents import Incidents
from immuno_cli.judging.judge import Judge
from immuno_cli.judging.walk import IncidentRule
from immuno_cli.report.charts.outlines import outlines_of, trace
from immuno_cli.report.charts.panels import Drawn
from immuno_cli.report.charts.plane import grid_points, grid_scores
from immuno_cli.report.charts.timeline import view_of
from immuno_cli.report.digest import Digest
from immuno_cli.report.gathering import close_ups
from immuno_cli.report.gathering.close_ups import CONTEXT, MOST_LISTED
from immuno_cli.report.gathering.envelope import Envelope
from immuno_cli.report.gathering.groups import Condition
from immuno_cli.report.gathering.traces import ColumnLine, Line
from immuno_cli.report.pages import write_detect_report
from immuno_cli.store.models import load_model

# For a user, a warning is a line on standard error.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
FAULTS = SAMPLES / "sensors_faults.csv"
MARKUP = "<script>x</script>"


class Page(HTMLParser):
    """A report as a browser reads it. Opening one checks that it runs and fetches nothing."""

    def __init__(self, path="r.html"):
        super().__init__()
        self.html = Path(path).read_text(encoding="utf-8")
        self.charts, self.chart_texts, self.tag = [], [], None
        self.feed(self.html)
        assert not re.search(r"https?:|@import|url\((?!#)", self.html)

    def handle_starttag(self, tag, attributes):
        attributes, self.tag = dict(attributes), tag
        assert tag not in ("script", "link", "img", "image", "iframe")
        assert attributes.get("xlink:href", "#").startswith("#")
        if attributes.get("role") == "img":
            self.charts.append(attributes["aria-label"])

    def handle_data(self, data):
        if self.tag == "text" and data.strip():
            self.chart_texts.append(data)

    @property
    def text(self):
        return plain(self.html)

    def table(self, name):
        body = re.search(f'<table id="{name}".*?</table>', self.html, re.S)[0]
        rows = re.split("<tr[^>]*>", body)[2:]
        return [[plain(cell) for cell in re.findall("<td.*?</td>", row, re.S)] for row in rows]


def plain(html):
    return " ".join(unescape(re.sub("<[^>]*>", " ", html)).split())


@pytest.fixture(scope="module")
def sensor_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "sensors.npz"
    run("train", SAMPLES / "sensors_normal.csv", "-o", path)
    return path


@pytest.fixture(scope="module")
def plane_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    normal_table().write_csv(folder / "n.csv")
    run("train", folder / "n.csv", "-o", folder / "n.npz")
    return folder / "n.npz"


def load(count, seed=1):
    """A metric with a daily rhythm between 60 and 140, and a deviation of 1 about it."""
    return 100 + 40 * daily(count) + noise(count, seed)


def hosts(**loads):
    frames = [timed(load=values).with_columns(host=pl.lit(host)) for host, values in loads.items()]
    return pl.concat(frames).sort("time", maintain_order=True)


@pytest.fixture(scope="module")
def load_models(tmp_path_factory):
    """Of one such series, and of a fleet of three."""
    folder = tmp_path_factory.mktemp("report")
    timed(load=load(5 * DAY, 0)).write_csv(folder / "one.csv")
    hosts(**{host: load(4 * DAY, ord(host)) for host in "abc"}).write_csv(folder / "fleet.csv")
    for name, flags in (("one", ("--window", 6)), ("fleet", ("--window", 1, "--group-by", "host"))):
        quick = ("--max-detectors", 12, "--jobs", 1)
        run("train", folder / f"{name}.csv", "-o", folder / f"{name}.npz", *quick, *flags)
    return {name: str(folder / f"{name}.npz") for name in ("one", "fleet")}


def digest_of(path, frame, cuts=(), **rule):
    model = load_model(path)
    digest, incidents, edges = Digest(model, IncidentRule(**rule)), Incidents(), [0, *cuts, len(frame)]
    for results in Judge(model).tables(FrameTable(frame[start:stop]) for start, stop in pairwise(edges)):
        digest.add(results, incidents.observe(model, results, digest.rule))
    digest.close(incidents.closing())
    return digest


def page_of(digest):
    write_detect_report("r.html", digest, ["-"])
    return Page()


def test_envelope_equals_the_extremes_of_its_buckets_however_rows_arrive(rng):
    lines = np.vstack([rng.uniform(-500, 9_000, 9_001), rng.normal(size=9_001)])
    lines[rng.random(lines.shape) < 0.3] = np.nan
    # A wrong date costs the other rows no detail.
    lines[0, 77] = 1e12
    envelope = Envelope(100)
    for block in np.split(lines, [1, 2, 2, 100, 101, 1_500, 8_999], axis=1):
        envelope.add(block)
    keys = lines[0] // 128
    buckets = [lines[1, keys == key] for key in np.unique(keys[~np.isnan(keys)])]
    for found, extreme in ((envelope.lows[1], min), (envelope.highs[1], max)):
        expected = [extreme(bucket[~np.isnan(bucket)], default=np.nan) for bucket in buckets]
        np.testing.assert_array_equal(found, expected)


def test_the_gravest_incidents_keep_their_rows_and_band_wherever_blocks_are_cut(load_models, rng):
    values, starts = load(3_000), np.arange(40, 2_960, 100)
    values[starts] += rng.permutation(len(starts)) * 5 + 50
    frame = timed(load=values)
    whole, cut = (
        digest_of(load_models["one"], frame, cuts, least_alarms=1, gap=3)
        for cuts in ((), (1, 40, 41, 45, 190, *range(300, 3_000, 171)))
    )
    gravest = starts[np.argsort(100 + 40 * daily(3_000)[starts] - values[starts])][:MOST_LISTED] + 1
    assert whole.close_ups.count == cut.close_ups.count > MOST_LISTED
    assert whole.alarms.highest == cut.alarms.highest
    np.testing.assert_array_equal(whole.overview.highs, cut.overview.highs)
    listed = [one.incident for one in cut.close_ups.listed]
    assert sum(any(one.start_row <= row <= one.end_row for one in listed) for row in gravest) >= 18
    for one, other in zip(cut.close_ups.listed, whole.close_ups.listed, strict=True):
        lines = one.envelope.lows
        np.testing.assert_array_equal(lines, other.envelope.lows)
        rows = np.arange(max(one.incident.start_row - CONTEXT, 1), min(one.closing.row + CONTEXT, 3_000) + 1)
        np.testing.assert_array_equal(lines[Line.ROW], rows)
        np.testing.assert_array_equal(lines[ColumnLine.READING.of(0)], frame["load"].gather(rows - 1))
        usual = 100 + 40 * daily(3_000)[rows - 1]
        for below in (usual - lines[ColumnLine.LOW.of(0)], lines[ColumnLine.HIGH.of(0)] - usual):
            assert (below > 0).all() and (below < 8).all()


def test_a_spike_is_listed_once_though_it_alarms_for_a_window(load_models):
    values = raised(raised(100 + 40 * daily(600) + 0.8 * noise(600), 100, 3, 50), 400, 12, 50)
    digest = digest_of(load_models["one"], timed(load=values), [101, 405], least_alarms=10)
    assert [one.incident.start_row for one in digest.close_ups.listed] == [401]
    rows = [alarm.row for alarm in digest.other_alarms()]
    assert 101 <= rows[0] <= 103 and not [row for row in rows[1:] if 100 < row < 115 or 400 < row < 425]


@pytest.mark.parametrize("form", ["as it is", "newest first", "without dates", "numbers", "one wrong date"])
def test_the_axis_is_time_and_has_the_gap(load_models, form):
    frame = timed(load=load(600)).with_row_index().filter(~pl.col("index").is_between(350, 449))
    if form == "one wrong date":
        frame[20, "time"] = "1970-01-01 00:00:00"
    frame = {
        "newest first": frame.reverse(),
        "without dates": frame.with_columns(pl.col("time").str.slice(11)),
        "numbers": frame.with_columns(time=pl.col("index") * 300),
    }.get(form, frame)
    digest = digest_of(load_models["one"], frame.drop("index"), [DAY])
    start, end = view_of(digest)
    assert end - start == 599 * 300
    assert (Drawn(digest.overview, (start, end)).gaps - start).tolist() == [[349 * 300, 450 * 300]]
    assert digest.clock.dated == (form != "numbers")
    if form == "as it is":
        assert start == MONDAY.replace(tzinfo=UTC).timestamp()


def troubled_fleet():
    """b has a spike, c falls silent for good, and a newcomer has markup for a name."""
    calm = 100 + 40 * daily(DAY) + 0.5 * noise(DAY)
    return hosts(a=calm, b=raised(calm, 100, 6, 60), c=calm[:200], **{MARKUP: calm})


def test_a_fleets_page_opens_with_its_groups_by_trouble(load_models):
    digest, cut = (digest_of(load_models["fleet"], troubled_fleet(), cuts) for cuts in ((), (2, 403, 820)))
    page = page_of(cut)
    assert re.findall("<h2>(.*?)</h2>", page.html)[:2] == ["Groups by trouble", "Groups against time"]
    assert [(row[0], row[1]) for row in page.table("groups")] == [
        ("b", "288"),
        ("c", "200"),
        (MARKUP, "288"),
        ("a", "288"),
    ]
    assert MARKUP in page.chart_texts and sum("Close-up" in chart for chart in page.charts) == 3
    np.testing.assert_array_equal(digest.groups.conditions, cut.groups.conditions)
    hours = (cut.groups.buckets.starts - view_of(cut)[0]) / 3_600
    b, c = (cut.groups.conditions[cut.groups.tallies[host].line] for host in "bc")
    assert hours[b == Condition.HIGH][[0, -1]] == pytest.approx([100 / 12, 105 / 12], abs=0.2)
    assert hours[c == Condition.NO_ROWS].min() == pytest.approx(200 / 12, abs=0.2)
    spike = cut.close_ups.listed[0].envelope.highs[ColumnLine.READING.of(0)]
    assert spike.tolist() == troubled_fleet().filter(host="b")["load"][: len(spike)].to_list()


def test_a_fleet_too_large_to_record_keeps_little_of_each_group(load_models, monkeypatch):
    monkeypatch.setattr(close_ups, "_ROOM", 1)
    frame = hosts(**{f"new-{host}": raised(load(200), 50, 150, 300 + host) for host in range(80)})
    digest = digest_of(load_models["fleet"], frame, [8_000], least_alarms=1)
    assert len(pickle.dumps(digest)) < 1_500_000
    # The gravest found no room when it opened, and is kept coarsely from before its start.
    gravest = digest.close_ups.listed[0]
    readings = gravest.envelope.highs[ColumnLine.READING.of(0)]
    assert gravest.group == "new-79" and len(readings) < 40 and readings[0] < 200 < 400 < readings[-1]


def test_an_endless_incident_keeps_its_peak_in_bounded_memory_and_a_small_page(load_models):
    model, values = load_model(load_models["one"]), raised(load(24_000) + 30, 10_000, 1, 7_000)
    digest, incidents, sizes = Digest(model, IncidentRule()), Incidents(), []
    for results in Judge(model).tables(map(FrameTable, timed(load=values).iter_slices(1_500))):
        digest.add(results, incidents.observe(model, results, digest.rule))
        sizes.append(len(pickle.dumps(digest)))
    digest.close(incidents.closing())
    assert sizes[-1] < 1.02 * sizes[1]
    for envelope in (digest.overview, digest.close_ups.listed[0].envelope):
        assert envelope.highs[ColumnLine.READING.of(0)].max() == values.max().round(3)
    page = page_of(digest)
    assert "standard input" in page.text and "still open" in page.text and len(page.html) < 300_000


def test_a_tables_page_leads_with_its_strangest_rows_and_marks_the_cell(plane_model):
    rows = "a,b\n10,100\n10.0,300\n999,100\n"
    outcome = run("detect", plane_model, write("in.csv", rows), "--report", "r.html")
    page = Page()
    assert re.search("<h2>(.*?)</h2>", page.html)[1] == "Strangest rows"
    first, why, second, _ = page.table("rows")
    assert (first[0], first[3:], second[0], second[3:]) == ("3", ["999", "100"], "2", ["10.0", "300"])
    assert why == [outcome.column("anomaly_reason")[2]]
    assert re.findall("<mark>(.*?)</mark>", page.html) == ["999", "300"]


def test_a_scan_reports_records_with_uneven_times_as_a_table(rng):
    sales = normal_table(300).with_columns(time=1.7e9 + rng.exponential(600, 300).cumsum().round())
    sales[150, "a"] = 99.0
    sales.write_csv("sales.csv")
    run("scan", "sales.csv", "--max-detectors", 12, "--jobs", 1, "--report", "r.html")
    page = Page()
    assert "immuno scan" in page.text and "Incidents" not in page.text
    assert page.table("rows")[0][0] == "151" and "Over time" in page.text


def test_with_a_state_the_page_agrees_with_the_incidents_file(sensor_model):
    lines = FAULTS.read_text().splitlines(keepends=True)
    flags = ("--state", "s", "--incidents", "i.jsonl", "--incident-gap", 200, "--incident-min-alarms", 20)
    run("detect", sensor_model, write("log.csv", "".join(lines[:720])), *flags)
    write("log.csv", "".join(lines[:950]))
    run("detect", sensor_model, "log.csv", *flags, "--report", "r.html")
    page, last = Page(), json.loads(Path("i.jsonl").read_text().splitlines()[-1])
    ((number, start, *_, reason),) = page.table("incidents")
    assert (number, start) == (
        str(last["incident"]),
        last["start"],
    ) and "began in an earlier run" in page.text
    assert page.charts[1] == f"Close-up of incident {number}"
    # The close-up starts with the run, at 11:59, though that is long before the incident's end.
    assert page.chart_texts.count("12:00") == 2 and reason.partition("=")[0] in page.chart_texts


def test_an_incident_that_ended_long_before_this_runs_rows_is_still_drawn(load_models):
    frame = timed(load=raised(load(9 * DAY), 95, 5, 90))
    flags = ("--state", "s", "--incidents", "i.jsonl", "--incident-min-alarms", 5)
    for rows, report in ((frame[:100], ()), (pl.concat([frame[:100], frame[-30:]]), ("--report", "r.html"))):
        run("detect", load_models["one"], write("log.csv", rows.write_csv()), *flags, *report)
    assert Page().charts[1:] == ["Close-up of incident 1"]


def test_incidents_have_the_numbers_and_reasons_of_their_events(load_models):
    timed(load=raised(raised(load(300), 50, 2, 30), 200, 2, 90)).write_csv("log.csv")
    flags = ("--incidents", "-", "--incident-min-alarms", 2, "--report", "r.html")
    events = map(
        json.loads, run("detect", load_models["one"], Path("log.csv").resolve(), *flags).out.splitlines()
    )
    closed = sorted(
        (event for event in events if event["event"] == "close"), key=lambda event: -event["peak"]
    )
    page = Page()
    assert len(closed) >= 2 and [row[:2] + row[3:] for row in page.table("incidents")] == [
        [str(event[key]) for key in ("incident", "start", "alarms", "level", "reason")] for event in closed
    ]
    assert set(re.findall('href="#(incident[^"]*)"', page.html)) == set(
        re.findall('id="(incident-[^"]*)"', page.html)
    )
    assert str(Path.cwd()) not in page.html


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        ("--preset paper --radii 0.05,0.1", "self"),
        ("--representatives centroids", "self"),
        ("--preset paper --algorithm v-detector", "non-self"),
        ("--preset paper --algorithm matrix --window 1", "rings"),
    ],
)
def test_outlines_bound_the_region_that_the_model_flags(flags, kind):
    normal_table(200).write_csv("n.csv")
    run("train", "n.csv", "-o", "m.npz", "--max-detectors", 6, "--jobs", 1, *flags.split())
    model = load_model("m.npz")
    xs, ys = np.linspace(model.guards.low, model.guards.high, 150).T
    outlines = outlines_of(model, 10)
    traced = trace(outlines, grid_points(model, xs, ys), xs, ys)
    assert outlines.kind == kind and len(traced) == len(model.detectors)
    corners = np.vstack([curve for one in traced for curves in one.curves for curve in curves])
    flagged = grid_scores(model, xs, ys) > model.threshold
    edge = np.argwhere(flagged[:, 1:] != flagged[:, :-1])[:, ::-1]
    in_steps = (corners - model.guards.low) / [xs[1] - xs[0], ys[1] - ys[0]]
    assert len(edge) > 20 and cdist(edge, in_steps).min(axis=1).max() < 4


def test_inspect_draws_the_detectors_and_never_over_the_model(n_model, algorithm):
    assert "Threshold" in run("inspect", n_model, "--report", "r.html").out
    page = Page()
    legend = {"clustered": "contours of the score", "v-detector": "its radius", "matrix": "its greatest"}
    assert len(page.charts) == 1 and legend[algorithm] in page.text and {"a", "b"} <= set(page.chart_texts)
    run("inspect", n_model, "--report", n_model, status=2)


def test_inspect_draws_a_bounded_number_of_a_fleets_rhythms(load_models, monkeypatch):
    monkeypatch.setattr("immuno_cli.report.pages._MOST_RHYTHMS", 2)
    run("inspect", load_models["fleet"], "--report", "r.html")
    page = Page()
    assert len(page.charts) == 2 and "the first 2 of 3" in page.text
    assert {"a: load", "b: load", "daily", "12:00", "100"} <= set(page.chart_texts)


def test_detect_report_is_silent_under_cron_and_needs_no_scikit_learn(plane_model):
    script = (
        "import sys; from immuno_cli.cli.main import app\n"
        "app(sys.argv[1:], standalone_mode=False); print('sklearn' in sys.modules)"
    )
    arguments = ["detect", plane_model, write("in.csv", "a,b\n99,100\n"), "-o", "o.csv", "--report", "r.html"]
    # Where matplotlib cannot make its folder, it has the most to say.
    environment = {"MPLCONFIGDIR": write("not-a-folder", "")}
    done = subprocess.run([sys.executable, "-c", script, *arguments], env=environment, capture_output=True)
    assert (done.stdout, done.stderr) == (b"False\n", b"")
    assert len(Page().charts) == 2


def test_users_text_stays_text():
    names = {"s0": MARKUP, "s1": r"_$\nonsense{$", "s2": "温度\x1b"}
    log = sensor_log(400).rename(names).with_columns(mode=pl.Series(["$on$", "<img>"] * 200))
    log.write_csv("normal.csv")
    for row, name in enumerate(names.values(), 1):
        log[50 * row, name] = 99.0
    log[300, "mode"] = "<img src=x>"
    log.write_csv("<img>&amp;.csv")
    run("train", "normal.csv", "-o", "m.npz", "--window", 1)
    run("detect", "m.npz", "<img>&amp;.csv", "--report", "r.html")
    page = Page()
    assert {MARKUP, names["s1"], r"温度\x1b", "$on$"} <= set(page.chart_texts)
    assert "<img>&amp;.csv" in page.text and "mode=<img src=x>" in page.text


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("", "No row was judged"),
        (",\nx,y\n", "2 invalid"),
        ("10,100\n", "Anomalies 0"),
        ("inf,100\n1.7e308,-1.7e308\n-1.7e308,\n10,-inf\n10,100\n", "Anomalies 4"),
    ],
)
def test_empty_and_extreme_input(plane_model, rows, said):
    run("detect", plane_model, write("in.csv", "a,b\n" + rows), "--report", "r.html")
    page = Page()
    assert said in page.text and "Flagged region" in page.text


def test_region_is_where_the_model_flags_rows_even_with_a_time_column():
    sensor_log(400, memories=(0, 0)).with_columns(pl.col("s1") + 100).write_csv("log.csv")
    run("train", "log.csv", "-o", "m.npz", "--window", 1)
    model = load_model("m.npz")
    # So many equal readings would count as a stuck sensor, were the grid taken for a series.
    xs = np.append(np.linspace(49.8, 50.2, 200), 70)
    flagged = grid_scores(model, xs, np.array([150.0, 170.0])) > model.threshold
    assert not flagged[0, :-1].any() and flagged[0, -1] and flagged[1].all()


def test_evaluate_page_has_the_figures_the_labels_and_both_curves(sensor_model):
    options = ("--label-column", "fault", "--format", "json", "--report", "r.html")
    figures = json.loads(run("evaluate", sensor_model, FAULTS, *options).out)
    page = Page()
    assert f"Detection rate {figures['detection_rate']:.1%}" in page.text
    assert f"ROC AUC {figures['roc_auc']:.3f}" in page.text
    assert page.table("confusion") == [
        ["anomalous", f"{figures['tp']:,} TP", f"{figures['fn']:,} FN"],
        ["normal", f"{figures['fp']:,} FP", f"{figures['tn']:,} TN"],
    ]
    assert page.charts[:2] == ["ROC curve", "Precision-recall curve"]
    assert "Labelled as anomalous" in page.chart_texts


def test_evaluate_page_with_one_class_says_why_it_has_no_curves(plane_model):
    normal_table(50).with_columns(label=0).write_csv("in.csv")
    run("evaluate", plane_model, "in.csv", "--label-column", "label", "--report", "r.html")
    page = Page()
    assert "ROC curve" not in page.charts
    assert "one kind only" in page.text and "ROC AUC –" in page.text


def compare_iris(*options):
    variants = {MARKUP: {"preset": "paper"}, "_$near$": {"algorithm": "nearest-neighbours"}}
    config = write("c.yaml", json.dumps({"self": ["setosa", "virginica"], "variants": variants}))
    shared = ("--label-column", "species", "--repeats", 2, "--format", "json", "--report", "r.html")
    return json.loads(run("compare", SAMPLES / "iris.csv", "--config", config, *shared, *options).out)


def test_compare_page_has_the_table_and_bars():
    cases = compare_iris()
    page = Page()
    assert [row[:3] for row in page.table("results")] == [
        [
            case["method"],
            case["self"],
            f"{case['detection_rate']:.1%} ±{100 * case['detection_rate_std']:.1f}",
        ]
        for case in cases
    ]
    assert {MARKUP, "_$near$", "self virginica", "False alarm rate"} <= set(page.chart_texts)


def test_compare_page_has_a_sweep_line_for_each_method_and_self_class():
    compare_iris("--sweep", "self-radius=0.1,0.2")
    page = Page()
    titles = ("Detection rate", "False alarm rate", "Detectors")
    assert page.charts == [f"{title} against self-radius" for title in titles]
    assert f"{MARKUP}, self setosa _$near$, self setosa {MARKUP}, self virginica" in page.text
    assert [row[2] for row in page.table("results")] == ["0.1", "0.2", "–"] * 2


def test_an_incident_shows_the_taught_fault_that_it_resembles():
    def log(name, seed, count, **shifts):
        columns = {"flow": noise(count, seed), "heat": noise(count, seed + 50)}
        for column, start in shifts.items():
            columns[column] = raised(columns[column], start, 20, 12)
        return write(name, timed(**columns).write_csv())

    run("train", log("past.csv", 0, 400), "-o", "plain.npz", "--window", 1, "--max-detectors", 30)
    run("teach", "plain.npz", log("leak.csv", 1, 20, flow=0), "--as", MARKUP, "-o", "taught.npz")
    run("detect", "taught.npz", log("new.csv", 2, 200, flow=30, heat=130), "--report", "r.html")
    page = Page()
    kinds = {row[-1].partition("=")[0]: row[-2] for row in page.table("incidents")}
    assert kinds == {"flow": MARKUP, "heat": "unknown"}
    assert f"Incident 1 · {MARKUP}" in page.text
