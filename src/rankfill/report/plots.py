"""The report's plots. Each draws on `figure`, or on a new pyplot figure, and returns it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.axis import Axis
from rankfill.data.units import column_moments
from rankfill.errors import InputError
from rankfill.estimates.base import Posterior
from rankfill.mcmc.diagnostics import watched_cells
from rankfill.report.window import Window, label, observed_shares
from rankfill.results.fitted import Fitted
from rankfill.results.scores import Evaluation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#9aa3ad"
_MOST_TICKS = 30
_MOST_POINTS = 2000
_MOST_TRACES = 3
_MOST_BARS = 100


def plot_missingness(fit: Fitted, figure: Figure | None = None) -> Figure:
    """Where the holes are. A large matrix is shown in blocks, shaded by their observed share.

    Parameters
    ----------
    fit, figure
        Any `Fit`, and a matplotlib figure to draw on; a new pyplot one if left out.

    Returns
    -------
    Figure

    Examples
    --------
    >>> report.plot_missingness(fit)
    """
    figure, (axes,) = _panels(figure, 1, 3.8)
    shares, (height, width) = observed_shares(fit.observations), fit.shape
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    fullest = float(np.quantile(shares[shares > 0], 0.99))
    picture = _image(axes, 100 * shares, cmap="Blues", vmin=0, vmax=100 * fullest, extent=extent)
    if shares.shape == fit.shape:
        picture.set_clim(0, 130)
        axes.set_title("Blue cells were observed; white cells are holes")
    else:
        figure.colorbar(picture, label="observed (%)")
    _name_lines(axes, fit, range(height), range(width), _MOST_TICKS)
    return figure


def plot_before_after(fit: Fitted, figure: Figure | None = None) -> Figure:
    """The data, the result, and each fill's uncertainty (or, with no holes, the noise removed).

    Parameters
    ----------
    fit
        Columns in different units are standardised. Of a matrix past 160 × 160, or 500 × 50, it
        shows evenly spaced lines, or the fullest if under a tenth of the cells is observed.
    figure
        As for `plot_missingness`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> report.plot_before_after(fit)
    """
    return draw_window(Window(fit), figure)


def draw_window(window: Window, figure: Figure | None = None) -> Figure:
    fit, mixed = window.fit, np.ndim(window.fit.noise) > 0
    centres, scales = np.zeros(1), np.ones(1)
    if mixed:
        centres, scales = (part[window.cols] for part in column_moments(fit.observations)[1:])
        scales = np.where(scales > 0, scales, 1.0)
    has_holes = bool(np.isnan(window.data).any())
    before = (window.data - centres) / scales
    after = (
        (window.completed if has_holes else np.where(window.labelled, window.data, window.signal))
        - centres
    ) / scales
    third = window.doubt if has_holes else np.abs(window.data - window.signal)
    figure, panels = _panels(figure, 2 if third is None else 3, 4.2)

    low, high = _span(np.append(before, after))
    _image(panels[0], before, cmap="viridis", vmin=low, vmax=high)
    picture = _image(panels[1], after, cmap="viridis", vmin=low, vmax=high)
    panels[0].set_title("Before (holes are white)" if has_holes else "Before")
    panels[1].set_title("After")
    bar: dict[str, Any] = {"location": "bottom", "shrink": 0.8}
    name = "standard deviations from the column's average" if mixed else "value"
    figure.colorbar(picture, ax=panels[:2], label=name, aspect=40, **bar)
    if third is not None:
        picture = _image(
            panels[2], third / scales, cmap="Oranges", vmin=0, vmax=_span(third / scales)[1]
        )
        panels[2].set_title("Uncertainty of each fill" if has_holes else "Noise removed")
        figure.colorbar(picture, ax=panels[2], label="size, in the same units", **bar)
    for axes in panels:
        _name_lines(axes, fit, window.rows, window.cols, _MOST_TICKS // 2)
        # Pictures keep their proportions; tables, whose cells have none, fill the panel.
        if not mixed and 0.5 <= fit.shape[0] / fit.shape[1] <= 2:
            axes.set_box_aspect(fit.shape[0] / fit.shape[1])
    for axes in panels[1:]:
        axes.set(yticks=[], ylabel="")
    return figure


def plot_spectrum(fit: Fitted, figure: Figure | None = None) -> Figure:
    """The signal's leading singular values, those within the fit's rank in colour.

    Parameters
    ----------
    fit
        Up to 100 values are shown.
    figure
        As for `plot_missingness`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> report.plot_spectrum(fit)
    """
    figure, (axes,) = _panels(figure, 1, 2.8)
    values = fit.inference.spectrum[:_MOST_BARS]
    places = np.arange(1, len(values) + 1)
    axes.bar(places, values, color=[BLUE if place <= fit.rank else GREY for place in places])
    axes.set(xlabel="pattern", ylabel="strength (singular value)", title=f"Rank {fit.rank}")
    axes.set(xlim=(0.3, max(len(values), 5) + 0.7), ylim=(0, None))
    axes.locator_params(axis="x", integer=True)
    return figure


def plot_errors(evaluation: Evaluation, figure: Figure | None = None) -> Figure:
    """The error on hidden cells beside that of column means, and fills against true values.

    Parameters
    ----------
    evaluation
        From `rankfill.evaluate`.
    figure
        As for `plot_missingness`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> report.plot_errors(rf.evaluate(holed, model=rf.SoftImpute()))
    """
    numbers, has_labels = (
        np.flatnonzero(~evaluation.cells.categorical),
        evaluation.error_rate is not None,
    )
    figure, panels = _panels(figure, 2 * bool(len(numbers)) + has_labels, 3.3)
    if has_labels:
        rates = 100 * np.array([evaluation.baseline_error_rate, evaluation.error_rate])
        _bars(panels[-1], "commonest labels", rates)
        panels[-1].set(title="Wrong labels", ylabel="share of hidden labels (%)")
    if not len(numbers):
        return figure
    bars, points = panels[:2]
    unit = "column standard deviations" if evaluation.standardised else "the data's units"
    _bars(bars, "column averages", np.array([evaluation.baseline_rmse, evaluation.rmse]))
    bars.set(title="Typical error on hidden cells", ylabel=f"RMSE, in {unit}")

    some = numbers[:: -(-len(numbers) // _MOST_POINTS)]
    pairs = np.stack([evaluation.predicted[some], evaluation.actual[some]])
    if evaluation.standardised:
        moments = column_moments(evaluation.fit.observations)[1:]
        centres, scales = (part[evaluation.cols[some]] for part in moments)
        pairs = (pairs - centres) / np.where(scales > 0, scales, 1.0)
    opacity = float(np.clip(150 / pairs.shape[1], 0.2, 0.8))
    points.scatter(
        pairs[0], pairs[1], s=12, color=BLUE, alpha=opacity, linewidths=0, rasterized=True
    )
    middle = float(pairs.mean())
    points.axline((middle, middle), slope=1, color=ORANGE, linewidth=1)
    points.set(title="A perfect fill lies on the line", xlabel="fill", ylabel="hidden value")
    return figure


def _bars(axes: Axes, baseline: str, errors: Array) -> None:
    drawn = axes.bar([baseline, "this fit"], errors, color=[GREY, BLUE], width=0.55)
    axes.bar_label(drawn, fmt="%.3g", padding=2)
    axes.margins(y=0.15)


def plot_calibration(evaluation: Evaluation, figure: Figure | None = None) -> Figure:
    """How often intervals of each level held the hidden value, and the band that chance allows.

    Parameters
    ----------
    evaluation
        From `rankfill.evaluate`, of a model with intervals.
    figure
        As for `plot_missingness`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> report.plot_calibration(rf.evaluate(holed))
    """
    levels, coverages = evaluation.calibration()
    figure, (axes,) = _panels(figure, 1, 3.4)
    promised = np.linspace(0, 1, 101)
    chance = 2 * np.sqrt(promised * (1 - promised) / min(evaluation.effective_count, 5000))
    band = 100 * np.clip([promised - chance, promised + chance], 0, 1)
    axes.fill_between(100 * promised, *band, color=GREY, alpha=0.35, lw=0, label="as promised")
    axes.plot(100 * levels, 100 * coverages, "o-", color=BLUE, markersize=4, label="this fit")
    axes.text(98, 4, "ranges too narrow", ha="right", color="dimgrey")
    axes.text(2, 96, "ranges wider than needed", va="top", color="dimgrey")
    axes.set(xlim=(0, 100), ylim=(0, 102))
    axes.set(xlabel="share that the ranges promise to hold (%)", ylabel="share that they held (%)")
    axes.legend(loc="center right", frameon=False)
    return figure


def plot_traces(fit: Fitted, figure: Figure | None = None) -> Figure:
    """One cell's signal and the statistics that were not held fixed, a line for each chain.

    Parameters
    ----------
    fit
        Of a model with chains.
    figure
        As for `plot_missingness`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> report.plot_traces(fit)
    """
    posterior = fit.inference.estimate
    if not isinstance(posterior, Posterior):
        raise InputError("This fit has no chains to trace. rf.Adaptive(), the default, has.")
    rows, cols = watched_cells(fit.observations, fit.task.settings.seed)
    picks = np.arange(np.prod(posterior.draw_shape))
    at = [np.isfinite(posterior.mean(rows, cols)).argmax()]  # A nominal cell has no signal.
    cell = posterior.sample(rows[at], cols[at], "signal", picks).reshape(posterior.draw_shape)
    traces = [("one cell's estimate", cell)] + [
        (name.replace("_", " "), values)
        for name, values in fit.trace.items()
        if values.ndim == 2 and (np.ptp(values, axis=1) > 0).any()
    ]
    figure, panels = _panels(figure, min(len(traces), _MOST_TRACES), 2.6)
    for axes, (name, values) in zip(panels, traces, strict=False):
        step = -(-values.shape[1] // 400)
        axes.plot(np.arange(0, values.shape[1], step), values[:, ::step].T, lw=0.7, alpha=0.8)
        axes.set(title=name, xlabel="draw")
    return figure


def plot_validation(fit: Fitted, figure: Figure | None = None) -> Figure:
    """Held-out error along the path of penalties, with the one that was chosen.

    Parameters
    ----------
    fit
        Of a `SoftImpute` that chose its penalty.
    figure
        As for `plot_missingness`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> report.plot_validation(rf.fit(holed, rf.SoftImpute()))
    """
    if fit.validation is None or fit.penalty is None:
        raise InputError("This fit chose no penalty on held-out cells. rf.SoftImpute() does.")
    figure, (axes,) = _panels(figure, 1, 2.8)
    axes.plot(fit.validation.penalties, fit.validation.rmse, "o-", color=BLUE, markersize=4)
    axes.axvline(fit.penalty, color=ORANGE, label="chosen")
    axes.set_xscale("log" if (fit.validation.penalties > 0).all() else "linear")
    axes.set(xlabel="penalty", ylabel="held-out RMSE")
    axes.legend(frameon=False)
    return figure


def new_figure(figure: Figure | None, height: float) -> Figure:
    if figure is not None:
        return figure
    from matplotlib import pyplot

    return pyplot.figure(figsize=(9, height), layout="constrained")


def _panels(figure: Figure | None, count: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = new_figure(figure, height)
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _image(axes: Axes, matrix: Array, **style: Any) -> Any:
    axes.spines[:].set(visible=True, color=GREY)
    return axes.imshow(matrix, aspect="auto", interpolation="none", **style)


def _span(values: Array) -> tuple[float, float]:
    """A colour range that a few outliers cannot wash out."""
    finite = values[np.isfinite(values)]
    if not len(finite):
        return 0.0, 1.0
    low, high = np.quantile(finite, [0.005, 0.995])
    return float(low), float(high if high > low else low + max(1.0, abs(low)))


def _name_lines(
    axes: Axes, fit: Fitted, rows: Array | range, cols: Array | range, most: int
) -> None:
    """Tick the rows and columns of an image with their labels, which are never read as TeX."""
    axes.set_yticks(*_ticks(fit.layout.rows, rows, 8), parse_math=False, fontsize=8)
    places, names = _ticks(fit.layout.columns, cols, 5 if fit.column_labels is None else most)
    turn = 90 if fit.column_labels is not None else 0
    axes.set_xticks(places, names, rotation=turn, parse_math=False, fontsize=8)
    axes.set(ylabel="row", xlabel="" if turn else "column")


def _ticks(axis: Axis, shown: Array | range, most: int) -> tuple[range, list[str]]:
    places = range(0, len(shown), -(-len(shown) // most))
    return places, [label(axis, int(shown[place]), 16) for place in places]
