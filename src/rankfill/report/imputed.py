"""Imputed beside observed values, column by column, and where the fills extrapolate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rankfill.arrays import Array
from rankfill.errors import InputError
from rankfill.estimates.base import Posterior
from rankfill.phrases import counted
from rankfill.report.plots import BLUE, ORANGE, new_figure
from rankfill.report.window import label, printable
from rankfill.results import columns
from rankfill.results.fitted import Fitted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 48
_MOST_ROWS = 20_000
_MOST_HOLES = 2000
_MOST_TRIED = 10**6
_DRAWN_VALUES = 4000
_MOST_BARS = 12
_MOST_COMPARED = 100
_NOTABLE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Comparison:
    """One column's observed values, and the fills and draws of some of its holes."""

    name: str
    holes: int
    observed: Array
    fills: Array
    draws: Array
    levels: dict[float, str] | None
    """For a column of labels, the name of each level."""


def comparisons(fit: Fitted, rng: np.random.Generator) -> list[Comparison]:
    """Of the columns with the most holes. A wide matrix in one unit counts as one column."""
    cells, types = fit.observations, fit.inference.types
    holes = np.where(cells.column_counts > 0, cells.hole_counts, 0)
    chosen = np.sort(np.argsort(-holes, kind="stable")[: min(MOST_PANELS, np.count_nonzero(holes))])
    if not len(chosen) or cells.holes is not None:
        return []
    if fit.shape[1] > MOST_PANELS and np.ndim(fit.noise) == 0 and not cells.categorical:
        rows, cols = _some_holes(fit, holes, rng)
        observed = rng.choice(cells.values, min(cells.count, _MOST_ROWS), replace=False)
        return [Comparison("all columns", holes.sum(), observed, *_imputed(fit, rows, cols), None)]

    found, labelled = [], columns.categorical(cells, types)
    for column in chosen.tolist():
        rows, cols = _some_holes(fit, holes * (np.arange(len(holes)) == column), rng)
        levels = None
        if types is not None and column in labelled:
            names = map(printable, columns.level_labels(fit.layout, types, column))
            levels = dict(zip(types[column].levels, names, strict=True))
        name, observed = label(fit.layout.columns, column), cells.values[cells.cols == column]
        found.append(Comparison(name, holes[column], observed, *_imputed(fit, rows, cols), levels))
    return found


