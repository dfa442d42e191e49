import datetime
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

import rankfill as rf
from rankfill.data.intake import observe, take_in

NAN = np.nan
MATRICES = arrays(
    np.float64,
    array_shapes(min_dims=2, max_dims=2, max_side=6),
    elements=st.sampled_from([NAN, 0.0, -1.5, 2.0, 1e9]),
).filter(lambda matrix: not np.isnan(matrix).all())


def forms_of(matrix):
    holes = np.isnan(matrix)
    shuffled = np.random.default_rng(0).permutation(np.argwhere(~holes))
    rows, cols = shuffled.T
    coo = sparse.coo_array((matrix[rows, cols], (rows, cols)), shape=matrix.shape)
    return [
        matrix,
        np.asfortranarray(matrix),
        matrix.astype(">f4"),
        np.where(holes, None, matrix).tolist(),
        np.ma.array(np.where(holes, np.inf, matrix), mask=holes),
        pd.DataFrame(matrix),
        pd.DataFrame(matrix).convert_dtypes(),
        pd.DataFrame(matrix).astype(object),
        pl.from_numpy(matrix, orient="row"),
        pl.from_numpy(matrix, orient="row").fill_nan(None),
        coo,
        coo.tocsr(),
        sparse.csc_matrix(coo),
        rf.Cells(rows, cols, matrix[rows, cols], matrix.shape),
        rf.Cells(*np.indices(matrix.shape).reshape(2, -1) * 7 - 3, matrix.ravel()),
    ]


@given(MATRICES)
def test_every_form_of_a_matrix_gives_the_same_observations(matrix):
    rows, cols = np.nonzero(~np.isnan(matrix))
    for form in forms_of(matrix):
        cells = observe(form)
        assert cells.shape == matrix.shape
        assert (cells.rows.dtype, cells.cols.dtype, cells.values.dtype) == ("i4", "i4", "f8")
        assert (cells.rows.tolist(), cells.cols.tolist()) == (rows.tolist(), cols.tolist())
        assert cells.values.tolist() == matrix[rows, cols].tolist()


@pytest.mark.parametrize("indices", [[0, 1, 2], [2, 0, 1]])
def test_sparse_input_is_neither_changed_nor_shared(indices):
    data = sparse.csr_array(([1.0, 0.0, 3.0], indices, [0, 3]), shape=(1, 3))
    cells = observe(data)
    assert data.indices.tolist() == indices
    assert cells.count == 3
    assert not np.shares_memory(cells.values, data.data)
    assert not np.shares_memory(cells.cols, data.indices)


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "dok", "lil"])
def test_sparse_input_stays_sparse_beyond_32_bit_flat_indices(form):
    side = 70_000
    data = sparse.coo_array(([1.0, 2.0], ([side - 1, 5], [side - 1, 6])), shape=(side, side))
    data = data.asformat(form)
    tracemalloc.start()
    cells = observe(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * side
    assert (cells.rows.tolist(), cells.cols.tolist()) == ([5, side - 1], [6, side - 1])


DAYS = [datetime.date(2021, 1, day) for day in (9, 2, 10)]


@pytest.mark.parametrize(
    ("labels", "unordered"),
    [
        ([9, 2, 10], False),
        ([9 * 10**15, -2, 10**16], False),
        (np.array([9, 2, 10], np.uint8), False),
        ([0.9, 0.2, 1.0], False),
        (DAYS, False),
        (np.array(DAYS, "datetime64[ns]"), False),
        (pd.Series(pd.to_datetime(DAYS, utc=True)), False),
        (["b", "a", "c"], True),
        (pl.Series(["b", "a", "c"]), True),
        (pd.Categorical(["b", "a", "c"]), True),
        ([1, "1", 2], True),
        ([("b", 1), ("a", 2), ("b", 2)], True),
    ],
)
def test_labels_are_ordered_by_value_and_found_again(labels, unordered):
    cells, layout = take_in(rf.Cells(labels, [0, 0, 0], [1.0, 2.0, 3.0]))
    assert cells.values.tolist() == [2, 1, 3]
    assert cells.unordered == (unordered, False)
    assert layout.rows.positions(labels).tolist() == [1, 0, 2]


def test_masked_values_of_triplets_are_holes():
    assert observe(rf.Cells([0, 1], [0, 0], np.ma.array([1, 2], mask=[0, 1]))).count == 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[1, 2], [np.inf, 3]], "row 1, column 0 is infinite.*NaN"),
        (pd.DataFrame({"x": [1, -np.inf]}, index=["a", "b"]), "row 'b', column 'x' is infinite"),
        (rf.Cells(["u"], [7], [np.inf]), "row 'u', column 7 is infinite"),
        ([[1e200]], "too large"),
        ([[1, 2], [3, "four"]], "row 1, column 1 holds the text 'four'"),
        (np.array([["1", "x"]]), "row 0, column 1 holds the text 'x'"),
        (rf.Cells([0, 1], [0, 0], [1, "x"]), "row 1, column 0 holds the text 'x'"),
        (np.full((2, 2), NAN), "no observed cell"),
        (np.empty((0, 3)), "no observed cell"),
        (pd.DataFrame({"x": []}), "no observed cell"),
        (sparse.csr_array((3, 3)), "no observed cell"),
        (rf.Cells([], [], []), "no observed cell"),
        (np.ones(3), r"2 dimensions.*reshape"),
        (pd.Series([1.0]), "2 dimensions"),
        (sparse.coo_array(np.ones(3)), "2 dimensions"),
        (np.ones((2, 2, 2)), "fit_many"),
        ("table.csv", "not a str"),
        (None, "not a NoneType"),
        (pl.LazyFrame({"x": [1.0]}), "not a LazyFrame"),
        ([[1, 2], [3]], "differ in length"),
        (np.ones((2, 2), complex), "complex"),
        (sparse.csr_array(np.ones((2, 2), complex)), "complex"),
        (pd.DataFrame({"z": [1j]}), "column 'z' holds complex"),
        (np.array([[1, 2j]], object), "complex"),
        (np.zeros((2, 2), "datetime64[D]"), "datetime64"),
        (sparse.bsr_array(np.eye(2)), "BSR array pads with zeros"),
        (sparse.dia_array(np.eye(2)), "DIA array pads with zeros"),
        (rf.Cells(["a", "b", "a"], [5, 5, 5], [1, 2, 3]), "row 'a', column 5 is given more than"),
        (sparse.coo_array(([1, -1], ([0, 0], [1, 1]))), "row 0, column 1 is given more than"),
        (sparse.csr_array(([1, 2], [1, 1], [0, 2])), "row 0, column 1 is given more than"),
        (rf.Cells([0, 1], [0], [1, 2]), "one length"),
        (rf.Cells([0, 2], [0, 0], [1, 2], (2, 2)), "Cell 1 is in row 2, outside"),
        (rf.Cells([0], [-1], [1], (2, 2)), "column -1, outside"),
        (rf.Cells([0.5], [0], [1], (2, 2)), "0.5 is not a whole number"),
        (rf.Cells(["a"], [0], [1], (2, 2)), "'a' is not a whole number"),
        (rf.Cells([0], [0], [1], (2, 0)), "positive whole numbers"),
        (rf.Cells([0, NAN], [0, 0], [1, 2]), "Cell 1 has no row label"),
        (rf.Cells([0, 0], ["a", None], [1, 2]), "Cell 1 has no column label"),
        (rf.Cells([0], [0], [1], (10**13, 2)), "would need 640 TB"),
    ],
)
def test_bad_input_is_refused_with_its_place(data, message):
    with pytest.raises(rf.InputError, match=message):
        observe(data)
