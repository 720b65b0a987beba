"""What --report gathers, and what its pages say."""

import json
import pickle
import re
import subprocess
import sys
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import SAMPLES, normal_table, run, sensor_log, write

from immuno_cli.columns.frames import ArrayTable
from immuno_cli.judging.incidents import Incidents
from immuno_cli.judging.judge import Judge
from immuno_cli.judging.walk import IncidentRule
from immuno_cli.report.alarms import MOST_LISTED
from immuno_cli.report.digest import Digest
from immuno_cli.report.envelope import MOST_BUCKETS, Envelope
from immuno_cli.report.pages import write_detect_report
from immuno_cli.report.region import grid_scores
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
        rows = body.split("<tr>")[2:]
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


def test_envelope_equals_the_extremes_of_its_buckets_however_rows_arrive(rng):
    values = rng.normal(size=(9_001, 2))
    values[rng.random(values.shape) < 0.3] = np.nan
    values[100:200] = np.nan
    envelope = Envelope(2)
    for block in np.split(values, [1, 2, 2, 1_024, 1_025, 1_500, 8_999]):
        envelope.add(block)
    assert MOST_BUCKETS / 2 < len(envelope.starts) <= MOST_BUCKETS
    buckets = np.split(values[:, 1], envelope.starts[1:])
    for found, extreme in zip(envelope.of(1), (min, max), strict=True):
        expected = [extreme(bucket[~np.isnan(bucket)], default=np.nan) for bucket in buckets]
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("blocks", [1, 17])
def test_alarm_log_keeps_the_gravest_incidents_across_blocks(plane_model, rng, blocks):
    rows = np.flatnonzero(rng.random(3_000) < 0.15) + 1
    model = load_model(str(plane_model))
    values = np.tile([10.0, 100], (3_000, 1))
    values[rows - 1, 0] = 30 + 9 * rng.random(len(rows))
    digest, incidents = Digest(model, IncidentRule(gap=3, least_alarms=2)), Incidents()
    tables = (ArrayTable(["a", "b"], part) for part in np.array_split(values, blocks))
    found = [[0]]
    for results in Judge(model).tables(tables):
        digest.add(results, incidents.observe(model, results, digest.rule))
        found.append(results.scores)
    digest.close(incidents.closing())
    log, scores = digest.alarms, np.concatenate(found)

    groups = [group for group in np.split(rows, np.flatnonzero(np.diff(rows) > 4) + 1) if len(group) >= 2]
    gravest = sorted(np.argsort([-(scores[group] - model.threshold).sum() for group in groups])[:MOST_LISTED])
    assert log.incident_count == len(groups) > MOST_LISTED
    assert [
        (e.incident.number, e.incident.start_row, e.incident.end_row, e.incident.peak) for e in log.gravest
    ] == [(index + 1, groups[index][0], groups[index][-1], scores[groups[index]].max()) for index in gravest]
    assert log.highest["score"].to_list() == sorted(scores[rows], reverse=True)[:MOST_LISTED]


def test_a_long_run_of_anomalies_keeps_its_peak_in_bounded_memory_and_a_small_page(plane_model, rng):
    model = load_model(str(plane_model))
    judge, digest = Judge(model), Digest(model, IncidentRule())
    usual = ArrayTable(["a", "b"], rng.normal([30, 100], 1, (5_000, 2)))
    peak = ArrayTable(["a", "b"], np.array([[7777.0, 100]]))
    (results, peak_results), sizes = judge.tables([usual, peak]), []
    for index in range(40):
        digest.add(results, [])
        if index == 1:
            digest.add(peak_results, [])
        sizes.append(len(pickle.dumps(digest)))
    assert sizes[-1] < 1.02 * sizes[1]
    assert digest.values.of(0)[1].max() == 7777

    write_detect_report("r.html", digest, ["-"])
    page = Page()
    assert page.table("anomalies")[0][0] == "10,001"
    assert "standard input" in page.text and "Anomalies 200,001" in page.text
    assert len(page.html) < 1_500_000


def test_detect_page_agrees_with_the_rows_and_the_incidents_file(sensor_model):
    grouping = ("--incidents", "i.jsonl", "--incident-gap", 3, "--incident-min-alarms", 2)
    outcome = run("detect", sensor_model, FAULTS, *grouping, "--report", "r.html")
    page = Page()
    events = map(json.loads, Path("i.jsonl").read_text().splitlines())
    closed = [event for event in events if event["event"] == "close"]
    assert closed and [row[:4] + row[5:6] for row in page.table("incidents")] == [
        [str(event[key]) for key in ("incident", "start", "end", "alarms", "level")] for event in closed
    ]
    top = max(outcome.rows(), key=lambda row: float(row["anomaly_score"] or "-inf"))
    _, time, _, level, reason = page.table("anomalies")[0]
    assert (time, level, reason) == (top["time"], top["anomaly_level"], top["anomaly_reason"])
    assert f"Anomalies {outcome.column('anomaly_status').count('anomaly')} " in page.text
    assert {"Anomaly score", reason.partition("=")[0], "12:00:00"} <= set(page.chart_texts)
    assert str(SAMPLES) not in page.html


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
