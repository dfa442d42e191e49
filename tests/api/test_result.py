"""`Fit`'s own work: labels, containers, chunks and the rule for observed cells."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from toys import Offsets, offset_table

import rankfill as rf
from rankfill.data.observations import Observations
from rankfill.results import fitted, queries

DATA = offset_table()[0]
HOLES = np.isnan(DATA)
ROWS, COLS = np.arange(30)[:, None], np.arange(8)
FRAME = pd.DataFrame(DATA, pd.date_range("2020", periods=30), list("abcdefgh")).assign(text="t")


@pytest.fixture(scope="module")
def fit():
    return rf.fit(DATA, Offsets())


@pytest.fixture(scope="module")
def labelled():
    return rf.fit(FRAME, Offsets())


def test_completed_denoised_and_predict_agree(fit):
    signal = fit.denoised()
    np.testing.assert_array_equal(fit.completed(), np.where(HOLES, signal, DATA))
    np.testing.assert_array_equal(fit.predict(ROWS, COLS), signal)
    assert isinstance(fit.predict(3, 4), float)
    assert fit.predict([3, 3], 4).tolist() == [signal[3, 4]] * 2
    assert fit.predict([], []).shape == (0,)


def test_an_observed_value_is_its_own_interval_and_its_signal_is_not(fit):
    lower, upper = fit.interval()
    assert (lower[~HOLES] == DATA[~HOLES]).all()
    assert (upper[~HOLES] == DATA[~HOLES]).all()
    assert ((fit.std() > 0) == HOLES).all()
    inner, outer = fit.interval(of="signal")
    assert (inner < outer).all()
    assert (lower < inner)[HOLES].all()
    np.testing.assert_array_equal(fit.interval(ROWS, COLS), (lower, upper))
    np.testing.assert_allclose(fit.std(ROWS, COLS, of="signal"), fit.std(of="signal"))
    draws = fit.sample(ROWS, COLS)
    assert draws.shape == (2, fit.trace["noise"].shape[1], 240)
    assert (draws[..., ~HOLES.ravel()] == DATA[~HOLES]).all()
    np.testing.assert_allclose(np.quantile(draws, 0.95, axis=(0, 1)), upper.ravel())


def test_chunks_and_threads_change_nothing(fit, monkeypatch):
    big = rf.fit(offset_table((120, 8))[0], Offsets(), workers=3)
    rows = np.arange(120)[:, None]

    def answers():
        return [big.completed(), big.interval(), big.sample(rows, COLS), big.imputations(2)]

    expected = answers()
    monkeypatch.setattr(fitted, "_CHUNK_NUMBERS", 1)
    monkeypatch.setattr(queries, "_ROW_BLOCK_CELLS", 50)
    for chunked, whole in zip(answers(), expected, strict=True):
        np.testing.assert_allclose(chunked, whole, rtol=1e-12)


@given(arrays(bool, st.tuples(st.integers(1, 5), st.integers(1, 20))).filter(np.any))
def test_locate_finds_exactly_the_observed_cells(seen):
    cells = Observations.from_dense(np.where(seen, 1.0, np.nan))
    expected = np.full(np.add(seen.shape, 1), -1)
    expected[1:, 1:][seen] = np.arange(cells.count)
    rows, cols = np.indices(expected.shape).reshape(2, -1) - 1
    assert cells.locate(rows, cols).tolist() == expected.ravel().tolist()


def test_imputations_differ_in_the_holes_alone(labelled):
    copies = labelled.imputations(5)
    assert all(copy.columns.equals(FRAME.columns) for copy in copies)
    stack = np.array([copy.drop(columns="text") for copy in copies])
    assert ((np.ptp(stack, axis=0) > 0) == HOLES).all()


def test_labels_address_cells_and_the_container_changes_no_number(fit, labelled):
    expected = fit.predict([1, 2], [0, 7])
    for rows in (FRAME.index[1:3], ["2020-01-02", "2020-01-03"], list(FRAME.index[1:3])):
        np.testing.assert_array_equal(labelled.predict(rows, ["a", "h"]), expected)
    assert labelled.interval()[1].loc["2020-01-02", "a"] == fit.interval(1, 0)[1]
    by_polars = rf.fit(pl.from_numpy(DATA, schema=list("abcdefgh")), Offsets())
    np.testing.assert_array_equal(by_polars.predict([1, 2], ["a", "h"]), expected)
    np.testing.assert_array_equal(by_polars.completed().to_numpy(), fit.completed())


def test_integer_labels_are_labels_and_a_tuple_is_one(fit):
    index = pd.MultiIndex.from_product([list("xyz"), range(10)])
    other = rf.fit(pd.DataFrame(DATA, index, COLS[::-1]), Offsets())
    assert other.predict(("y", 2), 7) == fit.predict(12, 0)
    assert other.predict([("y", 2), ("x", 0)], 7).tolist() == fit.predict([12, 0], 0).tolist()


def test_cells_give_a_dense_array_in_the_order_of_their_labels(fit):
    rows, cols = np.nonzero(~HOLES)
    triplets = rf.Cells(10 * rows[::-1], np.array(list("abcdefgh"))[cols[::-1]], DATA[~HOLES][::-1])
    other = rf.fit(triplets, Offsets())
    np.testing.assert_array_equal(other.completed(), fit.completed())
    assert other.row_labels.tolist() == list(range(0, 300, 10))
    assert other.predict(20, "c") == fit.predict(2, 2)


def test_an_unseen_label_raises_unless_the_prior_is_asked(fit, labelled):
    with pytest.raises(rf.InputError, match=r"no row '1999-01-01'.*unseen=\"prior\""):
        labelled.predict("1999-01-01", "a")
    from_prior = labelled.predict("1999-01-01", "a", unseen="prior")
    assert from_prior == fit.predict(30, 0, unseen="prior")
    mixed = labelled.predict(["soon", "2020-01-02"], "a", unseen="prior")
    assert mixed.tolist() == [from_prior, fit.predict(1, 0)]
    assert fit.std(30, 0, of="signal", unseen="prior") > fit.std(0, 0, of="signal")
    with pytest.raises(rf.InputError, match="'text' passed through"):
        labelled.predict(FRAME.index[0], "text", unseen="prior")


def test_a_repeated_label_raises_only_when_asked_for():
    repeated = rf.fit(pd.DataFrame(DATA, [0, 0, *range(2, 30)], list("aabcdefg")), Offsets())
    assert np.isfinite(repeated.predict(2, "b"))
    for cell in [(0, "b"), (2, "a")]:
        with pytest.raises(rf.InputError, match="more than once"):
            repeated.predict(*cell, unseen="prior")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predict(30, 0), "no row 30: positions run from 0 to 29"),
        (lambda fit: fit.predict(0, -1, unseen="prior"), "no column -1"),
        (lambda fit: fit.predict(0.5, 0), "whole number"),
        (lambda fit: fit.predict([True], 0), "whole number"),
        (lambda fit: fit.predict("a", 0), "go by position"),
        (lambda fit: fit.predict([0, 1], [0, 1, 2]), "paired"),
        (lambda fit: fit.predict(0, 0, unseen="ignore"), "unseen must be"),
        (lambda fit: fit.interval(0), "both rows and cols"),
        (lambda fit: fit.interval(level=90), "between 0 and 1"),
        (lambda fit: fit.std(of="noise"), "of must be"),
        (lambda fit: fit.imputations(0), "count must be"),
    ],
)
def test_bad_questions_are_refused(fit, call, message):
    with pytest.raises(rf.InputError, match=message):
        call(fit)


def test_a_dense_result_that_cannot_fit_is_refused_with_its_size(fit):
    side = 10**6
    cells = replace(fit.observations, shape=(side, side))
    huge = replace(fit, task=replace(fit.task, observations=cells))
    for call in (huge.completed, huge.denoised, huge.interval, lambda: huge.imputations(2)):
        with pytest.raises(rf.InputError, match=r"1,000,000 × 1,000,000.* would need \d+ TB"):
            call()
    with pytest.raises(rf.InputError, match="would need 8 TB"):
        fit.predict(np.zeros((side, 1), int), np.zeros(side, int))


def test_censored_holes_are_filled_below_their_limit():
    filled = rf.fit(DATA, Offsets(), below={0: -50.0}).completed()
    assert (filled[HOLES[:, 0], 0] <= -50).all()
    assert (filled[:, 1:] > -50).all()


def test_the_summary_says_what_was_done(labelled):
    for fact in (
        "Offsets fit of a 30 × 8",
        "192 cells (80%)",
        "text",
        "shared",
        "converged: R-hat",
    ):
        assert fact in str(labelled)


def test_arviz_reads_the_export(labelled):
    import arviz_stats

    tree = labelled.to_arviz()
    np.testing.assert_array_equal(tree["posterior"]["noise"], labelled.trace["noise"])
    ess = arviz_stats.ess(tree, group="predictions")["signal"]
    np.testing.assert_allclose(ess, labelled.diagnostics.ess)
    summary = arviz_stats.summary(tree, var_names="watched", round_to="none")
    np.testing.assert_allclose(summary["ess_bulk"], labelled.diagnostics.ess)
    assert arviz_stats.summary(tree).index[0] == "watched[0]"
    chosen = labelled.to_arviz("2020-01-05", ["b", "c"])["predictions"]
    assert chosen["column"].values.tolist() == ["b", "c"]
