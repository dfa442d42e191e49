"""The plot of a treatment's effect."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rankfill.arrays import Array
from rankfill.panels.effects import Study
from rankfill.report.plots import BLUE, GREY, ORANGE, new_figure
from rankfill.report.window import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_TICKS = 7


def draw_effect(
    study: Study, by_period: dict[str, Array], labels: Array, figure: Figure | None
) -> Figure:
    """Mean outcomes of the treated with and without treatment, and their gap with its band."""
    figure = new_figure(figure, 3.6)
    paths, gaps = figure.subplots(1, 2)
    periods, since = by_period["period"], study.since
    for values, style in (
        (study.panel.outcomes, {"color": BLUE, "label": "treated"}),
        (study.untreated, {"color": ORANGE, "linestyle": "--", "label": "without treatment"}),
    ):
        paths.plot(periods, [values[since == period].mean() for period in periods], **style)
    paths.set(title="Outcome", ylabel="mean of the treated units")
    gaps.axhline(0, color=GREY, linewidth=1)
    band = by_period["lower"], by_period["upper"]
    gaps.fill_between(periods, *band, color=BLUE, alpha=0.2, linewidth=0, label="95% interval")
    gaps.plot(periods, by_period["estimate"], "o-", color=BLUE, markersize=3, label="effect")
    gaps.set(title="Effect", ylabel="treated less without treatment")

    starts = np.unique(np.nonzero(since == 0)[1])
    for axes in (paths, gaps):
        axes.axvline(-0.5, color=GREY, linestyle=":")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        axes.locator_params(axis="x", integer=True)
        axes.set_xlabel("periods since treatment")
        if len(starts) == 1:
            ticks = periods[periods % -(-len(periods) // _MOST_TICKS) == 0]
            names = [printable(labels[starts[0] + tick], 12) for tick in ticks]
            turn = 30 * (max(map(len, names)) > 5)
            axes.set_xticks(ticks, names, parse_math=False, rotation=turn)
            axes.set_xlabel("period")
    return figure
