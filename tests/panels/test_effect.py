import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy.stats import invwishart, multivariate_normal

import rankfill as rf
from rankfill.cli import main
from rankfill.panels.covariance import fit_variances, kernels
from rankfill.panels.effects import Study
from rankfill.panels.panel import Panel
from rankfill.panels.paths import Paths

YEARS = np.arange(1990, 2010)


def untreated(rng, units=30):
    """Two wandering factors, a level and a drift of each unit's own, and noise."""
    shared = rng.normal(size=(units, 2)) @ rng.normal(size=(2, 20)).cumsum(axis=1)
    drift = 0.2 * rng.normal(size=(units, 20)).cumsum(axis=1)
    return (
        50 + 5 * rng.normal(size=(units, 1)) + shared + drift + 0.3 * rng.normal(size=(units, 20))
    )


def design(name):
    starts = {"one": [14], "block": [14] * 8, "staggered": range(8, 18), "reversed": range(5, 13)}
    treated = np.zeros((30, 20), bool)
    for unit, start in enumerate(starts[name]):
        treated[unit, start : start + 4 if name == "reversed" else None] = True
    return treated


@pytest.fixture
def frame():
    outcomes = untreated(np.random.default_rng(0)) + 4 * design("one")
    return pd.DataFrame(outcomes, [f"unit {at}" for at in range(30)], YEARS)


def test_the_evidence_is_that_of_the_inverse_wishart():
    rng, basis = np.random.default_rng(0), kernels(np.arange(3.0))
    paths = rng.normal(size=(4, 3))
    logs, evidence = fit_variances(basis, paths.T @ paths, 4, 6.0, np.zeros(len(basis)))
    prior = invwishart(10, 6 * np.tensordot(np.exp(logs), basis, 1))
    draws = [np.prod(multivariate_normal.pdf(paths, cov=each)) for each in prior.rvs(2000, rng)]
    assert np.exp(evidence) / np.pi**6 == pytest.approx(
        np.mean(draws), abs=4 * np.std(draws) / 2000**0.5
    )


@pytest.mark.parametrize("name", ["one", "block", "staggered", "reversed"])
def test_errors_are_as_large_as_stated_and_beat_differences_in_differences(name):
    rng, treated, found = np.random.default_rng(1), design(name), []
    effects = np.column_stack([np.repeat(np.eye(30), 20, axis=0), np.tile(np.eye(20), (30, 1))])
    for _ in range(10):
        outcomes = untreated(rng)
        fixed = effects @ np.linalg.lstsq(effects[~treated.ravel()], outcomes[~treated])[0]
        plain = (outcomes.ravel() - fixed)[treated.ravel()].mean()
        outcomes[(rng.random(outcomes.shape) < 0.03) & ~treated] = np.nan
        own = Study(Panel(outcomes, treated, np.zeros((0, 30, 20)), 1.0 * YEARS)).overall
        found.append((own.estimate, own.estimate / own.standard_error, plain))
    errors, scores, plain = np.sqrt(np.mean(np.square(found), axis=0))
    assert scores == pytest.approx(1, abs=3 / np.sqrt(2 * 10))
    assert errors < 0.6 * plain


def test_the_result_is_labelled_and_adds_up(frame):
    treated = pd.DataFrame(design("one"), frame.index, YEARS)
    effect = rf.effect(frame, treated.iloc[::-1, ::-1])
    lower, upper = effect.interval()
    assert lower < 4 < upper
    assert lower < effect.interval(0.5)[0] < effect.estimate
    gaps, periods = frame - effect.counterfactual, effect.by_period
    assert (gaps[~treated].abs().fillna(0) == 0).all(axis=None)
    assert periods["period"].tolist() == list(range(-13, 6))
    np.testing.assert_allclose(periods["estimate"][-6:], gaps.iloc[0, 14:])
    assert effect.estimate == pytest.approx(periods["estimate"][-6:].mean())
    placebos = effect.placebo()
    assert (len(placebos.by_unit), placebos.periods, placebos.p_value) == (29, 4, 1 / 30)
    assert placebos.interval[0] < 0 < placebos.interval[1]
    assert "6 cells of 1 unit" in repr(effect)
    assert [axes.get_title() for axes in effect.plot(Figure()).axes] == ["Outcome", "Effect"]


