"""Rank-normalised split R-hat, and bulk and tail effective sample size, for many cells at once.

All follow Vehtari, Gelman, Simpson, Carpenter and Bürkner (Bayesian Analysis 16(2), 2021), and
the tests hold them to ArviZ. A cell that never moves has R-hat 1 and every draw effective. One that
is NaN throughout, because nothing can be said about it, has NaN for each and is not counted.
"""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.mcmc.sampler import Diagnostics
from rankfill.threads import Threads

MAX_RHAT = 1.05
MIN_ESS = 100.0
WATCHED_CELLS = 200
HOLE_SHARE = 0.75
_ONE_FAILURE_IN = 20
_BATCH_NUMBERS = 2**16


def watched_cells(observations: Observations, seed: int) -> tuple[Array, Array]:
    """Rows and columns of 200 distinct seeded cells, or of all the cells of a smaller matrix.

    They lie in the rows and columns that have an observation. Up to three quarters are holes,
    since those are what a fit is asked for and what its chains are least sure of.
    """
    rows, cols = np.flatnonzero(observations.row_counts), np.flatnonzero(observations.column_counts)
    total, rng = len(rows) * len(cols), np.random.default_rng(seed)
    picks = rng.choice(total, min(total, 50 * WATCHED_CELLS), replace=False)
    holes = observations.locate(rows[picks // len(cols)], cols[picks % len(cols)]) < 0
    first = holes & (np.cumsum(holes) <= HOLE_SHARE * WATCHED_CELLS)
    picks = np.sort(picks[np.argsort(~first, kind="stable")[:WATCHED_CELLS]])
    return rows[picks // len(cols)].astype(np.int32), cols[picks % len(cols)].astype(np.int32)


def rhat(draws: Array) -> Array:
    """(...) rank-normalised split R-hat of (chains, draws, ...): the worse of bulk and tails."""
    return diagnose(draws).rhat


def ess(draws: Array) -> Array:
    """(...) bulk effective sample size of (chains, draws, ...)."""
    return diagnose(draws).ess


def diagnose(draws: Array, threads: Threads | None = None) -> Diagnostics:
    """The measures of (chains, draws, ...), and the verdict."""
    draws = np.asarray(draws)
    chains, length, *shape = draws.shape
    flat = draws.reshape(chains, length, -1)
    width = max(8, _BATCH_NUMBERS // (chains * length))  # A batch stays in the cache.
    batches = (flat[..., start : start + width] for start in range(0, flat.shape[2], width))
    measures = np.concatenate((threads or Threads()).map(_measure, batches), axis=1)
    return replace(judge(*measures.reshape(3, *shape)), draws=draws)


def judge(rhat: Array, ess: Array, tail_ess: Array | None = None) -> Diagnostics:
    """Converged if 95% of the cells on the last axis pass, for every matrix of a stack."""
    counted = np.atleast_1d(~np.isnan(rhat)).sum(axis=-1)
    failures = np.atleast_1d(failing(Diagnostics(rhat, ess, False, tail_ess))).sum(axis=-1)
    converged = (counted > 0) & (failures <= counted // _ONE_FAILURE_IN)
    return Diagnostics(rhat, ess, bool(converged.all()), tail_ess)


def least_ess(diagnostics: Diagnostics) -> Array:
    """The lesser of bulk and tail, for each cell."""
    tails = diagnostics.tail_ess
    return diagnostics.ess if tails is None else np.minimum(diagnostics.ess, tails)


def failing(diagnostics: Diagnostics) -> Array:
    """Which cells miss a threshold."""
    return (diagnostics.rhat > MAX_RHAT) | (least_ess(diagnostics) < MIN_ESS)


def tolerated_failures(cells: int) -> int:
    return cells // _ONE_FAILURE_IN


def extremes(diagnostics: Diagnostics) -> tuple[float, float]:
    """The R-hat that 95% of the cells stay under, and the ESS that 95% of them reach."""
    counted = ~np.isnan(diagnostics.rhat)
    if not counted.any():
        return np.nan, np.nan
    rhats, sizes = np.sort(diagnostics.rhat[counted]), np.sort(diagnostics.ess[counted])
    skipped = tolerated_failures(len(rhats))
    return float(rhats[-1 - skipped]), float(sizes[skipped])


def tail_extreme(diagnostics: Diagnostics) -> float:
    """The tail ESS that 95% of the cells reach; infinite if it was not measured."""
    if diagnostics.tail_ess is None:
        return np.inf
    return extremes(Diagnostics(diagnostics.rhat, diagnostics.tail_ess, False))[1]


def _measure(draws: Array) -> Array:
    """(3, cells) R-hat, bulk ESS and tail ESS of (chains, draws, cells)."""
    half, cells = draws.shape[1] // 2, draws.shape[2]
    out = np.empty((3, cells))
    out[0], out[1:] = np.inf, 0.0
    if half >= 2:
        split = np.concatenate([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1)
        split = np.ascontiguousarray(split, dtype=np.float64)
        low, high = split.min(axis=(1, 2)), split.max(axis=(1, 2))
        finite = np.isfinite(low) & np.isfinite(high)
        out[:, finite & (low == high)] = [[1.0], [split[0].size], [split[0].size]]
        if (moving := finite & (low < high)).any():
            bulk, median = _normal_scores(split[moving])
            tails, _ = _normal_scores(np.abs(split[moving] - median[:, None, None]))
            with np.errstate(divide="ignore", invalid="ignore"):
                ends = np.quantile(draws[..., moving], [0.05, 0.95], axis=(0, 1))[..., None, None]
                sizes = [_ess((split[moving] <= end).astype(np.float32)) for end in ends]
                tail = np.fmin(*np.nan_to_num(sizes, nan=split[0].size))
                out[:, moving] = np.fmax(_rhat(bulk), _rhat(tails)), _ess(bulk), tail
    out[:, np.isnan(draws).all(axis=(0, 1))] = np.nan
    return out


def _normal_scores(draws: Array) -> tuple[Array, Array]:
    """(cells, chains, draws) normal quantiles of each cell's ranks, and (cells,) medians."""
    flat = draws.reshape(len(draws), -1)
    total = flat.shape[1]
    order = np.argsort(flat, axis=1) + total * np.arange(len(flat))[:, None]
    ordered = flat.reshape(-1)[order]
    # Rejected proposals repeat a value: a run of equal values shares its mean rank.
    opens = np.ones(flat.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=opens[:, 1:])
    firsts = np.flatnonzero(opens)
    lengths = np.diff(firsts, append=opens.size)
    run_scores = _half_rank_scores(total)[2 * (firsts % total) + lengths - 1]
    scores = np.empty(flat.size)
    scores[order.reshape(-1)] = np.repeat(run_scores, lengths)
    return scores.reshape(draws.shape), ordered[:, total // 2 - 1 : total // 2 + 1].mean(axis=1)


@lru_cache(maxsize=4)
def _half_rank_scores(total: int) -> Array:
    """Blom's scores for the ranks 1, 1.5, 2, ..., total."""
    from scipy.special import ndtri

    return np.asarray(ndtri((np.arange(2, 2 * total + 1) / 2 - 0.375) / (total + 0.25)))


def _rhat(scores: Array) -> Array:
    length = scores.shape[2]
    within = scores.var(axis=2, ddof=1).mean(axis=1)
    between = scores.mean(axis=2).var(axis=1, ddof=1)
    return np.asarray(np.sqrt(between / within + (length - 1) / length))


def _ess(scores: Array) -> Array:
    """Geyer's initial monotone sequence on the autocorrelations pooled over the chains."""
    cells, chains, length = scores.shape
    means = scores.mean(axis=2)
    padded = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(scores - means[..., None], padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = np.fft.irfft(power, padded)[:, :length] / length
    within = covariance[:, :1] * length / (length - 1)
    correlation = (
        1 - (within - covariance) / (covariance[:, 0] + means.var(axis=1, ddof=1))[:, None]
    )
    correlation[:, 0] = 1

    count = max(1, (length - 1) // 2)
    even = correlation[:, : 2 * count : 2]
    pairs = even + correlation[:, 1 : 2 * count : 2]
    ends = pairs <= 0
    ends[:, -1] = True
    last = ends.argmax(axis=1)
    summed = np.where(np.arange(count) < last[:, None], np.minimum.accumulate(pairs, axis=1), 0)
    final_even, final_pair = even[np.arange(cells), last], pairs[np.arange(cells), last]
    remainder = np.where((final_even > 0) | (final_pair >= 0), final_even, 0)
    time = 2 * summed.sum(axis=1) - 1 + remainder
    return np.asarray(chains * length / np.maximum(time, 1 / np.log10(chains * length)))
