"""The stage over a factor model that knows only each column's own values."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from simulated import assert_near
from toys import MarginalDraws

from rankfill.data.column_types import ColumnType, ColumnTypes
from rankfill.data.observations import Observations
from rankfill.kernels.noise import cell_uniforms
from rankfill.threads import Threads
from rankfill.trees import stage
from rankfill.trees.patterns import odds_of_holes
from rankfill.trees.refinement import refine
from rankfill.trees.sums import find_sums
from rankfill.trees.terms import CoefficientErrors

NOMINAL = ColumnType("nominal", (0.0, 1.0, 2.0), labelled=True)
PICKS = np.arange(400)


@dataclass(frozen=True)
class Margins(MarginalDraws):
    def new_rows(self):
        return self

    def condition(self, cells):
        return self


def refined(table, kinds=None, workers=1, ordered=False):
    kinds = [(kinds or {}).get(column, ColumnType()) for column in range(table.shape[1])]
    cells, types = Observations.from_dense(table), ColumnTypes(tuple(kinds), np.arange(len(kinds)))
    factor = Margins(tuple(np.sort(values[~np.isnan(values)]) for values in table.T), types)
    held_out = cells.select(np.isin(cells.values, np.unique(cells.values)[::7]))
    with Threads(workers) as threads:
        options = {"ordered": ordered, "seed": 0, "threads": threads}
        return refine(cells, types, factor, lambda: (held_out, factor), **options)


def curved(count, seed=0):
    """x, a parabola, a product, a class that follows x, and a cost that is often zero."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-2, 2, (2, count))
    kind = np.digitize(x + 0.3 * rng.normal(size=count), [-0.7, 0.7]) * 2 % 3
    cost = (rng.normal(z) > 0.5) * rng.lognormal(z / 2, 0.5)
    noise = 0.2 * rng.normal(size=(2, count))
    truth = np.c_[x, z, x**2 + noise[0], x * z + noise[1], kind, cost]
    return np.where(rng.random(truth.shape) < 0.2, np.nan, truth), truth


@pytest.fixture(scope="module")
def case():
    table, truth = curved(1500)
    return table, truth, refined(table, {4: NOMINAL})


def holes(table, column, given=()):
    rows = np.flatnonzero(np.isnan(table[:, column]) & ~np.isnan(table[:, list(given)]).any(axis=1))
    return rows, np.full(len(rows), column)


@pytest.mark.parametrize("column", [2, 3])
def test_curves_and_interactions_are_found(case, column):
    table, truth, posterior = case
    at = holes(table, column, given=(0, 1))
    assert np.std(posterior.mean(*at) - truth[at]) < 0.3  # The noise is 0.2, and a line has 1.2.


def test_intervals_cover(case):
    table, truth, posterior = case
    at = np.nonzero(np.isnan(table[:, :4]))
    lower, upper = posterior.quantile(*at, np.array([0.05, 0.95]), "value")
    assert np.mean((lower <= truth[at]) & (truth[at] <= upper)) == pytest.approx(0.91, abs=0.04)


def test_a_point_mass_keeps_its_share(case):
    table, truth, posterior = case
    at = holes(table, 5)
    draws = posterior.sample(*at, "value", PICKS[:40])
    assert draws.min() == 0
    assert (draws == 0).mean() == pytest.approx((truth[at] == 0).mean(), abs=0.07)
    assert draws.mean() == pytest.approx(truth[at].mean(), rel=0.2)


def test_two_holes_of_a_row_agree(case):
    table, _, posterior = case
    rows = np.flatnonzero(np.isnan(table[:, [0, 2]]).all(axis=1))
    x, y = (posterior.sample(rows, np.full(len(rows), col), "value", PICKS[:40]) for col in (0, 2))
    assert np.median(np.abs(y - x**2)) < 0.25
    assert np.median(np.abs(y[::-1] - x**2)) > 0.3


