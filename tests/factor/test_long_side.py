"""Tall and wide data, against closed forms, quadrature and the laws that made them."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rankfill as rf
from rankfill.data.observations import Observations
from rankfill.factor.evidence import Evidence
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.likelihoods.ordinal import Ordinal
from rankfill.factor.marginal.ascent import ascend
from rankfill.factor.marginal.likelihood import Likelihood, Parameters
from rankfill.factor.marginal.mode import Mode
from rankfill.factor.rows import RowStates, row_cells, row_model
from rankfill.threads import Threads

NORMAL = np.ones((2, 1))


def low_rank(rows, cols=12, rank=3, noise=0.5, holes=0.2, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, cols))
    values = signal + noise * rng.normal(size=signal.shape)
    return signal, values, np.where(rng.random(signal.shape) < holes, np.nan, values)


def cells_of(data, encoding):
    return row_cells(Evidence(Observations.from_dense(data)), encoding)


def is_integrated(fit):
    return fit.inference.findings.get("long side") == "integrated out"


def covers(truth, ends, level=0.9):
    share = np.mean((ends[0] <= truth) & (truth <= ends[1]))
    return abs(share - level) < 0.01 + 5 * np.sqrt(level * (1 - level) / truth.size)


@pytest.mark.parametrize("holes", [0.1, 0.8], ids=["by holes", "by cells"])
@pytest.mark.parametrize("size", [3, 11])
def test_exact_cells_give_the_normal_conditional(holes, size):
    rng = np.random.default_rng(size)
    mean, loadings, noise = rng.normal(size=14), rng.normal(size=(14, size)), rng.random(14) + 0.01
    data = mean + rng.normal(size=(20, size)) @ loadings.T + rng.normal(size=(20, 14)) * noise**0.5
    data[rng.random(data.shape) < holes] = np.nan
    encoding = Encoding.linear(14, 0, 1)
    model = row_model(mean, loadings, noise, np.zeros((2, 0, 14)), NORMAL, encoding)
    found = RowStates.of(cells_of(data, encoding), model, np.arange(20))
    for row, state, distances in zip(data - mean, found.states, found.distances, strict=True):
        seen = ~np.isnan(row)
        inverse = np.linalg.inv(loadings[seen] @ loadings[seen].T + np.diag(noise[seen]))
        gain = loadings[seen].T @ inverse
        assert np.allclose(state[-1, :size], gain @ row[seen])
        assert np.allclose(state[:-1, :size], np.eye(size) - gain @ loadings[seen])
        assert np.allclose(distances, [row[seen] @ inverse @ row[seen], seen.sum()])


def test_the_gradient_is_that_of_the_marginal_likelihood():
    """With one ordinal column expectation propagation is exact, and SciPy has the likelihood."""
    rng, plain = np.random.default_rng(0), Encoding.linear(5, 0, 1)
    ordinal = Ordinal.of(np.tile(np.arange(4.0), (2, 1)), np.ones((2, 4)), np.zeros((2, 2)))
    encoding = replace(
        plain,
        likelihoods=(*plain.likelihoods, ordinal),
        types=np.array([1, 0, 0, 0, 0, 0]),
        family=np.arange(2),
        extra=np.zeros(2, int),
        varied=np.ones(2, bool),
    )
    data = rng.normal(size=(30, 5))
    data[:, 0] = rng.integers(4, size=30)
    data[:, 2:][rng.random((30, 3)) < 0.3] = np.nan
    given = np.zeros(5), np.ones(5, bool), np.zeros((0, 5)), np.ones(1)
    likelihood = Likelihood(cells_of(data, encoding), encoding, *given)
    start = rng.normal(size=(5, 4)) / 2
    at = Parameters(start[:, :1], start[:, 1:3], start[:, :0], start[:, 3], likelihood.first_cuts())

    def log_likelihood(flat):
        own, total = at.like(flat), 0.0
        covariance = own.loadings @ own.loadings.T + np.diag(np.exp(own.noise))
        edges = np.r_[-np.inf, np.cumsum([own.cuts[1, 0], *np.exp(own.cuts[1, 1:])]), np.inf]
        for row in data:
            seen = np.flatnonzero(~np.isnan(row))[1:]
            inner, gaps = covariance[np.ix_(seen, seen)], row[seen] - own.mean[seen, 0]
            slopes = np.linalg.solve(inner, covariance[seen, 0])
            spread = np.sqrt(covariance[0, 0] - slopes @ covariance[seen, 0])
            scores = (edges[int(row[0]) :][:2] - own.mean[0, 0] - slopes @ gaps) / spread
            total += np.log(np.diff(stats.norm.cdf(scores))[0])
            total += stats.multivariate_normal.logpdf(gaps, cov=inner)
        return total

    gradient = likelihood.sums(at, np.arange(30), Threads(), products=True).gradient.flat()
    for direction in rng.normal(size=(4, len(gradient))):
        ends = [log_likelihood(at.flat() + sign * 1e-5 * direction) for sign in (-1, 1)]
        assert gradient @ direction == pytest.approx(np.diff(ends)[0] / 2e-5, rel=1e-5)


def test_the_ascent_finds_a_badly_scaled_maximum():
    rng = np.random.default_rng(0)
    root, best = rng.normal(size=(8, 8)), 3 * rng.normal(size=8)

    def gradient(at):
        return root.T @ np.tanh(root @ (best - at))

    found, decrement = ascend(0 * best, gradient(0 * best), gradient, lambda x: x, 1e-12, 300)
    assert decrement < 1e-12
    assert np.allclose(found, best, atol=1e-3)


@pytest.fixture(scope="module", params=["tall", "wide"])
def long(request):
    arrays = low_rank(4000, cols=24)
    signal, values, data = arrays if request.param == "tall" else (each.T for each in arrays)
    return signal, values, data, rf.fit(data, workers=1)


def test_a_long_matrix_gets_intervals_that_hold(long):
    signal, values, data, fit = long
    holes = np.nonzero(np.isnan(data))
    assert is_integrated(fit)
    assert fit.rank == 3
    assert fit.diagnostics.converged
    assert np.mean(fit.noise) == pytest.approx(0.5, rel=0.02)
    assert covers(values[holes], fit.interval(*holes))
    assert covers(signal, fit.interval(of="signal"))
    assert np.sqrt(np.mean((fit.denoised() - signal) ** 2)) < 0.22
    few = [each[:300] for each in holes]
    draws = fit.sample(*few).reshape(-1, 300)
    assert np.mean(draws.std(axis=0) / fit.std(*few)) == pytest.approx(1, abs=0.02)
    assert (
        np.std((draws.mean(axis=0) - fit.predict(*few)) / fit.std(*few)) < 1.3 / len(draws) ** 0.5
    )


def test_a_long_fit_repeats_on_threads_from_a_checkpoint_and_from_a_file(long, tmp_path):
    *_, data, fit = long
    fit.save(tmp_path / "fit")
    options = {"workers": 2, "checkpoint": tmp_path / "run"}
    for other in (rf.fit(data, **options), rf.fit(data, **options), rf.load(tmp_path / "fit")):
        assert np.array_equal(other.imputations(1)[0], fit.imputations(1)[0])
    assert (tmp_path / "fit").stat().st_size < 8 * data.nbytes


def test_a_long_fit_answers_for_unseen_lines_and_new_rows(long):
    signal, _, data, fit = long
    for cell in ((10**6, 0), (0, 10**6)):
        assert 0.5 < fit.std(*cell, unseen="prior") < 6
        assert np.isfinite(fit.sample(*cell, unseen="prior")).all()
    again = fit.with_rows(data[:5]).denoised()[-5:]
    assert np.sqrt(np.mean((again - signal[:5]) ** 2)) < 0.3


def test_imputations_are_as_sharp_as_all_the_rows_allow():
    """Holes depend on another column, and the covariance has more than the pilot can see."""
    rng, count = np.random.default_rng(0), 60_000
    covariance = 0.6 ** np.abs(np.subtract.outer(np.arange(8), np.arange(8)))
    whole = rng.multivariate_normal(np.zeros(8), covariance, count)
    data = whole.copy()
    data[:, 1:][rng.random((count, 7)) < 0.6 * stats.norm.cdf(whole[:, :1])] = np.nan

    def terms(table):
        return np.hstack([table[:, 1:], table[:, 1:] * table[:, :-1], table[:, 2:] * table[:, :-2]])

    estimates = np.array([terms(each).mean(axis=0) for each in rf.fit(data).imputations(12)])
    between = estimates.var(axis=0, ddof=1) * (1 + 1 / len(estimates))
    scores = (estimates.mean(axis=0) - terms(whole).mean(axis=0)) / np.sqrt(between)
    assert 0.5 < np.sqrt(np.mean(scores**2)) < 1.9
    # The exact normal posterior gives 0.36.
    assert np.mean(between / (terms(whole).var(axis=0) / count)) < 0.6


@pytest.mark.parametrize("bend", [np.square, lambda pair: pair * pair[:, ::-1]])
def test_a_long_table_keeps_the_trees_where_it_is_not_linear(bend):
    _, values, _ = low_rank(21_000, cols=4, rank=2)
    values[:, 0] += 0.4 * bend(values[:, 1:3] / values[:, 1:3].std(axis=0))[:, 0]
    values[::5, 0] = np.nan
    assert "trees" in rf.fit(values).inference.findings


def test_rare_levels_thin_columns_and_groups_are_learned_from_every_row():
    rng, count = np.random.default_rng(1), 30_000
    factor, site = rng.normal(size=count), rng.integers(5, size=count)
    latent = (
        factor[:, None] + 0.6 * rng.normal(size=(count, 6)) + 0.3 * site[:, None] * np.eye(6)[1]
    )
    whole = pd.DataFrame(latent * [1, 5, 20, 1, 1, 1], columns=list("abcdef"))
    whole["d"], whole["e"] = 1.0 * (latent[:, 3] > 3), np.digitize(latent[:, 4], [-2, 0, 0.2]) * 1.0
    hidden = rng.random(whole.shape) < [0, 0.3, 0.3, 0.3, 0.3, 0.99]
    fit = rf.fit(whole.mask(hidden).assign(site=site), rf.Adaptive(types={"site": "group"}))
    assert is_integrated(fit)
    for column in "de":
        holes = hidden[:, whole.columns.get_loc(column)]
        chances = np.asarray(fit.probabilities(column))[holes]
        counts = np.bincount(whole[column][holes].astype(int))
        assert (np.abs(chances.sum(axis=0) - counts) < 4 * np.sqrt(counts)).all()
    errors = (fit.completed() - whole)["b"][hidden[:, 1]].groupby(site[hidden[:, 1]])
    assert (errors.mean().abs() < 5 * errors.sem()).all()
    low, high = (each["f"][hidden[:, 5]] for each in fit.interval())
    assert whole["f"][hidden[:, 5]].between(low, high).mean() == pytest.approx(0.9, abs=0.05)


def test_a_thin_column_may_depend_on_what_another_has_alone():
    """The full columns use up the common factors, and say nothing of how their noise splits."""
    rng, count, seen = np.random.default_rng(0), 100_000, 3000
    lags = np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
    full = rng.multivariate_normal(np.zeros(6), 0.5**lags, count)
    thin = np.where(rng.permutation(count) < seen, rng.normal(full[:, 2], 0.7), np.nan)
    factor = rf.fit(np.c_[full, thin]).inference.estimate.factor
    fills = factor.mean(np.arange(count), np.full(count, 6))
    slopes = np.linalg.lstsq(full, fills)[0]
    error = 0.7 * np.sqrt(np.linalg.inv(0.5**lags)[2, 2] / seen)
    assert slopes[2] == pytest.approx(1, abs=4 * error)


@pytest.mark.parametrize(("last_owner", "count"), [(5, 1), (4, 0)])
def test_covariance_within_one_columns_dichotomies_makes_no_factor(last_owner, count):
    rows, score = 10_000, np.zeros((6, 6))
    score[4, 5] = score[5, 4] = 0.3 * rows
    mode = SimpleNamespace(
        sums=SimpleNamespace(rows=rows, products=np.stack([rows * np.eye(6), score, 0 * score])),
        at=SimpleNamespace(loadings=np.eye(6)[:, :1]),
        likelihood=SimpleNamespace(encoding=SimpleNamespace(owners=np.r_[:5, last_owner])),
    )
    assert Mode._new_factors(mode).shape == (6, count)


def test_a_row_is_conditioned_once_for_a_question_and_answers_as_if_it_were_kept(monkeypatch):
    data = low_rank(2000, cols=6, rank=2)[2]
    data[:, 3:] = np.sign(data[:, 3:])
    kept = rf.fit(data).inference.estimate.factor
    unkept = replace(kept, latents=replace(kept.latents, kept_numbers=0))
    asked = np.array([7, 3, 3, -1, 1999]), np.array([0, 5, 1, 4, 3]), "value", np.arange(3)
    expected, conditioned, condition = kept.sample(*asked), [], RowStates.of
    monkeypatch.setattr(RowStates, "of", lambda *own: conditioned.extend(own[2]) or condition(*own))
    assert np.array_equal(unkept.sample(*asked), expected)
    assert conditioned == [3, 7, 1999, 2000]


@pytest.mark.parametrize("styles", [0.0, 0.5])
def test_a_respondents_own_noise_is_read_from_their_ratings(styles):
    rng, count = np.random.default_rng(0), 3000
    spreads = np.exp(styles * rng.normal(size=(count, 1)))
    latent = 0.4 * rng.normal(size=(count, 1)) + 0.8 * spreads * rng.normal(size=(count, 20))
    ratings = 1.0 + np.digitize(latent, [-1.5, -0.5, 0.4, 1.3])
    hidden = rng.random(ratings.shape) < 0.2
    fit = rf.fit(np.where(hidden, np.nan, ratings))
    assert is_integrated(fit)
    rows, cols = np.nonzero(hidden)
    stds = fit.std(rows, cols)
    assert np.std((ratings[hidden] - fit.predict(rows, cols)) / stds) == pytest.approx(1, abs=0.05)
    if styles:  # One noise for all would give 0, and the sampler's draws for each row give 0.87.
        assert np.corrcoef(stds, np.log(spreads[rows, 0]))[0, 1] > 0.7
    else:
        assert stds.std() < 0.04 * stds.mean()


def test_outliers_do_not_bend_a_tall_fit():
    signal, _, data = low_rank(3000, cols=20, noise=0.2)
    rng = np.random.default_rng(1)
    data += 4 * rng.normal(size=data.shape) * (rng.random(data.shape) < 0.04)
    fit = rf.fit(data)
    assert is_integrated(fit)
    assert np.sqrt(np.mean((fit.denoised() - signal) ** 2)) < 0.13


def test_a_tall_fit_takes_limits_and_known_noise():
    signal, values, _ = low_rank(3000)
    under = values < -1.5
    fit = rf.fit(np.where(under, np.nan, values), below=-1.5, noise=0.5)
    assert is_integrated(fit)
    assert fit.noise == 0.5
    assert abs(np.mean((fit.completed() - values)[under])) < 0.05
    assert covers(signal, fit.interval(of="signal"))


def test_a_tall_matrix_without_noise_is_recovered():
    signal, _, data = low_rank(3000, cols=20, noise=0)
    assert np.abs(rf.fit(data).completed() - signal).max() < 1e-3


@pytest.mark.filterwarnings("ignore::rankfill.ConvergenceWarning")
def test_ordered_rows_keep_their_order():
    rng = np.random.default_rng(0)
    data = np.cumsum(rng.normal(size=(2000, 1)), axis=0) * [1, 2, -1] + rng.normal(size=(2000, 3))
    data[rng.random(data.shape) < 0.2] = np.nan
    fit = rf.fit(data, rf.Adaptive(rank=1), draws=20)
    assert not is_integrated(fit)
    assert fit.inference.findings["ordered"] == "rows"