def test_units_order_container_and_treated_values_change_nothing(frame):
    treated = design("one")
    expected = rf.effect(frame, treated).estimate
    assert rf.effect(1e4 * frame - 7, treated).estimate == pytest.approx(1e4 * expected, rel=1e-3)
    assert rf.effect(frame + 100 * treated, treated).estimate == pytest.approx(expected + 100)
    backwards = rf.effect(frame.iloc[::-1, ::-1], treated[::-1, ::-1])
    assert backwards.estimate == pytest.approx(expected, rel=1e-3)
    table = pl.from_pandas(frame.rename(columns=str).reset_index())
    assert rf.effect(table, treated).estimate == pytest.approx(expected)


def test_a_covariate_that_moves_with_the_treatment_is_taken_out(frame):
    treated = design("one")
    price = np.random.default_rng(2).normal(size=treated.shape) + 3 * treated
    price[5, 3] = np.nan
    effect = rf.effect(
        frame + 2 * np.nan_to_num(price), treated, {"price": price, "flat": 0 * price}
    )
    assert effect.estimate == pytest.approx(rf.effect(frame, treated).estimate, abs=0.2)


def test_a_poor_fit_before_treatment_is_said(frame):
    early, noisy = frame.copy(), frame.copy()
    early.iloc[0, 10:] += 5
    noisy.iloc[0] += 5 * np.random.default_rng(3).normal(size=20)
    for outcomes, message in ((early, "a placebo in the last 4"), (noisy, "'unit 0' cannot be")):
        with pytest.warns(rf.FitWarning, match="fit before treatment is poor") as caught:
            rf.effect(outcomes, design("one"))
        assert message in " ".join(str(each.message) for each in caught)


@pytest.mark.filterwarnings("ignore::rankfill.errors.FitWarning")
@pytest.mark.parametrize("shape", [(2, 3), (2, 12), (3, 5)])
def test_the_smallest_panels_have_an_answer(frame, shape):
    treated = np.zeros(shape, bool)
    treated[0, -1] = True
    effect = rf.effect(frame.iloc[: shape[0], : shape[1]], treated)
    assert np.isfinite(effect.interval()).all()
    assert "effect" in repr(effect)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (np.s_[3], "unit 'unit 3' is treated throughout"),
        (np.s_[:, 17], "period 2007 has no untreated unit"),
        (np.s_[:0], "marks no cell"),
    ],
)
def test_a_design_without_comparison_is_named(frame, cells, message):
    treated = np.zeros(frame.shape, bool)
    treated[cells] = True
    with pytest.raises(rf.InputError, match=message):
        rf.effect(frame, treated)


@pytest.mark.parametrize("cell", [(0, 16), (7, 3)])
def test_a_single_marker_is_refused_or_named(frame, cell, tmp_path, capfd):
    marked, holed, treated = frame.copy(), frame.copy(), design("one")
    marked.iloc[cell], holed.iloc[cell] = -999, np.nan
    with pytest.raises(rf.InputError, match=rf"-999 .* outcomes, at row 'unit {cell[0]}'"):
        rf.effect(marked, treated)
    with pytest.raises(rf.InputError, match=r"-999 .* covariate 'price'"):
        rf.effect(frame, treated, {"price": marked})
    expected = rf.effect(holed, treated).estimate
    assert rf.effect(marked, treated, missing=[-999]).estimate == expected

    marked.rename_axis("unit").to_csv(tmp_path / "in.csv")
    command = ["effect", str(tmp_path / "in.csv"), "--treated", "unit 0=2004", "--json"]
    assert main(command) == 2
    assert "--missing" in "".join(capfd.readouterr())
    assert main([*command, "--missing=-999"]) == 0
    assert json.loads(capfd.readouterr().out)["estimate"] == pytest.approx(expected, rel=1e-3)