@pytest.mark.parametrize("weight", [0.0, 0.3, 0.65])
def test_all_answers_come_from_one_law(case, weight):
    table, _, posterior = case
    own = replace(posterior.refinement.stage, weights=np.full(6, weight))
    posterior = replace(posterior, refinement=replace(posterior.refinement, stage=own))
    at = np.nonzero(np.isnan(table[:200, :4]))
    draws, stds = posterior.sample(*at, "value", PICKS), posterior.std(*at, "value")
    # A later hole's draws pass through the earlier ones', so they agree only as well as they fit.
    assert np.median(np.abs(draws.mean(axis=0) - posterior.expected(*at)) / stds) < 0.12
    assert np.median(draws.std(axis=0) / stds) == pytest.approx(1, abs=0.08)
    shares = np.array([0.05, 0.5, 0.95])
    below = draws[:, None] <= posterior.quantile(*at, shares, "value")
    assert below.mean(axis=(0, 2)) == pytest.approx(shares, abs=0.02)
    at = holes(table[:300], 4)
    seen = (posterior.sample(*at, "value", PICKS)[..., None] == np.arange(3)).mean(axis=0)
    assert np.abs(seen - posterior.probabilities(at[0], 4)).mean() < 0.035
    assert np.isnan([posterior.mean(*at), posterior.std(*at, "value")]).all()


@pytest.mark.parametrize("offset", range(6))
def test_the_choice_of_law_is_independent_of_the_factor_models_noise(case, offset):
    class Keyed(Margins):
        def sample(self, rows, cols, of, picks):
            return 100 + cell_uniforms(offset, rows, cols, picks)

    table, _, posterior = case
    own = replace(posterior.refinement.stage, weights=np.full(6, 0.65))
    factor, refinement = Keyed(**vars(posterior.factor)), replace(posterior.refinement, stage=own)
    mixed = replace(posterior, factor=factor, refinement=refinement)
    draws = mixed.sample(*holes(table, 0), "value", PICKS[:10])
    assert draws[draws > 50].mean() == pytest.approx(100.5, abs=0.03)


def test_answers_depend_on_neither_chunks_nor_threads(case):
    table, _, posterior = case
    again, (rows, cols) = refined(table, {4: NOMINAL}, workers=3), np.nonzero(np.isnan(table))
    some, picks = np.random.default_rng(0).choice(len(rows), 30), np.array([3, 70_000])
    questions = (
        lambda own, *at: own.mean(*at),
        lambda own, *at: own.quantile(*at, np.array([0.2, 0.9]), "value"),
        lambda own, *at: own.sample(*at, "value", picks),
    )
    for ask in questions:
        alone = np.concatenate([ask(again, rows[[at]], cols[[at]]) for at in some], axis=-1)
        np.testing.assert_allclose(alone, ask(posterior, rows, cols)[..., some], rtol=1e-12)
    both = posterior.sample(rows, cols, "value", picks)
    np.testing.assert_allclose(posterior.sample(rows, cols, "value", picks[1:]), both[1:])


def test_sorting_the_rows_changes_no_fill(case):
    table, _, posterior = case
    order = np.argsort(table[:, 2])
    expected = posterior.mean_rows(0, len(table))[order]
    np.testing.assert_allclose(refined(table[order], {4: NOMINAL}).mean_rows(0, 1500), expected)


def test_the_signal_and_unseen_rows_are_the_factor_models(case):
    table, _, posterior = case
    at = holes(table, 2)
    assert (posterior.std(*at, "signal") == posterior.factor.std(*at, "signal")).all()
    assert (posterior.mean(0 * at[0] - 1, at[1]) == posterior.factor.mean(*at)).all()


def test_rows_in_order_that_are_mostly_holes_are_the_factor_models():
    table = curved(400)[0]
    table[:10, 1:] = np.nan
    at = np.arange(10), np.full(10, 2)
    for ordered in (False, True):
        posterior = refined(table, ordered=ordered)
        assert (posterior.mean(*at) == posterior.factor.mean(*at)).all() == ordered


def test_new_rows_are_filled_as_well_and_each_alone(case):
    (table, truth, posterior), (new, new_truth) = case, curved(1500, seed=1)
    model = pickle.loads(pickle.dumps(posterior.new_rows()))
    fills = model.condition(Observations.from_dense(new)).mean_rows(0, 1500)
    errors = np.abs(fills - new_truth)[:, :4][np.isnan(new[:, :4])]
    own = np.abs(posterior.mean_rows(0, 1500) - truth)[:, :4][np.isnan(table[:, :4])]
    assert errors.mean() < own.mean() + 3 * np.sqrt(2 / len(own)) * own.std()
    alone = model.condition(Observations.from_dense(new[7:9])).mean_rows(0, 2)
    np.testing.assert_allclose(alone, fills[7:9], rtol=1e-12)


