"""`Adaptive`: its options, and the course of a fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from rankfill.cores import core_count
from rankfill.data.roles import Given, checked_types
from rankfill.errors import InputError
from rankfill.gibbs import rank, result
from rankfill.gibbs.sampler import FactorSampler
from rankfill.mcmc.diagnostics import watched_cells
from rankfill.mcmc.driver import run_chains
from rankfill.models.adaptive import findings, ranges
from rankfill.models.adaptive.check import checked
from rankfill.models.adaptive.levels import with_calibrated_cuts
from rankfill.models.adaptive.setup import choose_setup
from rankfill.models.base import Inference, Task
from rankfill.models.factor_options import check_rank, check_task
from rankfill.threads import Threads

_UNITS = ("auto", "shared", "columns")
_ORDERS = {
    "auto": (None, None),
    "none": (False, False),
    "rows": (True, False),
    "columns": (False, True),
    "both": (True, True),
}


@dataclass(frozen=True)
class Adaptive:
    """The default: a factor model that learns its rank, shrinkage and noise, and what else helps.

    Parameters
    ----------
    rank
        The number of factors, beside the row and column offsets. Learned if left out.
    units
        "shared" if all cells are in one unit (ratings, pixels), "columns" if each column has its
        own. "auto" decides from the values.
    ordered
        The axes along which neighbours are alike (time, wavelength, pixels): "none", "rows",
        "columns" or "both". "auto" finds them.
    bounds
        "auto" keeps results inside the range, and on the levels, that a column plainly has. Also
        None, a pair (low, high) with None for an open end, or a mapping from columns to pairs.
    types
        A mapping from columns to "continuous", "binary", "ordinal", "nominal", "count",
        "semicontinuous", "circular", "group", "time" or "ignore". Other columns get their type from
        their dtype, values and name; "auto" leaves the name out of it.
    """

    rank: int | None = None
    units: Literal["auto", "shared", "columns"] = "auto"
    ordered: Literal["auto", "none", "rows", "columns", "both"] = "auto"
    bounds: ranges.Bounds = "auto"
    types: Mapping[Any, Given] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rank", check_rank(self.rank, least=0))
        object.__setattr__(self, "bounds", ranges.check_bounds(self.bounds))
        object.__setattr__(self, "types", checked_types(self.types))
        for name, choices in (("units", _UNITS), ("ordered", tuple(_ORDERS))):
            value = getattr(self, name)
            if not isinstance(value, str) or value not in choices:
                raise InputError(
                    f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}."
                )

    def infer(self, task: Task) -> Inference:
        cells, settings = task.observations, task.settings
        check_task(task, "Adaptive", min(16, *cells.shape) if self.rank is None else self.rank)
        if any(
            wanted and arbitrary
            for wanted, arbitrary in zip(_ORDERS[self.ordered], cells.unordered, strict=True)
        ):
            raise InputError(
                f"ordered={self.ordered!r} needs an order, and text labels have none. Label that "
                "axis with numbers or dates."
            )
        ordered = tuple(
            False if arbitrary else wanted
            for wanted, arbitrary in zip(_ORDERS[self.ordered], cells.unordered, strict=True)
        )
        rng = np.random.default_rng([settings.seed, 1])
        with Threads(core_count(settings.workers)) as threads:
            setup = choose_setup(
                task, self.units, {"rank": self.rank, "ordered": ordered}, rng, threads
            )
            problem = setup.problem
            scale = ranges.find_scale(self.bounds, cells, setup.columns, setup.censored_counts)
            watched = watched_cells(problem.cells, settings.seed)
            run = run_chains(FactorSampler(problem, watched, setup.scouted), settings)
            state = run.states[0]
            posterior = result.posterior_of(run, problem, scale, settings.seed)
            posterior = replace(posterior, censored=task.censored)
            check = checked(posterior, problem, state, rng, threads)
        noise = result.noise_of(posterior, cells.column_counts, shared=setup.shared)
        return Inference(
            with_calibrated_cuts(check.posterior, cells, rng),
            rank=rank.real_rank(state, problem),
            noise=noise if task.noise is None else task.noise,
            spectrum=result.spectrum(state),
            trace=run.trace,
            diagnostics=run.diagnostics,
            findings=findings.findings(setup, state, check),
            warnings=run.warnings + findings.warnings(task, setup, state, rng),
        )
