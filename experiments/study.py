"""What every experiment is given: where to write, how long to run, and the cores to use."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import joblib
from matplotlib.figure import Figure

import rankfill as rf

BLUE, GREEN, ORANGE, GREY = "#2563a8", "#2b8a57", "#d9730d", "#6b7480"


@dataclass(frozen=True)
class Study:
    output: Path
    quick: bool = False
    workers: int = -1

    def map(self, work: Callable, jobs: Iterable[tuple]) -> list:
        """`work(*job)` for each job, in order. Results record convergence, so nothing warns."""
        parallel = joblib.Parallel(self.workers, batch_size=1)
        return parallel(joblib.delayed(_quietly)(work, job) for job in jobs)

    def save(self, figure: Figure, name: str) -> None:
        figure.savefig(self.output / f"{name}.png", dpi=110)

    def write_table(self, name: str, caption: str, rows: list[list[str]]) -> None:
        """A Markdown table whose first row holds the headings."""
        lines = ["| " + " | ".join(row) + " |" for row in rows]
        lines.insert(1, "|" + "---|" * len(rows[0]))
        text = "\n".join([caption, "", *lines, ""])
        (self.output / f"{name}.md").write_text(text, encoding="utf-8")


def panels(rows: int, columns: int, size: tuple[float, float] = (3.2, 2.7), **shared):
    """A figure and its (rows, columns) axes, each of about `size` inches."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **shared)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def show_image(axes, image, title: str = "", **style):
    """A picture with values in [0, 1], its holes in red."""
    from matplotlib import colormaps

    style = {"cmap": colormaps["gray"].with_extremes(bad="#b5483c"), "vmin": 0, "vmax": 1} | style
    axes.set(xticks=[], yticks=[], title=title, frame_on=False)
    return axes.imshow(image, interpolation="nearest", **style)


def _quietly(work: Callable, job: tuple):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rf.FitWarning)
        return work(*job)
