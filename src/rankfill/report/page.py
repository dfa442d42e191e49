"""From a fit to HTML. Templates escape every value, and pictures are inert images."""

from __future__ import annotations

import base64
import io
import os
import warnings
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from rankfill import __version__
from rankfill.atomic import check_writable, replacing
from rankfill.checks import checked_path
from rankfill.report import imputed, plots, series, tables, trust
from rankfill.report.window import Window
from rankfill.results.fitted import Fitted
from rankfill.results.scores import Evaluation
from rankfill.results.summary import facts, model_name

if TYPE_CHECKING:
    from jinja2 import Environment

# Text stays text in the SVG, so the browser's fonts cover scripts that matplotlib's do not.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "rankfill", "font.size": 9, "axes.titlesize": 10}


def summary_html(fit: Fitted) -> str:
    """What `print(fit)` shows, as a notebook displays it. It computes nothing.

    Parameters
    ----------
    fit
        Any `Fit`.

    Returns
    -------
    str
        An HTML fragment.

    Examples
    --------
    >>> report.summary_html(fit)
    """
    return _templates().get_template("summary.html").render(_summary(fit))


def write_report(
    fit: Fitted, path: str | os.PathLike[str], evaluation: bool | Evaluation = True
) -> None:
    """Write one self-contained page on what was filled and how far to trust it.

    Parameters
    ----------
    fit
        Any `Fit`, a loaded one too.
    path
        The HTML file.
    evaluation
        True tests the fit by running it once more with some observed cells hidden. Give the result
        of `rankfill.evaluate` to show that test instead, or False for none.

    Examples
    --------
    >>> report.write_report(fit, "untested.html", evaluation=False)
    """
    path = checked_path("path", path)
    check_writable(path)
    check, window = trust.check(fit, evaluation), Window(fit)
    tested = check.evaluation
    pictures = {
        "before_after": _picture(plots.draw_window, window, 4.2),
        "spectrum": _picture(plots.plot_spectrum, fit, 2.6),
    }
    if fit.observations.hole_counts.any() and fit.observations.holes is None:
        pictures["missingness"] = _picture(plots.plot_missingness, fit, 3.6)
    if count := len(series.gappy_series(fit)):
        pictures["series"] = _picture(series.plot_series, fit, series.PANEL_HEIGHT * count)
    if tested is not None:
        pictures["errors"] = _picture(plots.plot_errors, tested, 3.3)
    if tested is not None and tested.coverage is not None:
        pictures["calibration"] = _picture(plots.plot_calibration, tested, 3.4)
    if fit.diagnostics is not None:
        pictures["traces"] = _picture(plots.plot_traces, fit, 2.4)
    if fit.validation is not None:
        pictures["validation"] = _picture(plots.plot_validation, fit, 2.6)

    rng = np.random.default_rng(fit.task.settings.seed)
    compared = imputed.comparisons(fit, rng)

    page = (
        _templates()
        .get_template("report.html")
        .render(
            _summary(fit),
            version=__version__,
            window=window,
            check=check,
            mixed_units=np.ndim(fit.noise) > 0,
            verdicts=trust.verdicts(fit, tested),
            columns=tables.column_rows(window, tested),
            doubtful=tables.doubtful_rows(window),
            pictures=pictures,
            panels=[(own.name, _picture(imputed.draw_comparison, own, 2, 3)) for own in compared],
            extrapolations=imputed.extrapolations(fit, compared, rng),
        )
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _summary(fit: Fitted) -> dict[str, Any]:
    lines = facts(fit.task, fit.layout, fit.inference)
    return {"fit": fit, "model": model_name(fit.model), "facts": lines}


@cache
def _templates() -> Environment:
    from jinja2 import Environment, PackageLoader

    loader = PackageLoader("rankfill.report")
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["grouped"] = "{:,}".format
    return environment


def _picture(plot: Callable[..., object], subject: object, height: float, width: float = 9) -> str:
    """A plot as an SVG data address, the same whatever the user's matplotlib settings."""
    from matplotlib import style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure(figsize=(width, height), layout="constrained")
        plot(subject, figure)
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
