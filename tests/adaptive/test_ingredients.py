"""Each ingredient helps where the data have its structure, and is off where they lack it."""

from dataclasses import replace

import numpy as np
import pytest
from simulated import Truth, assert_near, low_rank, observed, series

import rankfill as rf
from rankfill.models.adaptive.in_time import InTime

UNORDERED = rf.Adaptive(ordered="none")


def without(**ingredients):
    """The default model with some of its specification fixed."""

    class Ablated(rf.Adaptive):
        def specification(self, cells):
            return replace(super().specification(cells), **ingredients)

    return Ablated()


def findings(fit):
    return fit.inference.findings


def test_plain_data_switch_nothing_on():
    assert findings(rf.fit(low_rank(0).data)) == {"units": "shared", "ordered": "none"}


@pytest.mark.parametrize("axis", [0, 1])
def test_intervals_follow_noise_that_varies_by_line(axis):
    rng, truth = np.random.default_rng(0), low_rank(0, (100, 100))
    noisy = np.broadcast_to(np.expand_dims(np.arange(100), 1 - axis) % 2 == 1, (100, 100))
    truth = observed(truth.signal, np.where(noisy, 0.8, 0.2), 0.7, rng)
    fit = rf.fit(truth.data, rf.Adaptive(units="shared"))
    assert ("rows", "columns")[axis] in findings(fit)["noise varies over"]
    for part in (noisy, ~noisy):
        assert truth.coverage(fit, among=part & ~truth.seen) == pytest.approx(0.9, abs=0.04)


def test_a_few_wild_cells_do_not_bend_the_fit():
    rng, truth = np.random.default_rng(0), low_rank(0)
    wild = rng.random(truth.seen.shape) < 0.01
    fit = rf.fit(truth.data + wild * rng.choice([-1e3, 30, 1e4], wild.shape))
    assert "heavy tails" in findings(fit)
    assert truth.error(fit) < 1.15 * truth.error(rf.fit(truth.data))
    assert truth.coverage(fit) == pytest.approx(0.9, abs=0.035)


def test_what_was_observed_informs_the_factors():
    rng = np.random.default_rng(0)
    tastes, traits = rng.normal(size=(800, 2)), rng.normal(size=(200, 2))
    truth = observed(tastes @ traits.T, 2.0, 1, rng)
    chances = 1 / (1 + np.exp(3.5 - tastes[:, ::-1] @ (traits * [1.2, -1.2]).T))
    truth.seen = rng.random(chances.shape) < chances
    fit = rf.fit(truth.data)
    assert "informed by the holes" in findings(fit)
    assert truth.error(fit) < 0.9 * truth.error(rf.fit(truth.data, without(mask=False)))


def panel(seed, own=0.0):
    rng = np.random.default_rng(seed)
    signal = series(rng, 300, 3, 0.97) @ rng.normal(size=(3, 45)) + own * series(rng, 300, 45, 0.9)
    return observed(signal, 0.2, 0.8, rng)


@pytest.mark.parametrize("axis", ["rows", "columns"])
def test_an_ordered_axis_is_found_and_bridges_empty_lines(axis):
    truth = panel(0)
    truth.seen[np.arange(300) % 30 < 6] = False
    if axis == "columns":
        truth = Truth(truth.signal.T, truth.values.T, truth.seen.T)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rankfill.api.fitting.cautions", lambda *_: ((), ()))  # Of the empty lines.
        fit, blind = (
            rf.fit(truth.data, rf.Adaptive(units="shared", ordered=o)) for o in ("auto", "none")
        )
    assert (findings(fit)["ordered"], findings(blind)["ordered"]) == (axis, "none")
    assert fit.diagnostics.converged
    assert truth.error(fit) < 0.5 * truth.error(blind)


@pytest.mark.parametrize("model", ["in time", "factors"])
def test_intervals_hold_across_gaps_in_series_that_drift_on_their_own(model, monkeypatch):
    if model == "factors":
        monkeypatch.setattr(InTime, "infer", lambda *_: None)
    coverages = []
    for seed in range(3):
        truth = panel(seed, own=0.6)
        truth.seen = np.repeat(np.random.default_rng(seed).random((15, 45)) < 0.8, 20, axis=0)
        fit = rf.fit(truth.data)
        assert ("local variation" if model == "factors" else "cycles") in findings(fit)
        coverages.append(truth.coverage(fit))
    assert_near(coverages, 0.9, 0.02)


@pytest.mark.parametrize("turned", [False, True])
def test_one_sensor_that_drifts_alone_is_followed(turned):
    rng = np.random.default_rng(0)
    signal = series(rng, 600, 2, 0.97) @ rng.normal(size=(2, 30))
    signal[:, :1] += series(rng, 600, 1, 0.98)
    truth = observed(signal, 0.1, 0.8, rng)
    filled = rf.fit(truth.data.T).completed().T if turned else rf.fit(truth.data).completed()
    assert np.std((filled - signal)[~truth.seen[:, 0], 0]) < 0.3


def test_without_order_shuffling_changes_nothing():
    truth, rng = panel(1), np.random.default_rng(0)
    shuffle = np.ix_(rng.permutation(300), rng.permutation(45))
    fit = rf.fit(truth.data, UNORDERED)
    gaps = rf.fit(truth.data[shuffle], UNORDERED).denoised() - fit.denoised()[shuffle]
    assert np.sqrt(np.mean((gaps / fit.std(of="signal")[shuffle]) ** 2)) < 0.25


def test_a_picture_with_edges_is_denoised_past_any_rank():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:40, :40]
    truth = observed(0.6 * (np.hypot(x - 18, y - 22) < 11) + 0.3 * (x + y > 45), 0.1, 1, rng)
    fit, blind = (rf.fit(truth.data, rf.Adaptive(ordered=o), noise=0.1) for o in ("auto", "none"))
    assert "picture" in findings(fit)
    assert np.std(fit.denoised() - truth.signal) < 0.85 * np.std(blind.denoised() - truth.signal)


def test_skewed_columns_are_warped():
    logs = low_rank(0, (300, 14), noise=0.2)
    units = np.geomspace(0.01, 100, 14)
    truth = Truth(np.exp(logs.signal) * units, np.exp(logs.values) * units, logs.seen)

    def error(fit):
        fills = fit.inference.estimate.factor.mean_rows(0, fit.shape[0])  # Trees would make up.
        return np.mean(np.abs(fills / truth.signal - 1)[~truth.seen])

    fit = rf.fit(truth.data)
    assert "warped" in findings(fit)
    assert truth.coverage(fit) == pytest.approx(0.9, abs=0.04)
    assert fit.interval()[0].min() >= 0
    assert error(fit) < 0.7 * error(rf.fit(truth.data, without(warps=False)))


def test_a_detection_limit_is_modelled_if_given_and_suspected_if_not():
    coverages = []
    for seed in range(4):
        truth = low_rank(seed, noise=0.5)
        truth.seen = truth.values > -0.8
        fit = rf.fit(truth.data, below=-0.8)
        coverages.append(truth.coverage(fit))
    assert_near(coverages, 0.9, 0.01)
    for matrix in (fit.completed(), fit.interval()[1], *fit.imputations(2)):
        assert matrix[~truth.seen].max() <= -0.8
    with pytest.warns(rf.FitWarning, match="below="):
        assert truth.coverage(rf.fit(truth.data)) < 0.8
