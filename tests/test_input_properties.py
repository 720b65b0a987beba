"""Any table in any dialect, cut anywhere, reads the same; any bytes give a result or a clear refusal."""

import json
from itertools import pairwise

import numpy as np
import pytest
from helpers import run, write

from immuno_cli.columns.rows import Rows
from immuno_cli.errors import ImmunoError
from immuno_cli.judging.judge import Judge
from immuno_cli.reading.reader import TableReader
from immuno_cli.settings import PARSERS, Reading
from immuno_cli.store.models import load_model

NOTES = ["", "plain", "é漢😀", 'say "hi"', '5" pipe', "a,b;c|d\te", "two\nlines", "cr\r\nlf", "1,5", '"']
SCRAPS = [
    *(
        b",",
        b";",
        b"\t",
        b" ",
        b"|",
        b'"',
        b'""',
        b"\n",
        b"\n",
        b"\r",
        b"\r\n",
        b"\0",
        b"\xff",
        b"\xef\xbb\xbf",
    ),
    *(b"a", b"b", b"a,b\n", b"sep=", b"Total", b"kg", b"NA", b"inf", b"-", b".", b"1", b"1,234", b"1.5"),
    *(b"1e999", b"1e300", b"10,100\n", b"2025-01-06 10:00:00", b"31/02/2025", b"99:99", b'{"a":', b"}"),
]


@pytest.fixture
def model_path(n_models):
    return n_models["clustered"]


def pick(rng, options):
    return options[rng.integers(len(options))]


def cut(data, rng):
    places = np.unique(rng.integers(0, len(data) + 1, pick(rng, [1, 5, 25])))
    return [data[start:end] for start, end in pairwise([0, *places, len(data)])]


def random_table(rng):
    """The bytes of a table in a random dialect, the text of its rows, and their values of a and b."""
    delimiter, ending = pick(rng, ",;\t| "), pick(rng, ["\n", "\r\n", "\r"])
    mark, quote_all, trailing = pick(rng, ".,"), rng.random() < 0.2, pick(rng, ["", "", delimiter])
    order = rng.permutation(3)
    notes = ["plain", "é漢😀", "two words"] if delimiter == " " else NOTES

    def written(cells):
        def quoted(cell):
            special = quote_all or cell.startswith('"') or set(cell) & {delimiter, "\n", "\r"}
            return '"' + cell.replace('"', '""') + '"' if special else cell

        return delimiter.join(quoted(cells[place]) for place in order) + trailing

    values = rng.normal([10, 100], [2, 10], (pick(rng, [1, 3, 20, 130]), 2)).round(2)
    rows = [
        written([*(f"{value:.2f}".replace(".", mark) for value in row), pick(rng, notes)]) for row in values
    ]
    title = pick(rng, [[], [], ["Weekly report", ""], ["# Exported: 2025-01-06", "# Rate: 10"]])
    units = pick(rng, [[], [], [written(["°C", "kPa", "-"])]])
    lines = [*title, written(["a", "b", "note"]), *units]
    for row in rows:
        lines += [row, ""] if rng.random() < 0.1 else [row]
    text = pick(rng, ["", "\ufeff"]) + ending.join(lines) + pick(rng, ["", ending])
    return text.encode(), rows, values


def read(pieces, schema):
    return list(TableReader("t", Reading(), schema).blocks_of(pieces))


@pytest.mark.parametrize("seed", range(4))
def test_any_dialect_cut_anywhere_keeps_its_scores_and_text(seed, model_path):
    rng, model = np.random.default_rng(seed), load_model(model_path)
    for _ in range(30):
        data, rows, values = random_table(rng)
        # Without a model, a few rows cannot outweigh their titles; nor are they enough to learn from.
        for schema in (None, model.schema) if len(rows) > 3 else (model.schema,):
            blocks = read(cut(data, rng), schema)
            assert [text for block in blocks for text in block.records] == rows, data
            assert sorted(blocks[0].names) == ["a", "b", "note"], data
        results = list(Judge(model, reasons=False).tables(blocks))
        assert np.array_equal(np.vstack([part.values for part in results]), values), data
        expected = Judge(model).rows(Rows.of(values)).scores
        assert np.allclose(np.concatenate([part.scores for part in results]), expected, atol=1e-4)


def scraps(rng):
    start = pick(rng, [b"", b"a,b\n", b"a,b\n10,100\n", b"time,a,b\n"])
    return start + b"".join(pick(rng, SCRAPS) for _ in range(rng.integers(40)))


@pytest.mark.parametrize("seed", range(2))
def test_any_text_is_read_the_same_wherever_it_is_cut(seed, model_path):
    def outcome(pieces, schema):
        try:
            return [
                (block.layout, line, text, str(numbers))
                for block in read(pieces, schema)
                for line, text, numbers in zip(block.lines, block.records, block.numbers([0]), strict=True)
            ]
        except ImmunoError:
            return "refused"

    rng, known = np.random.default_rng(seed), load_model(model_path).schema
    for _ in range(150):
        data, schema = scraps(rng), pick(rng, [None, known])
        assert outcome(cut(data, rng), schema) == outcome([data], schema), data


def assert_result_or_refusal(*arguments):
    done = run(*arguments, status=None)
    assert done.status == 0 or (done.status == 2 and done.err.count("\n") == 1), done.err


@pytest.mark.parametrize("seed", range(2))
def test_any_bytes_as_data(seed, model_path):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        write(
            "t", pick(rng, [scraps(rng)] * 4 + [pick(rng, [b"", b"\x1f\x8b", b"PAR1\x15"]) + rng.bytes(60)])
        )
        assert_result_or_refusal("detect", model_path, "t", "--format", pick(rng, ["csv", "jsonl", "table"]))
        assert_result_or_refusal("train", "t", "-o", "m.npz")


def test_any_bytes_as_settings(model_path, rng):
    values = [
        "1",
        "-1",
        "1e999",
        "nan",
        "[a, [b]]",
        "{a: b}",
        "~",
        "''",
        "!!python/name:x",
        "&a",
        "*a",
        "|",
        '"',
    ]
    keys = [*PARSERS, "delimiter", "encoding", "decimal", "header", "variants", "sweep", "format", "jobs"]
    write("t", "a,b\n10,100\n")
    for _ in range(100):
        text = f"{pick(rng, keys)}: {pick(rng, values)}\n".encode() + pick(rng, [b"", b"", rng.bytes(3)])
        assert_result_or_refusal("detect", model_path, "t", "--config", write("c.yaml", text))


def test_any_value_in_a_models_metadata(n_model, rng):
    def slots(value):
        keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        return [slot for key in keys for slot in [(value, key), *slots(value[key])]]

    with np.load(n_model) as archive:
        arrays = dict(archive)
    write("t", "a,b\n10,100\n,900\n")
    for _ in range(40):
        metadata = json.loads(arrays["metadata"].item())
        holder, key = pick(rng, slots(metadata))
        holder[key] = pick(rng, [None, -1, 0, 10**12, 1e300, "x", "", [], {}, True])
        np.savez("m.npz", **arrays | {"metadata": np.array(json.dumps(metadata))})
        assert_result_or_refusal("detect", "m.npz", "t")
