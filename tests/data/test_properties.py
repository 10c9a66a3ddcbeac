"""Random tables, saved in random ways. `STACKER_PROPERTY_SEEDS=2000` makes a longer run."""

import csv
import os
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from stacker.core import StackerError
from stacker.data import Dataset, write_submission

pytestmark = pytest.mark.parametrize("seed", range(int(os.environ.get("STACKER_PROPERTY_SEEDS", "25"))))

WORDS = ["None", "NA", "null", "a,b", "c;d", 'say "x"', "two\nlines", "it's", "東京", "=1+1", "p|q", "t\tu"]
NAMES = ["a[0]", "b: c", "d, e", "<f>", "g;h", "größe", "7", "k_k", 'q"']
LABELS = [
    ["no", "yes"],
    [False, True],
    [-1, 1],
    [3, 7, 9],
    ["NA", "None", "null"],
    ["C", "CL", "D"],
    ["007", "07", "7"],
]
COLUMNS = [
    lambda rng, n: pd.Series(rng.normal(size=n) * 10.0 ** rng.integers(-8, 9)),
    lambda rng, n: pd.Series(rng.integers(-5000, 5000, n)),
    lambda rng, n: pd.Series(rng.random(n) < 0.5, dtype=object),
    lambda rng, n: pd.Series(rng.choice(WORDS, n)),
    lambda rng, n: pd.Series([f"{rng.choice([*'ABC'])}/{rng.integers(99)}/{rng.choice([*'PS'])}" for _ in range(n)]),
    lambda rng, n: pd.Series(pd.to_datetime(rng.integers(0, 2 * 10**9, n), unit="s")),
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def competition(rng):
    """Train, test and the classes in order."""
    n_train, n = (n_train := rng.integers(8, 60)), n_train + pick(rng, [1, 2, 20])
    spell = pick(rng, ["{:04d}".format, "{:04d}_01".format, lambda i: str(9 * 10**18 + int(i)), str])
    rows = pd.DataFrame({"id": [spell(i) for i in rng.permutation(n)]})
    for name in rng.permutation(NAMES)[: rng.integers(1, 7)]:
        column = pick(rng, COLUMNS)(rng, n)
        rows[str(name)] = column.where(rng.random(n) > pick(rng, [0, 0.2]))
    labels = pick(rng, LABELS)
    return rows[:n_train].assign(y=[labels[i] for i in np.arange(n_train) % len(labels)]), rows[n_train:], labels


def saved(rng, frame):
    sep, decimal = pick(rng, [(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), ("|", ".")])
    end = pick(rng, ["\n", "\r\n"])
    # Quoting everything makes pandas ignore `decimal`, which is one more way to save.
    quoting = pick(rng, [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    text = frame.to_csv(sep=sep, decimal=decimal, lineterminator=end, quoting=quoting, index=rng.random() < 0.2)
    return pick(rng, ["", "\ufeff", end, f"A title{end}"]) + text + pick(rng, ["", end, f" {end}"])


def expected_values(train, rows):
    """A column's encoding, the slow way."""
    if train.isna().all():
        return np.full(len(rows), np.nan)
    if train.dtype.kind == "M":
        return (rows - pd.Timestamp(0)) / pd.Timedelta(days=1)
    if isinstance(train.dropna().iloc[0], str):
        levels = sorted(set(train.dropna()))
        return [levels.index(value) if value in levels else np.nan for value in rows]
    return rows.astype(float)


def test_a_saved_table_reads_back_as_its_values(seed, write):
    rng = np.random.default_rng(seed)
    train, test, labels = competition(rng)
    shuffled = test[rng.permutation(test.columns)]
    dataset = Dataset.read(write("train.csv", saved(rng, train)), write("test.csv", saved(rng, shuffled)), target="y")

    assert [dataset.target.task.classes[code] for code in dataset.target.codes] == train["y"].tolist()
    assert list(dataset.target.task.classes) == labels
    for raw, typed, ids in ((train, dataset.train, dataset.train_ids), (test, dataset.test, dataset.test_ids)):
        table = dataset.schema.encode(typed)
        assert ids.tolist() == raw["id"].tolist()
        for name in test.columns[1:]:
            assert_allclose(table.values[:, table.position(name)], expected_values(train[name], raw[name]), rtol=1e-14)


def test_a_rows_encoding_depends_on_neither_its_batch_nor_other_columns(seed):
    rng = np.random.default_rng(seed)
    train, test, _ = competition(rng)
    schema = pickle.loads(pickle.dumps(Dataset.read(train, test, target="y").schema))
    table, rows = schema.encode(test), rng.integers(len(test), size=pick(rng, [0, 1, 5]))

    assert_array_equal(schema.encode(test.iloc[rows]).values, table.values[rows])
    assert_array_equal(schema.encode(table.frame).values, table.values)
    name = test.columns[1]
    alone = Dataset.read(train[[name, "y"]], target="y").schema.encode(test)
    assert_array_equal(alone.values, table.select([name]).values)


def test_each_id_is_submitted_with_its_own_answer(seed, write, tmp_path):
    rng = np.random.default_rng(seed)
    train, test, labels = competition(rng)
    prefix = pick(rng, ["", "y_", "Class "])
    columns = [f"{prefix}{label}" for label in labels] if len(labels) > 2 and rng.random() < 0.7 else ["y"]
    sample = pd.DataFrame({"id": rng.permutation(test["id"])} | dict.fromkeys(rng.permutation(columns).tolist(), 0))
    dataset = Dataset.read(train, test, sample_submission=write("sample.csv", saved(rng, sample)))
    if columns == ["y"]:
        answer = rng.integers(len(labels), size=(len(test), 1))
        form, cells = "labels", [[str(labels[i])] for i in answer[:, 0]]
    else:
        answer = rng.dirichlet(np.ones(len(labels)), len(test))
        form, cells = "probabilities", [[repr(p) for p in row] for row in answer.tolist()]

    write_submission(dataset.submission(answer, form), tmp_path / "out.csv")

    header, *written = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    by_id = {key: dict(zip(columns, row, strict=True)) for key, row in zip(test["id"], cells, strict=True)}
    assert header == list(sample)
    assert written == [[key, *(by_id[key][name] for name in header[1:])] for key in sample["id"]]


def test_a_mangled_file_is_read_or_refused_but_never_crashes(seed, write):
    rng = np.random.default_rng(seed)
    files = [bytearray(saved(rng, frame).encode()) for frame in competition(rng)[:2]]
    content = pick(rng, files)
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(pick(rng, [len(content), 40]) + 1)
        junk = pick(rng, [b"", b'"', b",", b";", b"\n", b"\r", b"\0", b"\xff", b"?", b"9" * 30, b"-", b"e"])
        content[start : start + pick(rng, [0, 1, 5, 10_000])] = junk
    try:
        dataset = Dataset.read(write("train.csv", bytes(files[0])), write("test.csv", bytes(files[1])))
    except StackerError as error:
        assert ".csv" in str(error) or "target" in str(error)
    else:
        table = dataset.schema.encode(dataset.test)
        assert len(table) == len(dataset.test_ids)
        assert not np.isinf(table.values).any()
