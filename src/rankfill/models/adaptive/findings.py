"""What a fit found, in words for the summary, and what it has to warn of."""

import numpy as np

from rankfill.arrays import Array
from rankfill.gibbs.state import State
from rankfill.models.adaptive.check import Checked
from rankfill.models.adaptive.setup import Setup
from rankfill.models.base import Task
from rankfill.phrases import listed

_AXES = {
    (False, False): "none",
    (True, False): "rows",
    (False, True): "columns",
    (True, True): "both",
}
_SAMPLE_CELLS = 2000
_NAMED_COLUMNS = 8


def findings(setup: Setup, state: State, check: Checked) -> dict[str, str]:
    frame, scale, noise, blend = (
        setup.problem.frame,
        check.posterior.scale,
        state.noise,
        check.weights,
    )
    found = {
        "units": "shared" if setup.shared else "columns",
        "ordered": _AXES[state.rows.rho is not None, state.cols.rho is not None],
    }
    uneven = _AXES[noise.shapes[0] < 20, noise.shapes[1] < 20]
    informed = _AXES[state.rows.exposure is not None, state.cols.exposure is not None]
    bounded = np.isfinite(scale.low[:-1]) | np.isfinite(scale.high[:-1])
    optional = {
        "noise varies over": uneven != "none" and uneven.replace("both", "rows and columns"),
        "heavy tails": noise.shares is not None and f"{1 - noise.shares[0]:.1%} of cells",
        "informed by the holes": informed != "none"
        and informed.replace("both", "rows and columns"),
        "local variation": state.field is not None and "modelled",
        "warped": _columns(frame.curvature[:-1] > 0),
        "bounded": _columns(bounded),
        "discrete": _columns(scale.group[:-1] >= 0),
        "censored": len(setup.problem.censored) and f"{len(setup.problem.censored):,} cells",
        "blend": blend is not None
        and "{:.0%} factors, {:.0%} neighbours, {:.0%} forest".format(*blend),
        "widths": check.stretch != 1 and f"× {check.stretch:.2f}, from held-out cells",
    }
    return found | {name: text for name, text in optional.items() if text}


def _columns(chosen: Array) -> str:
    return (
        "all columns"
        if chosen.all()
        else f"{chosen.sum():,} of {len(chosen):,} columns" * bool(chosen.any())
    )


def warnings(task: Task, setup: Setup, state: State, rng: np.random.Generator) -> tuple[str, ...]:
    cells, said = task.observations, []
    empty = np.flatnonzero(np.isnan(setup.problem.frame.span[:-1]))
    if len(empty):
        names = listed(map(cells.column_name, empty.tolist()), _NAMED_COLUMNS)
        said.append(
            f"No observed cell gives a scale to column {names}, which stays missing. If all "
            'columns are in one unit, pass Adaptive(units="shared").'
        )
    if task.censored is None and _holes_are_low(setup, state, rng):
        said.append(
            "The holes lie where the fitted values are low, as under a detection limit. If cells "
            "are missing because they were low, fills are too high and intervals too narrow: pass "
            "the limit as below=."
        )
    return tuple(said)


def _holes_are_low(setup: Setup, state: State, rng: np.random.Generator) -> bool:
    """Ratings are exempt: people skip what they would dislike, and no limit is at work."""
    problem = setup.problem
    if problem.cells.density < 0.2 or setup.columns.discrete[setup.columns.counts > 0].all():
        return False
    holes = problem.holes()
    holes[:, problem.cells.column_counts == 0] = False
    places = np.flatnonzero(holes)
    if len(places) < 20:
        return False
    at = np.divmod(
        rng.choice(places, min(len(places), _SAMPLE_CELLS), replace=False), holes.shape[1]
    )
    seen = rng.choice(problem.cells.count, _SAMPLE_CELLS)
    low, usual = (
        state.signal(rows, cols) * np.sign(problem.frame.span[cols])
        for rows, cols in (at, (problem.cells.rows[seen], problem.cells.cols[seen]))
    )
    # The chance that a hole is fitted below an observed cell. Holes in one row or run count once.
    chance = 1 - np.sort(usual).searchsorted(low).mean() / len(usual)
    separate = min(len(np.unique(at[0])), int((holes[1:] > holes[:-1]).sum()) + 1)
    return bool(chance > 0.66 and (chance - 0.5) * np.sqrt(12 * separate) > 5)
