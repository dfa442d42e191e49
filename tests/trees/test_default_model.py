"""The nonlinear stage as users meet it, on top of the factor model."""

import numpy as np
import pandas as pd
import pytest

import rankfill as rf
from rankfill.trees.learning import Learner

pytestmark = pytest.mark.filterwarnings("ignore::rankfill.errors.ConvergenceWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def fitted(data, **options):
    return rf.fit(data, draws=60, workers=1, **options)


def test_one_hot_groups_that_go_missing_whole_keep_their_shares(rng):
    shares, holes = np.array([0.1, 0.6, 0.05, 0.25]), rng.random(1500) < 0.3
    table = np.c_[np.eye(4)[rng.choice(4, 1500, p=shares)], rng.normal(size=(1500, 2))]
    table[holes, :4] = np.nan
    fit = fitted(table)
    copies = np.array(fit.imputations(20))[:, holes, :4]
    assert (copies.sum(axis=2) == 1).all()
    assert copies.mean(axis=(0, 1)) == pytest.approx(shares, abs=0.045)
    assert fit.completed()[holes, :4].mean(axis=0) == pytest.approx(shares, abs=0.045)


def test_integer_codes_need_no_order(rng):
    means, codes = np.array([3.0, 0, 4, 1, 2]), rng.integers(5, size=1500)
    table = np.c_[codes, rng.normal(means[codes], 0.3), rng.normal(size=1500)]
    table[::3, 0] = np.nan
    copy = fitted(table).imputations(1)[0][::3]
    assert [copy[copy[:, 0] == code, 1].mean() for code in range(5)] == pytest.approx(
        means, abs=0.2
    )


def test_a_square_and_a_weak_slope_keep_their_size(rng):
    ratios = []
    for _ in range(6):
        x = rng.normal(size=(600, 4))
        design = np.c_[x[:, 0] ** 2, x[:, 1], np.ones(600)]
        y = design[:, :2] @ [0.3, 0.2] + rng.normal(size=600)
        copies = fitted(np.c_[x, np.where(np.arange(600) < 300, np.nan, y)]).imputations(30)
        drawn = np.mean(copies, axis=0)[:300, 4]
        ratios.append(
            np.linalg.lstsq(design[:300], drawn)[0] / np.linalg.lstsq(design[300:], y[300:])[0]
        )
    assert np.median(ratios, axis=0)[:2] == pytest.approx([1, 1], abs=0.2)


def test_group_effects_and_a_direct_effect_both_survive(rng):
    moves = []
    for _ in range(5):
        school, female = np.repeat(np.arange(50), 12), rng.random(600) < 0.5
        x = rng.normal(size=(600, 3)) + rng.normal(size=(600, 1))
        y = rng.normal(size=50)[school] + 0.6 * female + rng.normal(x[:, 0])
        frame = pd.DataFrame(x, columns=list("abc")).assign(school=[f"s{k}" for k in school])
        holes = rng.random(600) < 0.4
        copies = fitted(frame.assign(female=female, y=np.where(holes, np.nan, y))).imputations(10)
        effects = []
        for values in (y, *(copy["y"].to_numpy() for copy in copies)):
            rest = values - x[:, 0]
            between = rest.reshape(50, 12).mean(axis=1).var()
            effects.append([rest[female].mean() - rest[~female].mean(), between, rest.var()])
        moves.append(np.mean(effects[1:], axis=0) / effects[0])
    assert np.mean(moves, axis=0) == pytest.approx([1, 1, 1], abs=0.15)


def test_a_trend_passes_the_observed_range(rng):
    x, z = rng.uniform(0, 10, 500), rng.uniform(-2, 2, 500)
    truth = np.c_[x, 2 * x + 0.2 * rng.normal(size=500), z, z**2 + 0.1 * rng.normal(size=500)]
    holes = np.c_[x < 0, x > 7, x < 0, rng.random(500) < 0.2]
    filled = fitted(np.where(holes, np.nan, truth)).completed()
    assert np.std((filled - truth)[holes[:, 3], 3]) < 0.2
    assert np.abs(filled - truth)[x > 9, 1].mean() < 0.6


@pytest.mark.parametrize("curved", [False, True])
def test_a_wide_table_is_learned_whole_only_if_some_columns_gain(rng, curved, monkeypatch):
    calls, learn = [], Learner.learn
    monkeypatch.setattr(Learner, "learn", lambda *given: calls.append(1) or learn(*given))
    factors, loadings = rng.normal(size=(400, 2)), rng.normal(size=(2, 70))
    table = factors @ loadings
    if curved:  # Each of three clusters has its own plane.
        clusters = rng.integers(3, size=400)
        table = np.einsum("rk,rkc->rc", factors, rng.normal(size=(3, 2, 70))[clusters])
        table += rng.normal(size=(3, 70))[clusters]
    table = np.where(rng.random(table.shape) < 0.1, np.nan, rng.normal(table, 0.3))
    fit = fitted(table, model=rf.Adaptive(rank=2))
    assert ("trees" in fit.inference.findings) == bool(calls) == curved


@pytest.mark.parametrize("bend", [0, 0.15])
def test_a_long_plain_table_is_left_to_the_factors_unless_a_column_bends(rng, bend):
    table = rng.normal(size=(3000, 2)) @ rng.normal(size=(2, 12))
    table += 0.5 * rng.normal(size=table.shape)
    table[:, 0] += bend * (table[:, 1:3] / table[:, 1:3].std(axis=0)).prod(axis=1)
    fit = rf.fit(np.where(rng.random(table.shape) < 0.2, np.nan, table))
    stage = fit.inference.estimate.refinement.stage
    assert stage.weights[0] < 0.25 if bend else stage is None


def test_a_thin_column_of_a_long_table_is_learned_from_all_its_values(rng):
    x = rng.normal(size=(60_000, 3))
    table = np.c_[x, rng.normal(x[:, 0] * x[:, 1], 0.3), rng.normal(x[:, 2], 0.5)]
    fit = rf.fit(np.where(rng.random(table.shape) < [0, 0, 0, 0.2, 0.98], np.nan, table))
    weights = fit.inference.estimate.refinement.stage.weights
    assert (weights[3] < 0.5, weights[4]) == (True, 1)
    error = fit.completed()[:, 4].mean() - table[:, 4].mean()
    assert abs(error) < 4 * 0.5 / np.sqrt(0.02 * len(x))


def test_a_saved_fit_gives_the_same_answers(rng, tmp_path):
    x = np.round(rng.normal(size=(400, 2)), 2)
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "sum": x.sum(axis=1), "c": x.prod(axis=1)})
    frame["side"] = np.where(np.abs(x[:, 0]) > 1, "far", np.where(x[:, 1] > 0, "up", "down"))
    fit = fitted(frame.mask(rng.random(frame.shape) < 0.1))
    assert {"trees", "exact sums"} <= set(fit.inference.findings)
    fit.save(tmp_path / "fit")
    loaded, new = rf.load(tmp_path / "fit"), frame[:5].assign(c=np.nan)
    for ask in (rf.Fit.completed, lambda f: f.imputations(2)[1], lambda f: f.with_rows(new).std()):
        pd.testing.assert_frame_equal(ask(loaded), ask(fit))