def test_a_low_rank_candidate_finds_the_factor_that_no_kernel_has():
    rng = np.random.default_rng(0)
    factor, count = rng.normal(size=20), 400
    outcomes = rng.normal(np.outer(rng.normal(size=count), factor), 0.5)
    treated = np.outer(np.arange(count) == 0, np.arange(20) > 17)
    panel = Panel(outcomes, treated, np.zeros((0, count, 20)), 1.0 * YEARS)
    paths = Paths(panel, kernels(panel.times), 20.0, None)
    donors = paths.low_rank(paths.donors(np.arange(1, count)))
    truth = np.outer(factor, factor) + 0.25 * np.eye(20)
    error = np.linalg.norm(donors.scale / (donors.degrees - 2) - truth) / np.linalg.norm(truth)
    assert error < 3 * np.sqrt(2 / count)


@pytest.mark.parametrize("variance", [0, 0.5])
def test_a_departure_that_the_treated_share_widens_the_interval(variance):
    rng = np.random.default_rng(0)
    treated = np.outer(np.arange(80) < 20, np.arange(60) >= 55)
    outcomes = rng.normal(size=(80, 60))
    outcomes[:20] += variance**0.5 * rng.normal(size=60)
    found = Study(Panel(outcomes, treated, np.zeros((0, 80, 60)), np.arange(60.0))).overall
    expected = np.sqrt((variance + 1 / 20 + 1 / 60) / 5)
    assert found.standard_error == pytest.approx(expected, rel=0.35)


def test_a_bad_treatment_is_refused(frame):
    with pytest.raises(rf.InputError, match="shape"):
        rf.effect(frame, design("one").T)
    with pytest.raises(rf.InputError, match="holds 2 at row 'unit 0', column 2004"):
        rf.effect(frame, 2 * design("one"))


def test_a_fit_with_the_treated_cells_hidden_agrees_whatever_its_seed(frame):
    effect, after = rf.effect(frame, design("one")), YEARS[14:]
    for seed in (0, 1):
        draws = rf.fit(frame.mask(design("one")), seed=seed).sample("unit 0", after)
        gaps = (frame.loc["unit 0", after].to_numpy() - draws).mean(axis=-1)
        assert gaps.mean() == pytest.approx(effect.estimate, abs=0.1 * effect.standard_error)
        assert gaps.std() == pytest.approx(effect.standard_error, rel=0.1)


def test_the_command_reads_wide_and_long_tables(frame, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    frame.rename_axis("unit").to_csv("wide.csv")
    long = frame.stack().rename("y").rename_axis(["unit", "year"]).reset_index()
    long.assign(law=design("one").ravel()).sample(frac=1, random_state=0).to_csv("long.csv")
    expected = rf.effect(frame, design("one"))
    outputs = ["-o", "periods.csv", "--counterfactual", "cells.csv", "--plot", "effect.svg"]
    for arguments in (
        ["wide.csv", "--treated", "unit 0=2004", *outputs],
        ["wide.csv", "--treated", "unit 0=2004..2009"],
        ["long.csv", "--long", "--treated", "law"],
    ):
        assert main(["effect", *arguments, "--json"]) == 0
        found = json.loads(capfd.readouterr().out)
        assert found["interval"] == pytest.approx(expected.interval(), rel=1e-3)
    pd.testing.assert_frame_equal(pd.read_csv("periods.csv"), expected.by_period, atol=1e-3)
    assert pd.read_csv("cells.csv")["effect"].mean() == pytest.approx(expected.estimate, rel=1e-3)
    assert main(["effect", "wide.csv", "--treated", "unit 0=2044"]) == 2
    assert "no period '2044'" in capfd.readouterr().err


def test_periods_whose_text_has_no_order_are_refused():
    periods = [f"Q{1 + at % 4} {2000 + at // 4}" for at in range(8)]
    units, labels = np.repeat(np.arange(4), 8), np.tile(periods, 4)
    outcomes = rf.Cells(units, labels, np.random.default_rng(0).normal(size=32))
    with pytest.raises(rf.InputError, match="text, which has no order"):
        rf.effect(outcomes, np.outer(np.arange(4) == 0, np.arange(8) > 5))
