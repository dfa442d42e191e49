import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import block_diag
from toys import Offsets, offset_table

import rankfill as rf

DATA = offset_table()[0]


@pytest.mark.parametrize(
    "option",
    [
        {"draws": 0},
        {"draws": 10.5},
        {"warmup": -1},
        {"chains": True},
        {"seed": -1},
        {"seed": None},
        {"workers": 0},
        {"memory": 0},
        {"memory": "plenty"},
        {"device": 0},
        {"progress": "yes"},
        {"checkpoint": 3},
        {"model": "adaptive"},
        {"model": Offsets},
    ],
)
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(rf.InputError, match=f"^{next(iter(option))} must"):
        rf.fit(DATA, **{"model": Offsets()} | option)


@pytest.mark.parametrize(("memory", "size"), [("2 GB", 2e9), ("1.5MiB", 1.5 * 2**20), (1e6, 1e6)])
def test_memory_may_be_a_size_in_words(memory, size):
    assert rf.fit(DATA, Offsets(), memory=memory).task.settings.memory == size


def test_an_unconverged_run_warns_at_the_callers_line_and_in_its_summary():
    with pytest.warns(rf.ConvergenceWarning, match="not converged") as caught:
        fit = rf.fit(DATA, Offsets(), draws=10)
    assert caught[0].filename == __file__
    assert not fit.diagnostics.converged
    assert "NOT converged" in str(fit)


def test_the_data_is_neither_changed_nor_held():
    data = DATA.copy()
    fit = rf.fit(data, Offsets())
    expected = fit.completed()
    np.testing.assert_array_equal(data, DATA)
    data[:], fit.completed()[:] = 0, 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).completed(), expected)


def test_an_empty_row_is_noted_and_many_are_warned_of():
    data = DATA.copy()
    data[3] = np.nan
    assert "1 row has no observed cell" in str(rf.fit(data, Offsets()))
    data[10:20] = np.nan
    with pytest.warns(rf.FitWarning, match="11 rows have no observed cell"):
        rf.fit(data, Offsets())


def test_disconnected_blocks_are_warned_of_and_a_stray_cell_is_noted():
    def beside(block):
        matrix = block_diag(np.nan_to_num(DATA), block)
        return np.where(matrix == 0, np.nan, matrix)

    with pytest.warns(rf.FitWarning, match="2 disconnected blocks"):
        rf.fit(beside(np.ones((5, 5))), Offsets())
    assert "disconnected" in rf.fit(beside([[1.0]]), Offsets()).notes[0]


@pytest.mark.filterwarnings("ignore::rankfill.errors.FitWarning")
def test_a_matrix_of_more_than_2_to_the_32_places_stays_sparse_and_in_order():
    side, rng = 70_000, np.random.default_rng(0)
    lines = np.r_[0:20, side - 20 : side]
    rows, cols = np.repeat(lines, 40), np.tile(lines, 40)
    values = np.where(rows > 20, 5.0, -5.0) + 0.1 * rng.normal(size=len(rows))
    data = sparse.coo_array((values, (rows, cols)), shape=(side, side))
    result = rf.evaluate(data, "runs", model=Offsets(), noise=0.1, draws=4, warmup=4)
    assert result.rmse < 0.5
    shown = result.fit.observations
    np.testing.assert_array_equal(result.fit.interval(shown.rows, shown.cols)[0], shown.values)
