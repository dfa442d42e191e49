import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import datasets

import rankfill as rf
from rankfill.data.intake import observe, take_in
from rankfill.data.markers import find_suspects

N = 600


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def suspects(*columns):
    return find_suspects(observe(np.column_stack(columns)))


@pytest.mark.parametrize(
    ("draw", "markers"),
    [
        (lambda rng: rng.normal(50, 2, N), [-999]),
        (lambda rng: rng.normal(0, 30, N), [-9999, -999]),
        (lambda rng: rng.normal(15, 9, N), [-200]),
        (lambda rng: rng.gamma(2, 120, N).round() + 2, [-200]),
        (lambda rng: rng.lognormal(7, 1, N), [-999]),
        (lambda rng: rng.integers(18, 90, N), [-1]),
        (lambda rng: rng.integers(1, 6, N), [97, 98, 99]),
        (lambda rng: rng.integers(1, 6, N), [9]),
        (lambda rng: rng.integers(1, 3, N), [7, 9]),
        (lambda rng: rng.integers(0, 2, N), [-99]),
        (lambda rng: rng.lognormal(8, 0.5, N) * (rng.random(N) < 0.1), [99999]),
        (lambda rng: rng.normal(20, 3, N), [999.9]),
        (lambda rng: rng.normal(20, 3, N), [5000]),
        (lambda rng: rng.normal(280, 9, N), [9.96921e36]),
    ],
)
@pytest.mark.parametrize("share", [0.02, 0.7])
def test_markers_are_found(rng, draw, markers, share):
    column = np.where(rng.random(N) < share, rng.choice(markers, N), draw(rng))
    assert suspects(rng.normal(size=N), column) == {1: tuple(markers)}


def test_honest_data_is_not_suspected(rng):
    shape = (N, 300)
    tables = [
        rng.pareto(1, shape).round(),
        rng.standard_cauchy(shape).round(),
        rng.lognormal(3, 2, shape).round() * (rng.random(shape) < 0.1),
        rng.negative_binomial(0.1, 0.01, shape),
        rng.normal(1000, 5, shape) * (rng.random(shape) < 0.8),
        np.minimum(rng.lognormal(4, 1, shape), 999).round(),
        rng.choice([0, 1, 10, 100, 1000], shape),
        rng.integers(-1, 30, shape),
        np.minimum(rng.geometric(0.55, shape), 9),
        rng.choice([1, 3, 9], shape),
        datasets.load_digits().data,
        datasets.load_digits().data * 255 / 16,
        rng.normal(size=(3, 300)) * 2.0**63,
        datasets.load_breast_cancer().data,
    ]
    assert [find_suspects(observe(table)) for table in tables] == [{}] * len(tables)
    assert not suspects(np.append(rng.normal(size=N), 9999))


def test_the_stop_names_every_column_and_value(rng):
    frame = pd.DataFrame(rng.normal(20, 3, (N, 4)), columns=list("abcd"))
    frame.loc[:9, "a"], frame.loc[0, "b"], frame.loc[:5, "d"] = -999, -999, 99999
    named = r"-999 in columns 'a', 'b'; 99999 in column 'd'.*missing=\[-999, 99999\].*missing=\(\)"
    with pytest.raises(rf.InputError, match=named):
        rf.fit(frame)
    with pytest.raises(rf.InputError, match="column: 99999 in column 'd'"):
        rf.evaluate(frame, missing=-999)
    assert take_in(frame, missing=()).observations.density == 1
    cells = take_in(frame, missing={"a": -999, "b": [-999], "d": ()}).observations
    assert cells.column_counts.tolist() == [N - 10, N - 1, N, N]


def test_named_markers_are_holes_in_every_form():
    matrix = np.array([[1, -99.9], [-99.9, 4], [5, 6]])
    expected = np.where(matrix < 0, np.nan, matrix)
    words = np.where(matrix < 0, "n.d.", matrix.astype(str))
    for data in (
        matrix,
        matrix.astype(np.float32),
        pd.DataFrame(matrix),
        pl.from_numpy(matrix),
        sparse.csr_array(matrix),
        pd.DataFrame(words),
        pl.from_numpy(words),
    ):
        cells = take_in(data, {}, missing=[-99.9, "n.d."]).observations
        np.testing.assert_array_equal(cells.dense(), expected)
    assert (matrix < 0).sum() == 2


def test_blank_and_marked_labels_are_holes():
    frame = pd.DataFrame({"job": ["a", "b", "?", " "] * 5})
    assert take_in(frame, {}, missing="?").observations.count == 10
    assert take_in(frame, {}, missing=()).observations.count == 20


@pytest.mark.parametrize("missing", [True, [None], [[1]], {"z": [1]}])
def test_bad_markers_are_refused(missing):
    with pytest.raises(rf.InputError, match="missing"):
        rf.fit(pd.DataFrame({"x": [1.0, 2.0]}), missing=missing)
