"""The course of a fit: learn with some cells held out, score those, restore them, and sample."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnTypes
from rankfill.data.observations import Observations
from rankfill.dynamics import limits, sampler, shocks, validation
from rankfill.dynamics.correction import Correction, blended
from rankfill.dynamics.design import EVEN, UNEVEN, Block
from rankfill.dynamics.grid import Grid
from rankfill.dynamics.learning import Fitted, learn
from rankfill.dynamics.posterior import SeriesPosterior
from rankfill.dynamics.scales import Scales
from rankfill.dynamics.signal import Residuals
from rankfill.dynamics.stacking import Stack
from rankfill.dynamics.validation import SPREAD_DRAWS
from rankfill.mcmc.driver import run_chains
from rankfill.mcmc.sampler import Run, Settings

_WIDEST_BLOCK = 128
"""The cost of a step grows with the square of a block's series, and in a blackout with the cube."""


@dataclass(frozen=True, eq=False)
class Series:
    """A matrix laid out in time."""

    grid: Grid
    scales: Scales
    whole: Block
    leaders: Array
    """(series,) each one's own place, but for the sine of a direction that of its cosine."""


@dataclass(frozen=True, eq=False)
class Trial:
    """The blocks, learned without the hidden cells, and what they say of those."""

    members: list[Array]
    """The series of each block."""
    blocks: list[Fitted]
    corrections: list[Correction | None]
    held: validation.HeldOut


@dataclass(frozen=True, eq=False)
class Result:
    posterior: SeriesPosterior
    run: Run[sampler.State]
    noise: Array
    """(series,) standard deviations in the data's units, at each series' usual level."""
    shared_shocks: int
    rival_weight: float
    trees_weight: float


def try_out(series: Series, rng: np.random.Generator) -> Trial:
    """Learn the blocks with some cells hidden."""
    whole = series.whole
    hidden = validation.hide(whole.holes, rng)
    hidden[:, series.scales.spread == 0] = False
    members = _split(whole.values, np.arange(whole.values.shape[1]))
    blocks, corrections, parts = [], [], []
    for own in members:
        block = replace(whole, values=np.where(hidden[:, own], np.nan, whole.values[:, own]))
        blocks.append(fitted := learn(block, rng))
        held = hidden[:, own][block.holes]
        steps, places = (each[held] for each in block.hole_cells)
        squares = sum(fitted.deviation(rng)[held] ** 2 for _ in range(SPREAD_DRAWS))
        spreads = np.sqrt(squares / SPREAD_DRAWS) * Residuals.of(fitted).phase_spreads()[held]
        at = own[places]
        corrections.append(trees := Correction.of(fitted, rng))
        shifts, sizes = trees.at(fitted, steps, places) if trees else np.zeros((2, len(steps)))
        spreads = blended(spreads, sizes)
        predicted = fitted.law.mean[held], spreads, shifts
        scales = series.scales.slopes[at], series.leaders[at]
        parts.append((steps, at, whole.values[steps, at], *predicted, *scales))
    held_out = validation.HeldOut(*map(np.concatenate, zip(*parts, strict=True)))
    return Trial(members, blocks, corrections, held_out)


def _split(values: Array, members: Array) -> list[Array]:
    """Blocks of series that move alike, by halving along a principal component of the changes."""
    if len(members) <= _WIDEST_BLOCK:
        return [np.sort(members)]
    changes = np.nan_to_num(np.diff(values[:2000, members], axis=0))
    changes /= np.linalg.norm(changes, axis=0) + 1e-12
    changes -= changes.mean(axis=1, keepdims=True)
    loadings = np.ones(len(changes)) @ changes + changes[0]
    for _ in range(10):
        loadings = changes.T @ (changes @ loadings)
        loadings /= np.linalg.norm(loadings) + 1e-300
    halves = np.array_split(members[np.argsort(loadings, kind="stable")], 2)
    return [block for half in halves for block in _split(values, half)]


def sample(
    series: Series,
    trial: Trial,
    stack: Stack,
    cells: Observations,
    types: ColumnTypes,
    settings: Settings,
    rng: np.random.Generator,
) -> Result:
    """The posterior given all the cells. The trial's blocks are used up."""
    whole, blocks = series.whole, []
    centres, signal_spreads = np.empty((2, *whole.values.shape), np.float32)
    slots = np.full(whole.values.shape, -1, np.int32)
    noise, shared = np.empty(centres.shape[1]), 0
    phase_spreads, hole_noise, by_trees = list[Array](), list[Array](), list[ArrayLike]()
    for own, trees in zip(trial.members, trial.corrections, strict=True):
        block = whole if len(trial.members) == 1 else replace(whole, values=whole.values[:, own])
        blocks.append(fitted := learn(block, rng, trial.blocks.pop(0)))
        residuals = Residuals.of(fitted)
        steps, places = block.hole_cells
        slots[steps, own[places]] = sum(map(len, hole_noise)) + np.arange(len(steps))
        phase_spreads.append(residuals.phase_spreads())
        centres[:, own], signal_spreads[:, own], noises = residuals.signal()
        noise[own] = np.sqrt(np.mean(noises**2, axis=0))
        hole_noise.append(noises[block.holes])
        covariance = fitted.parameters.covariances[EVEN if residuals.whitening.has_even else UNEVEN]
        scales = np.sqrt(np.diag(covariance))
        shared += shocks.shared_count(covariance / np.outer(scales, scales), len(centres))
        del residuals, noises
        by_trees.append(trees.at(fitted, steps, places) if trees else np.zeros((2, len(steps))))

    run = run_chains(sampler.SeriesSampler(tuple(blocks)), settings)
    means, spreads = sampler.moments(run.states)
    normals = run.draws["holes"]
    normals -= means.astype(np.float32)
    normals /= spreads.astype(np.float32)
    signal_shares = np.sqrt((1 - (np.concatenate(hole_noise) / spreads) ** 2).clip(0.1))
    shifts, sizes = np.hstack(by_trees)
    means += stack.trees_weight * shifts
    spreads = blended(spreads * np.concatenate(phase_spreads), sizes)
    at = slots[whole.holes]
    spreads[at] *= stack.widths[whole.hole_cells[1]]
    centres[whole.holes], signal_spreads[whole.holes] = means[at], (signal_shares * spreads)[at]
    stack.shift(centres, whole.holes)

    noise *= series.scales.slopes
    ends, odds = limits.of_columns(cells, types, series.grid, noise)
    laws = (centres, signal_spreads, slots, spreads.astype(np.float32), normals, stack.error)
    posterior = SeriesPosterior(series.grid, series.scales, types, ends, odds, *laws, settings.seed)
    weights = float(stack.weights.max()), stack.trees_weight
    return Result(posterior, run, noise, shared, *weights)
