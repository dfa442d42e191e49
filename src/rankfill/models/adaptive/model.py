"""`Adaptive`: its options, and the course of a fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rankfill.data.observations import Observations
from rankfill.data.units import shares_units
from rankfill.errors import InputError
from rankfill.estimates.factors import FactorPosterior
from rankfill.gibbs import rank, tails
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.sampler import FactorSampler
from rankfill.mcmc.diagnostics import watched_cells
from rankfill.mcmc.driver import run_chains
from rankfill.models.adaptive import frames, ranges, trial
from rankfill.models.adaptive.columns import SortedColumns
from rankfill.models.base import Inference, Task
from rankfill.tune import T

_ORDERS = {
    "auto": (None, None),
    "none": (False, False),
    "rows": (True, False),
    "columns": (False, True),
    "both": (True, True),
}


@dataclass(frozen=True)
class Adaptive:
    rank: int | None = None
    units: Literal["auto", "shared", "columns"] = "auto"
    ordered: Literal["auto", "none", "rows", "columns", "both"] = "auto"
    bounds: ranges.Bounds = "auto"

    def __post_init__(self) -> None:
        object.__setattr__(self, "bounds", ranges.check_bounds(self.bounds))

    def infer(self, task: Task) -> Inference:
        cells, settings = task.observations, task.settings
        rng = np.random.default_rng([settings.seed, 1])
        shared = self.units == "shared" or isinstance(task.noise, float) or (self.units == "auto" and task.noise is None and shares_units(cells))
        columns = SortedColumns.of(cells, shared)
        known = None if task.noise is None else np.broadcast_to(task.noise, cells.shape[1])
        frame = frames.linear_frame(columns, known)
        none = np.zeros(len(columns.counts))
        scale = ranges.find_scale(self.bounds, cells, columns, none)
        varied = cells.select(frame.span[cells.cols] > 0) if (frame.span == 0).any() else cells
        problem = Problem(varied, frame, noise=None if known is None else known / frame.span[:-1], rank=self.rank, ordered=_ORDERS[self.ordered], heavy_tails=bool(T("dtails", 0)) or not columns.discrete[columns.counts > 0].mean() > 0.5)
        warped = frames.warped_frame(columns, frame, none) if known is None and T("warp", 1) else None
        if warped is not None:
            split = trial.Split.of(problem, rng)
            trials = [trial.run_trial(replace(problem, frame=f), split, rng) for f in (frame, warped)]
            e = [trial.errors(t, problem, split, frame.span) for t in trials]
            if T("log", 0): print("trial", (warped.curvature > 0).sum(), [(np.abs(x).mean(), (x**2).mean() ** 0.5) for x in e])
            if np.abs(e[1]).mean() < np.abs(e[0]).mean() or T("warp", 1) == 2:
                problem = replace(problem, frame=warped)
        run = run_chains(FactorSampler(problem, watched_cells(varied, settings.seed)), settings)
        draws = {name: each.reshape(-1, *each.shape[2:]) for name, each in run.draws.items()}
        posterior = FactorPosterior(len(run.states), draws["rows"], draws["cols"], draws["row_noise"], draws["col_noise"], tails.tame(draws["shares"].mean(0) if "shares" in draws else None), problem.frame, scale, settings.seed, draws.get("field"))
        posterior = ranges.with_calibrated_cuts(posterior, cells)
        state = run.states[0]
        noise = np.sqrt(draws["col_noise"].mean(0) * draws["row_noise"].mean()) * np.abs(problem.frame.slope[:-1])
        return Inference(posterior, state.rank, float(np.sqrt(np.mean(noise**2))) if shared else noise, np.sqrt(rank.strengths(state, problem)[0]) if state.rank else np.zeros(0), trace=run.trace, diagnostics=run.diagnostics, findings={"units": "shared" if shared else "columns", "ordered": str([s.rho is not None for s in state.sides]), "x": f"field={state.field is not None} warp={not problem.frame.is_linear} tails={state.noise.shares is not None} exp={[s.exposure is not None for s in state.sides]} sweeps={state.sweeps} {state.dtype}"}, warnings=run.warnings)