def test_new_rows_may_lack_a_column_that_was_complete():
    (_, complete), (new, truth) = curved(800), curved(300, seed=1)
    posterior = refined(complete, {4: NOMINAL})
    assert posterior.refinement.stage is None
    at = holes(new, 2, given=[0])
    fills = posterior.new_rows().condition(Observations.from_dense(new)).mean(*at)
    assert np.std(fills - truth[at]) < 0.35


def imputed(table, picks):
    """(picks, rows, columns) by the stage alone."""
    at, copies = np.nonzero(np.isnan(table)), np.repeat(table[None], picks, axis=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stage, "factor_weights", lambda contests: np.zeros(len(contests)))
        copies[:, *at] = refined(table).sample(*at, "value", PICKS[:picks])
    return copies


def test_imputations_carry_the_doubt_about_the_parameters():
    """With k of n values hidden, their mean has variance 1/k + 1/(n − k), not 1/k."""
    table = np.random.default_rng(0).normal(size=(600, 3))
    table[150:, 0] = np.nan
    means = imputed(table, 400)[:, 150:, 0].mean(axis=1)
    assert means.var() / np.nanvar(table[:, 0]) == pytest.approx(1 / 450 + 1 / 150, rel=0.3)


def test_two_columns_share_the_doubt_about_their_correlation():
    """In each block of 1,000 holes it has variance 1/200 + 1/1000, of which the first is shared."""
    table = np.random.default_rng(0).normal(size=(2200, 3))
    table[200:1200, 0] = table[1200:, 1] = np.nan
    products = imputed(table, 100)[:, 200:, :2].prod(axis=2).reshape(100, 2, 1000).mean(axis=2)
    assert np.corrcoef(products.T)[0, 1] == pytest.approx(5 / 6, abs=0.2)


def test_an_amount_and_its_chance_of_zero_have_their_own_predictors():
    rng, count = np.random.default_rng(0), 4000
    x, z, noise = rng.normal(size=(3, count))
    cost = (rng.logistic(1.5 * x) > 0) * np.exp(0.4 * z + 0.6 * noise)
    drawn = imputed(np.c_[x, z, np.where(np.arange(count) < 2000, np.nan, cost)], 10)[:, :2000, 2]
    design, paid = np.broadcast_to(np.c_[x, z, 0 * x + 1][:2000], (10, 2000, 3)), drawn > 0
    # The slopes of 1,000 amounts have a standard error of 0.6 / √1000 = 0.02.
    slopes = np.linalg.lstsq(design[paid], np.log(drawn[paid]))[0]
    assert slopes[:2] == pytest.approx([0, 0.4], abs=0.07)
    assert np.linalg.lstsq(design[0], paid.mean(axis=0))[0][1] == pytest.approx(0, abs=0.035)


def test_the_odds_of_holes_are_found_and_are_even_if_holes_fall_anywhere():
    rng = np.random.default_rng(0)
    others = rng.normal(size=(4000, 8)).astype(np.float32)
    odds = odds_of_holes(others, rng.logistic(0.5 * others[:, 0] - 1) > 0)
    assert np.linalg.lstsq(others, np.log(odds))[0] == pytest.approx(0.5 * np.eye(8)[0], abs=0.13)
    assert odds_of_holes(others, rng.random(4000) < 0.3).std() < 0.1


def test_weighted_slopes_err_as_those_of_weighted_least_squares():
    rng, count = np.random.default_rng(0), 1000
    filled = np.c_[np.zeros(count), rng.random(count) < 0.1, rng.normal(size=count)] * [1, 3, 1]
    odds = np.exp(filled @ [0, 0.4, 0.5])
    odds /= odds.mean()
    errors = CoefficientErrors.of(filled, odds, slice(0, 1), np.zeros((2, 0), int), rng)
    solver = np.linalg.pinv(np.sqrt(odds)[:, None] * (filled + np.eye(3)[0])) * np.sqrt(odds)
    expected = np.diag(solver @ solver.T)[1:]
    assert np.diag(errors.root @ errors.root) == pytest.approx(expected, rel=0.03)