def _some_holes(fit: Fitted, holes: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Up to `_MOST_HOLES` at random, from the columns for which `holes` is not zero."""
    wanted = np.flatnonzero(holes)
    total = fit.shape[0] * len(wanted)
    tried = min(total, _MOST_TRIED, int(_MOST_HOLES * total / holes.sum()))
    rows, places = np.divmod(rng.choice(total, tried, replace=False), len(wanted))
    missing = np.isnan(fit.observations.at(rows, wanted[places]))
    return rows[missing], wanted[places][missing]


def _imputed(fit: Fitted, rows: Array, cols: Array) -> tuple[Array, Array]:
    """Fills, and draws: the fills of a model with error bars vary less than values do."""
    estimate = fit.inference.estimate
    if not isinstance(estimate, Posterior) or not len(rows):
        fills = estimate.mean(rows, cols)
        return fills, fills
    stored = int(np.prod(estimate.draw_shape))
    picks = np.linspace(0, stored - 1, min(stored, -(-_DRAWN_VALUES // len(rows)))).astype(np.int64)
    return estimate.expected(rows, cols), estimate.sample(rows, cols, "value", picks).ravel()


def extrapolations(fit: Fitted, found: list[Comparison], rng: np.random.Generator) -> list[str]:
    """A sentence for each column whose fills, or whose rows with holes, lie beyond the observed."""
    sentences = []
    for own in found:
        outside = (own.fills < own.observed.min()) | (own.fills > own.observed.max())
        if own.levels is None and len(outside) and outside.mean() >= _NOTABLE_SHARE / 2:
            sentences.append(
                f"{own.name}: {outside.mean():.0%} of the fills lie outside the observed range, "
                f"{own.observed.min():.4g} to {own.observed.max():.4g}."
            )
    cells = fit.observations
    if fit.shape[1] > _MOST_COMPARED:
        return sentences
    rows = rng.choice(fit.shape[0], min(fit.shape[0], _MOST_ROWS), replace=False)
    grid = np.broadcast_arrays(rows[:, None], np.arange(fit.shape[1]))
    data = cells.at(grid[0].ravel(), grid[1].ravel()).reshape(len(rows), -1)
    numbers = data.copy()
    numbers[:, columns.categorical(cells, fit.inference.types)] = np.nan
    for column, missing in enumerate(np.isnan(data).T):
        if missing.all() or not missing.any():
            continue
        low, high = np.fmin.reduce(numbers[~missing]), np.fmax.reduce(numbers[~missing])
        beyond = np.sum((numbers[missing] < low) | (numbers[missing] > high), axis=0)
        # Among exchangeable rows, two in n + 1 fall outside the range of n others.
        shares = beyond / missing.sum() - 8 / (np.sum(~np.isnan(numbers[~missing]), axis=0) + 1)
        if shares[other := int(shares.argmax())] >= _NOTABLE_SHARE and beyond[other] >= 5:
            name, its = (label(fit.layout.columns, at) for at in (column, other))
            sentences.append(
                f"{name}: {beyond[other] / missing.sum():.0%} of the holes are in rows where {its} "
                f"lies outside {low[other]:.4g} to {high[other]:.4g}, and {name} was never "
                "observed there."
            )
    return sentences


def plot_imputed(fit: Fitted, figure: Figure | None = None) -> Figure:
    """Imputed beside observed values, for each column with holes.

    Parameters
    ----------
    fit
        Of data with holes.
    figure
        A matplotlib figure to draw on; a new pyplot one if left out.

    Returns
    -------
    Figure

    Examples
    --------
    >>> report.plot_imputed(fit).savefig("imputed.png")
    """
    found = comparisons(fit, np.random.default_rng(fit.task.settings.seed))
    if not found:
        raise InputError("This fit filled no hole, so it has no imputed value to plot.")
    across = min(3, len(found))
    down = -(-len(found) // across)
    figure = new_figure(figure, 2.2 * down)
    for place, own in enumerate(found, 1):
        _draw(own, figure.add_subplot(down, across, place))
    figure.axes[0].legend(frameon=False)
    return figure


def draw_comparison(own: Comparison, figure: Figure) -> None:
    _draw(own, figure.add_subplot())


def _draw(own: Comparison, axes: Axes) -> None:
    sides = {
        "observed": (own.observed, BLUE),
        "imputed": (own.draws[np.isfinite(own.draws)], ORANGE),
    }
    both = np.concatenate([values for values, _ in sides.values()])
    distinct, counts = np.unique(both, return_counts=True)
    if own.levels is not None or len(distinct) <= _MOST_BARS:
        shown = distinct[np.sort(np.argsort(-counts, kind="stable")[:_MOST_BARS])]
        for shift, (name, (values, colour)) in zip((-0.2, 0.2), sides.items(), strict=True):
            shares = np.sum(values[:, None] == shown, axis=0) / max(1, len(values))
            axes.bar(np.arange(len(shown)) + shift, shares, 0.4, color=colour, label=name)
        names = [(own.levels or {}).get(value, f"{value:.4g}")[:12] for value in shown.tolist()]
        crowded = max(map(len, names)) * len(names) > 34
        turn: dict[str, Any] = {"rotation": 45, "ha": "right"} if crowded else {}
        axes.set_xticks(range(len(shown)), names, parse_math=False, fontsize=8, **turn)
    else:
        ends = np.quantile(both, [0.005, 0.995])
        low, high = ends if ends[1] > ends[0] else distinct[[0, -1]]
        edges = np.linspace(low, high, int(np.clip(np.sqrt(len(own.observed)), 8, 24)) + 1)
        if not (own.observed % 1).any() and high - low > 2:  # As many whole numbers to each bin.
            step = np.ceil(edges[1] - edges[0])
            edges = np.arange(np.floor(low) - 0.5, high + step, step)
        for name, (values, colour) in sides.items():
            shares = np.histogram(values.clip(low, high), edges)[0] / max(1, len(values))
            filled = name == "observed"
            style: dict[str, Any] = {"alpha": 0.55} if filled else {"linewidth": 1.6}
            axes.stairs(shares, edges, fill=filled, color=colour, label=name, **style)
        axes.locator_params(axis="x", nbins=4)
    axes.set_title(f"{own.name[:24]} ({counted(int(own.holes), 'hole')})", parse_math=False)
    axes.set_yticks([])
    axes.spines[["top", "right", "left"]].set_visible(False)
