"""The trees' correction and another model's fills, weighed on the hidden cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.dynamics.design import Block
from rankfill.dynamics.validation import ErrorLaw, HeldOut

_MOST_LOSS = {"scattered": 0.97, "gaps": 1.1, "large": 1.25}
"""Over the rival's. Its run is short, and its full fit does better on scattered holes. But that
mixes slowly in long gaps, and on a matrix too large to blend it takes tens of times as long."""
_SCORE_TO_YIELD = 2.0
"""In standard errors. Else a few hidden cells would often hand a series to the rival by chance."""
_LONG_GAP = 8
_TREES_PRIOR = (1.2, 0.4)
"""The mean and the standard deviation of their weight. A forest shrinks what it predicts."""
_CLUSTER = 24


@dataclass(frozen=True, eq=False)
class Stack:
    """Holes move from the series' mean towards the rival's, and keep their joint spread."""

    trees_weight: float
    rival: Array | None
    """(steps, series) its z, or NaN where it says nothing."""
    weights: Array
    """(steps,) of the rival: by least squares, and 0 where no series is observed."""
    widths: Array
    """(series,) what each one's spreads are multiplied by."""
    error: ErrorLaw
    gains: bool
    """Whether the blend is to be preferred to the rival alone."""

    @classmethod
    def of(
        cls, whole: Block, held: HeldOut, rival: Array | None, *, blend: bool, guessed: bool
    ) -> Stack:
        """`guessed` says that only the values suggest an order in time."""
        trees_weight = _trees_weight(held)
        means = held.means + trees_weight * held.corrections
        errors, weights, gains = held.actual - means, np.zeros(len(whole.values)), True
        if rival is not None:
            shifts, seen = rival[held.steps, held.series] - means, (~whole.holes).sum(axis=1)
            scored, theirs = ~np.isnan(shifts), errors - shifts
            informed = (seen > np.bincount(held.steps, minlength=len(seen)))[held.steps]
            shifts = np.nan_to_num(shifts) * (informed & blend)
            # Less a standard error, so that a few hidden cells cannot earn it a share by chance.
            moment = shifts @ errors - np.linalg.norm(shifts * errors)
            weight = np.clip(moment / (shifts @ shifts + 1e-300), 0, 1)
            errors, weights = errors - weight * shifts, weight * (seen > 0)
            starts = (whole.holes[1:] & ~whole.holes[:-1]).sum() + whole.holes[0].sum()
            holes = "gaps" if whole.holes.sum() >= _LONG_GAP * max(starts, 1) else "scattered"
            most = _MOST_LOSS[holes if blend else "large"]
            ratios = (
                _log_ratio(each[scored], theirs[scored], held.steps[scored])
                for each in (errors, held.actual - means)
            )
            (blended, blended_doubt), (alone, doubt) = ratios
            if guessed and blend and holes == "scattered":  # A table sorted by class looks serial.
                gains = blended < -_SCORE_TO_YIELD * blended_doubt
            else:
                gains = blended < np.log(most) or alone < _SCORE_TO_YIELD * doubt
        # The trees' sizes, which enter the spreads, are those of the errors before any blend.
        gain = np.abs(errors).sum() / np.abs(held.actual - held.means).sum() if trees_weight else 1
        scores = held.scores(errors)
        widths = held.widths(scores, whole.values.shape[1])
        error = ErrorLaw.of(scores / widths[held.series], held.runs, float(gain))
        return cls(trees_weight, rival if weights.any() else None, weights, widths, error, gains)

    def shift(self, centres: Array, holes: Array) -> None:
        """Move the (steps, series) `centres` of the `holes`, in place."""
        if self.rival is not None:
            centres += self.weights[:, None] * holes * np.nan_to_num(self.rival - centres)


def _trees_weight(held: HeldOut) -> float:
    """The posterior mean of the errors' slope on the corrections, under a normal prior.

    Its standard error is clustered by stretches of time, within which errors go together.
    """
    if (size := held.corrections @ held.corrections) == 0:
        return 0.0
    moments = np.bincount(held.steps // _CLUSTER, held.corrections * (held.actual - held.means))
    (prior, spread), variance = _TREES_PRIOR, moments @ moments / size**2
    slope = prior + (moments.sum() / size - prior) * spread**2 / (spread**2 + variance)
    return max(0.0, float(slope))


def _log_ratio(ours: Array, theirs: Array, steps: Array) -> tuple[float, float]:
    """The log of √(MAE·RMSE) over the rival's, and its clustered standard error (delta method)."""
    ratio, influence = 0.0, np.zeros(len(steps))
    for power in (1, 2):
        losses = np.abs([ours, theirs]) ** power + 1e-300
        totals = losses.sum(axis=1, keepdims=True) + 1e-300
        ratio += float(np.log(totals[0, 0] / totals[1, 0])) / (2 * power)
        influence += np.subtract(*(losses / totals)) / (2 * power)
    return ratio, float(np.linalg.norm(np.bincount(steps // _CLUSTER, influence)))