def test_the_imputations_of_a_long_curved_table_cover_its_moments():
    rng, count = np.random.default_rng(0), 50_000
    x, z, noise = rng.normal(size=(3, count))
    y = np.sin(2 * x) + x * z / 2 + (0.4 + 0.3 * np.abs(z)) * noise
    holes = rng.logistic(x - 1) > 0
    copies = imputed(np.c_[x, z, np.where(holes, np.nan, y)], 12)[..., 2]

    def terms(y):
        return np.array([y, y**2, y * x, y * z, y * x * z, y > 0, y > 1])

    estimates = np.array([terms(copy).mean(axis=1) for copy in copies])
    scores = (estimates.mean(axis=0) - terms(y).mean(axis=1)) / estimates.std(axis=0, ddof=1)
    assert 0.3 < np.sqrt(np.mean(scores**2)) < 2


def test_the_error_of_form_moves_each_imputation_and_not_their_law(case):
    table, _, posterior = case
    own, at = posterior.refinement.stage, holes(table[:400], 4, given=[0])
    laws = {column: replace(law, misfit=3.0) for column, law in own.model.conditionals.items()}
    tilted = replace(own, model=replace(own.model, conditionals=laws))
    tilted = replace(posterior, refinement=replace(posterior.refinement, stage=tilted))
    unlikely = posterior.probabilities(at[0], 4).argsort(axis=1)[:, 1]
    before, after = (
        (each.sample(*at, "value", np.arange(1500)) == unlikely).mean(axis=1)
        for each in (posterior, tilted)
    )
    assert_near(after - before, 0)
    assert (after != before).mean() > 0.3


def test_a_shared_rare_value_is_a_key():
    rng = np.random.default_rng(0)
    batches = rng.normal(size=(150, 2))[rng.integers(150, size=1200)]
    table = np.c_[batches, rng.normal(size=1200)]
    table[::5, 1] = np.nan
    at = holes(table, 1)
    assert np.std(refined(table).mean(*at) - batches[at]) < 0.3


def test_a_wild_cell_does_no_harm():
    table, truth = curved(1000)
    table[0, [0, 2]] = 1e9, -1e3
    at = holes(table, 2, given=[0])
    posterior = refined(table)
    fills = posterior.mean(*at)
    assert np.median(np.abs(fills - truth[at])) < 0.2


def test_a_tiny_table_is_left_to_the_factor_model():
    assert refined(curved(30)[0]).refinement.stage is None


def survey(count, items, missing, seed=0):
    rng = np.random.default_rng(seed)
    answers = np.rint(3 + rng.normal(size=(count, 1)) + rng.normal(size=(count, items))).clip(1, 5)
    scores = answers[:, :5].sum(axis=1), (answers[:, 5] + answers[:, 6] + 6 - answers[:, 7]) / 3
    truth = np.c_[answers, *scores]
    return np.where(rng.random(truth.shape) < missing, np.nan, truth), truth


@pytest.mark.parametrize(("count", "items", "missing"), [(35, 8, 0.03), (800, 40, 0.15)])
def test_sum_scores_hold_in_draws_and_fills(count, items, missing):
    table, truth = survey(count, items, missing)
    item = ColumnType("ordinal", (1.0, 2.0, 3.0, 4.0, 5.0))
    posterior, at = refined(table, dict.fromkeys(range(items), item)), np.nonzero(np.isnan(table))
    for values in (*posterior.sample(*at, "value", PICKS[:2]), posterior.mean(*at)):
        table[at] = values
        assert table[:, :5].sum(axis=1) == pytest.approx(table[:, -2])
        assert table[:, 5] + table[:, 6] + 6 - table[:, 7] == pytest.approx(3 * table[:, -1])
        assert table[:, :items].min() > 1 - 1e-9
    rows = np.setdiff1d(at[0][at[1] == 0], at[0][np.isin(at[1], [1, 2, 3, 4, items])])
    assert (posterior.probabilities(rows, 0).argmax(axis=1) + 1 == truth[rows, 0]).all()
    assert not posterior.std(rows, 0 * rows, "value").any()


def test_a_sum_with_one_exception_is_no_rule():
    table = survey(300, 8, 0)[1][:, :-1]
    types = ColumnTypes((ColumnType(),), np.zeros(9, int))
    assert len(find_sums(Observations.from_dense(table), types, 0).relations) == 1
    table[17, -1] += 1
    assert find_sums(Observations.from_dense(table), types, 0) is None
