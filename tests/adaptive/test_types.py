"""Each type of column, as a target and as a predictor, against the law that made it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn.datasets import load_wine

import rankfill as rf


def hidden(rng, table, column, share=0.3):
    holes = rng.random(len(table)) < share
    return table.assign(**{column: table[column].mask(holes)}), holes


def drawn(fit, column, holes, count=10):
    return np.array([copy[column].to_numpy()[holes] for copy in fit.imputations(count)])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def survey():
    """One trait drives a column of every type."""
    rng, count = np.random.default_rng(1), 1200
    trait = rng.normal(size=count)

    def noisy(spread=1.0):
        return trait + spread * rng.normal(size=count)

    truth = pd.DataFrame(
        {
            "score": 50 + 10 * noisy(0.3),
            "rare": noisy() > 2.2,
            "grade": np.digitize(noisy(), [-2, -0.3, 0.1, 1.5]) + 1,
            "visits": rng.poisson(np.exp(0.5 * trait)),
            "cost": np.where(noisy() > 0.7, np.exp(5 + 0.4 * noisy()), 0),
            "brand": np.array(list("abcd"))[
                (np.outer(trait, [0, 1.5, -1.5, 0.3]) + rng.gumbel(size=(count, 4))).argmax(axis=1)
            ],
        }
    )
    holes = pd.DataFrame(rng.random(truth.shape) < 0.25, columns=truth.columns).assign(score=False)
    data = truth.astype({"rare": float}).mask(holes)
    return truth, holes, trait, rf.fit(data)


def test_types_are_found_from_the_values(survey):
    kinds = ["continuous", "binary", "ordinal", "count", "semicontinuous", "nominal"]
    assert list(survey[-1].types.values()) == kinds


@pytest.mark.parametrize("column", ["rare", "grade", "visits", "cost", "brand"])
def test_imputations_keep_each_share_and_mean(survey, column):
    truth, holes, _, fit = survey
    actual, draws = truth[column][holes[column]], drawn(fit, column, holes[column])
    for value, share in actual.value_counts(normalize=True).head(4).items():
        if share > 0.02:
            error = np.sqrt(share * (1 - share) / len(actual) * 1.5)
            assert np.mean(draws == value) == pytest.approx(share, abs=4 * error)
    if column != "brand":
        assert draws.mean() == pytest.approx(actual.mean(), abs=4 * 1.2 * actual.sem())
        assert draws.min() >= 0
        assert column == "cost" or (draws % 1 == 0).all()


def test_probabilities_are_near_the_true_ones(survey):
    _, holes, trait, fit = survey
    stated = fit.probabilities("rare").to_numpy()[holes.rare, 1]
    assert np.abs(stated - ndtr(trait - 2.2)[holes.rare]).mean() < 0.03
    odds = np.exp(np.outer(trait, [0, 1.5, -1.5, 0.3]))
    gaps = fit.probabilities("brand").to_numpy() - odds / odds.sum(axis=1, keepdims=True)
    assert np.abs(gaps[holes.brand]).mean() < 0.06


@pytest.mark.parametrize("column", ["score", "rare", "grade", "visits", "cost"])
def test_every_answer_of_the_factor_model_comes_from_one_law(survey, column):
    estimate = survey[-1].inference.estimate
    law, rows = getattr(estimate, "factor", estimate), np.arange(150)
    cols = np.full(150, list(survey[0]).index(column))
    draws = law.sample(rows, cols, "value", np.arange(3000))
    mean, std = law.mean(rows, cols), law.std(rows, cols, "value")
    np.testing.assert_allclose(law.mean_rows(0, 150)[:, cols[0]], mean, rtol=1e-4, atol=1e-7)
    assert np.abs(draws.mean(axis=0) - mean).mean() < 0.04 * std.mean()
    assert draws.std(axis=0).mean() == pytest.approx(std.mean(), rel=0.05)
    shares = np.array([0.1, 0.5, 0.9])
    for share, ends in zip(shares, law.quantile(rows, cols, shares, "value"), strict=True):
        assert np.mean(draws < ends) - 0.01 <= share <= np.mean(draws <= ends) + 0.01
    signal = law.sample(rows, cols, "signal", np.arange(200))
    assert np.abs(signal.mean(axis=0) - mean).mean() < 0.04 * std.mean()


def test_a_label_acts_on_the_other_columns_in_full(rng):
    """The effect is ten times the noise, far more than the sign of a latent normal could carry."""
    arm = rng.choice(["a", "b", "c"], 60)
    outcome = pd.Series(arm).map({"a": 0, "b": 20, "c": 10}) + rng.normal(size=60)
    table, holes = hidden(rng, pd.DataFrame({"arm": arm, "y": outcome}), "y")
    assert np.std((rf.fit(table).completed().y - outcome)[holes]) < 1.6


def test_a_weak_direct_effect_of_a_flag_survives_in_the_factors(rng):
    flag, trait = rng.random(800) < 0.5, rng.normal(size=(800, 1))
    values = (trait + rng.normal(size=(800, 12))) * np.geomspace(1, 100, 12)
    data = np.column_stack([values, flag])
    data[:, 0] += 0.5 * flag
    data[:200, 0] = np.nan
    estimate = rf.fit(data, rf.Adaptive(ordered="none")).inference.estimate
    fills = getattr(estimate, "factor", estimate).mean(np.arange(200), np.zeros(200, int))
    design = np.column_stack([flag[:200], values[:200, 1:], np.ones(200)])
    assert np.linalg.lstsq(design, fills)[0][0] == pytest.approx(0.5, abs=3 * 2.1 / np.sqrt(600))


def test_thousands_of_subjects_inform_their_other_visits(rng):
    subject = rng.permutation(np.repeat(np.arange(2000), 4))
    y = rng.normal(0, 2, 2000)[subject] + rng.normal(size=8000)
    table = pd.DataFrame(
        {"subject": [f"s{i}" for i in subject], "x": rng.normal(size=8000), "y": y}
    )
    table, holes = hidden(rng, table, "y", 0.2)
    fit = rf.fit(table)
    others = table.groupby("subject").y.transform("count")[holes]
    best = np.sqrt(np.mean(1 + 1 / (1 / 4 + others)))  # The error of the true mixed model.
    assert fit.types["subject"] == "group"
    assert np.std((fit.completed().y - y)[holes]) == pytest.approx(best, rel=4 / np.sqrt(2 * 1600))
    lower, upper = (end.y[holes] for end in fit.interval())
    assert np.mean((lower <= y[holes]) & (y[holes] <= upper)) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("sign", [1, -1], ids=["ceiling", "floor"])
def test_an_inferred_bound_gives_way_to_the_other_columns(rng, sign):
    trait = np.r_[5, 6, 7, 8, rng.normal(size=200).clip(-2.6, 2.6)][:, None]
    start = 98.4 if sign > 0 else 1.6
    truth = [start, 75, 16] + trait * [0.5 * sign, 8, 2] + rng.normal(size=(204, 3)) * [0.1, 1, 0.3]
    data = truth.copy()
    data[:4, 0] = np.nan
    fit = rf.fit(data)
    lower, upper = (end[:4, 0] for end in fit.interval(level=0.999))
    assert ((lower < truth[:4, 0]) & (truth[:4, 0] < upper)).all()
    assert ((lower < fit.completed()[:4, 0]) & (fit.completed()[:4, 0] < upper)).all()


# One far row, seen in two columns, may be unusual or noisy, and the chains are slow to say which.
@pytest.mark.filterwarnings("ignore::rankfill.errors.ConvergenceWarning")
def test_a_given_bound_holds_and_leaves_the_interval_a_width(rng):
    trait = np.r_[6.0, rng.normal(size=99)][:, None]
    data = [90, 0, 0] + trait * [2, 10, 1] + 0.1 * rng.normal(size=(100, 3))
    data[0, 0] = np.nan
    lower, upper = rf.fit(data, rf.Adaptive(bounds={0: (0, 100)})).interval(0, 0)
    assert lower < upper < 100


def test_a_closed_scale_that_is_well_used_does_not_give_way(rng):
    answers = np.round(3 + 1.5 * rng.normal(size=(400, 1)) + 0.6 * rng.normal(size=(400, 6)))
    fit = rf.fit(np.where(rng.random((400, 6)) < 0.2, np.nan, answers.clip(1, 5)))
    assert set(np.unique(fit.imputations(20))) == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("wild", [-400.0, 1e7])
def test_one_wild_cell_does_not_bend_its_column(rng, wild):
    logs = rng.normal(size=(300, 1)) + 0.3 * rng.normal(size=(300, 6))
    truth, holes = np.exp(logs) * np.geomspace(1, 1e3, 6), rng.random((300, 6)) < 0.2
    data, holes[0, 0] = np.where(holes, np.nan, truth), False

    def error(first):
        data[0, 0] = first
        fills = rf.fit(data).completed()
        return np.abs(
            np.log(fills[:, 0] / truth[:, 0], where=holes[:, 0], out=0 * logs[:, 0])
        ).sum()

    assert error(wild) < 1.15 * error(truth[0, 0])


@pytest.mark.parametrize("blanks", ["first", "last"])
@pytest.mark.parametrize("key", ["amount", "grade"])
def test_sorting_by_a_column_with_blanks_does_no_harm(rng, key, blanks):
    values = rng.normal(size=(200, 1)) + 0.7 * rng.normal(size=(200, 5))
    truth = pd.DataFrame(values * [1, 5, 20, 1, 1], columns=["a", "b", "c", "amount", "grade"])
    truth["grade"] = truth.grade.round().clip(-2, 2)
    table, holes = hidden(rng, truth, key)
    ordered = table.sort_values(key, na_position=blanks, ascending=blanks == "last")
    fits = rf.fit(table), rf.fit(ordered)
    plain, found = (
        np.mean((fit.completed()[key] - truth[key]).sort_index()[holes] ** 2) for fit in fits
    )
    assert fits[1].inference.findings["ordered"] == "none"
    assert found == pytest.approx(plain, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_a_table_sorted_by_class_is_not_taken_for_series(seed):
    wines = load_wine().data
    holes = np.random.default_rng(seed).random(wines.shape) < 0.2
    assert rf.fit(np.where(holes, np.nan, wines), seed=seed).inference.time_axis is None


def test_a_running_total_does_not_hide_a_real_order(rng):
    walks = rng.normal(size=(300, 4)).cumsum(axis=0)
    data = np.column_stack([rng.random(300).cumsum(), walks])
    data[:, 1:][rng.random((300, 4)) < 0.2] = np.nan
    assert rf.fit(data).inference.findings["ordered"] == "rows"


def test_few_samples_of_many_columns_do_as_well_as_their_transpose(rng):
    truth = rng.normal(20, 3, 400) + rng.normal(size=(8, 400)) * rng.lognormal(-1, 0.5, 400)
    truth += 0.4 * np.outer(rng.normal(size=8), rng.normal(size=400))
    holes = rng.random(truth.shape) < 0.3
    holes[rng.integers(8, size=400), np.arange(400)] = False
    data = np.where(holes, np.nan, truth)
    wide, tall = rf.fit(data), rf.fit(data.T)
    errors = [np.std((fill - truth)[holes]) for fill in (wide.completed(), tall.completed().T)]
    assert errors[0] == pytest.approx(errors[1], rel=0.04)
    assert errors[0] < np.std((np.nanmean(data, axis=0) - truth)[holes])
    lower, upper = wide.interval()
    assert np.mean(((lower <= truth) & (truth <= upper))[holes]) == pytest.approx(0.9, abs=0.04)


def test_normal_values_under_a_limit_are_not_warped():
    biases = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        truth = rng.normal(20 + rng.normal(size=(80, 3)) @ rng.normal(size=(3, 60)), 0.4)
        fit = rf.fit(np.where(truth < 18.5, np.nan, truth), below=18.5)
        biases.append((fit.completed() - truth)[truth < 18.5].mean())
    assert np.abs(biases).max() < 0.1


def test_a_detection_limit_says_nothing_of_a_floor_at_zero(rng):
    truth = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 8)) + 0.5 * rng.normal(size=(200, 8))
    truth *= np.geomspace(1, 50, 8)
    limits = np.r_[0.2 * truth[:, 0].std(), np.full(7, np.nan)]
    holes = truth < limits
    lower, upper = rf.fit(np.where(holes, np.nan, truth), below=limits).interval()
    assert np.mean(((lower <= truth) & (truth <= upper))[holes]) > 0.75


@pytest.mark.filterwarnings("ignore::rankfill.FitWarning")
def test_a_scale_set_by_four_cells_is_not_taken_for_known():
    """A normal predictive law would cover 80% here, since a fifth cell is Student's t."""
    rng, hits = np.random.default_rng(0), []
    for _ in range(40):
        truth = rng.normal(5, size=(5, 5)) * 10.0 ** np.arange(5)
        holes = np.eye(5, dtype=bool)
        lower, upper = rf.fit(np.where(holes, np.nan, truth), draws=40).interval()
        hits.append(((lower <= truth) & (truth <= upper))[holes])
    assert abs(np.mean(hits) - 0.9) < 2.5 * np.sqrt(0.09 / np.size(hits))
