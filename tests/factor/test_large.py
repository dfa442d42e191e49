"""What only large matrices meet, brought down to a small one: shards, and draws in bytes."""

import numpy as np
import pytest

import rankfill as rf
from rankfill.factor.backends.sharded import ShardedBackend
from rankfill.factor.quantised import Quantised

pytestmark = pytest.mark.filterwarnings("ignore::rankfill.ConvergenceWarning")


def choosy_ratings():
    """Rows see the columns that they like, and the last row sees none."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 120))
    values = rng.normal(signal, 0.7)
    seen = rng.random(signal.shape) < 0.4 / (1 + np.exp(-signal))
    seen[-1] = False
    return signal, values, seen


SIGNAL, VALUES, SEEN = choosy_ratings()


def error(fit):
    return np.sqrt(np.mean((fit.denoised() - SIGNAL)[:-1] ** 2))


def test_shards_find_the_rank_and_the_outliers_and_fit_as_well(monkeypatch):
    spoiled = np.where(np.random.default_rng(1).random(SEEN.shape) < 0.01, 60 * VALUES, VALUES)
    data, used, draw = np.where(SEEN, spoiled, np.nan), [], ShardedBackend.draw_factors
    whole = rf.fit(data, rf.Adaptive(units="shared"), draws=40)
    monkeypatch.setattr("rankfill.models.adaptive.model.suits_shards", lambda cells: True)
    monkeypatch.setattr("rankfill.data.shards.FEWEST_SHARDS", 3)
    monkeypatch.setattr(ShardedBackend, "draw_factors", lambda *x: used.append(draw(*x)))
    fit = rf.fit(data, rf.Adaptive(units="shared"), draws=40)
    assert used
    assert fit.rank == 3
    assert "heavy tails" in fit.inference.findings
    assert error(fit) < 1.05 * error(whole)
    lower, upper = fit.interval()
    assert 0.87 < ((lower <= VALUES) & (upper >= VALUES))[:-1][~SEEN[:-1]].mean() < 0.94


@pytest.mark.parametrize("turned", [False, True])
def test_draws_in_bytes_give_the_same_answers(turned, monkeypatch, tmp_path):
    monkeypatch.setattr("rankfill.factor.backends.base._LARGE", 1)
    monkeypatch.setattr("rankfill.results.top.SCREENED_CELLS", 1)
    data = np.where(SEEN, VALUES, np.nan)
    model = rf.Adaptive(3, units="shared", ordered="none")
    rows, cols = np.nonzero(SEEN.T if turned else SEEN)
    values = (data.T if turned else data)[rows, cols]
    cells = rf.Cells(rows, cols, values, data.shape[:: 1 - 2 * turned])
    exact, small = (rf.fit(cells, model, draws=12, memory=size) for size in (None, 500_000))
    small.save(tmp_path / "fit")
    small = rf.load(tmp_path / "fit")
    draws = small.inference.estimate.latents
    assert isinstance(draws.right if turned else draws.left, Quantised)
    assert "informed by the holes" in small.inference.findings

    spread = exact.std(of="signal")
    assert np.abs((small.denoised() - exact.denoised()) / spread).max() < 0.1
    assert np.abs(small.std(of="signal") / spread - 1).max() < 0.1
    best = small.top([0, 1], 3)
    np.testing.assert_allclose(best["prediction"], exact.top([0, 1], 3)["prediction"], atol=0.02)
    new = rf.Cells([0, 0], [1, 2], [1.0, -1.0], (1, cells.shape[1]))
    ours, theirs = (fit.with_rows(new).denoised() for fit in (small, exact))
    np.testing.assert_allclose(ours, theirs, atol=0.02)
