"""`SoftImpute`: nuclear-norm penalised least squares, with the penalty chosen on held-out cells."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from rankfill.checks import positive
from rankfill.convex.method import MAX_ITERATIONS, method_for, solve
from rankfill.convex.problem import Factors, Problem
from rankfill.convex.programs import Penalized
from rankfill.convex.validation import hold_out, validation_curve
from rankfill.data.observations import Observations
from rankfill.data.units import shares_units
from rankfill.errors import InputError, Unconverged
from rankfill.estimates.low_rank import LowRankEstimate
from rankfill.models import centring
from rankfill.models.base import Inference, Task, Validation
from rankfill.models.point import refuse_sampler_options
from rankfill.phrases import listed

_TOL = 1e-4
_TUNED_TOL = 1e-3
"""A tuned penalty is itself uncertain by far more than this."""
_MOST_NAMES = 8


@dataclass(frozen=True)
class SoftImpute:
    """The convex point estimate: offsets plus the minimiser of ½‖P(X − Y)‖² + penalty·‖X‖*.

    Parameters
    ----------
    penalty
        That of `convex.penalized` on the centred, scaled data, solved to a gap of 1e-4. Left out, a
        tenth of the cells is held out and the penalty falls until their error stops improving.
        `Fit.validation` keeps that curve, whose best point is solved on all cells to a gap of 1e-3.
    units
        "shared" keeps the data's scale. It removes the grand mean and shrunken column offsets, and
        row offsets too when under a quarter of the cells are observed. "columns" removes each
        column's mean and divides by its standard deviation, or by a given noise; an empty column
        stays missing, with a warning. "auto" decides from the values.

    Notes
    -----
    The fit's `noise` is the held-out error, which overstates the noise, or with a given penalty the
    size of the residuals, which understates it. Its `rank` is the solution's, and on noisy data
    that is well above the signal's.

    Examples
    --------
    >>> fit = rf.fit(holed, rf.SoftImpute())
    >>> fit.penalty, fit.validation.penalties, fit.validation.rmse
    """

    penalty: float | None = None
    units: Literal["auto", "shared", "columns"] = "auto"

    def __post_init__(self) -> None:
        if self.penalty is not None:
            object.__setattr__(self, "penalty", positive(self.penalty, "penalty"))
        if not isinstance(self.units, str) or self.units not in ("auto", "shared", "columns"):
            raise InputError(f'units must be "auto", "shared" or "columns", not {self.units!r}.')

    def infer(self, task: Task) -> Inference:
        refuse_sampler_options(task, "SoftImpute")
        cells, shared = task.observations, self._shares_units(task)
        scales = None if task.noise is None else np.broadcast_to(task.noise, cells.shape[1])
        centre = centring.shared if shared else partial(centring.by_column, scales=scales)
        frame = centre(cells)
        centred = frame.remove(cells)
        problem = Problem(centred)
        penalty, curve = self.penalty, None
        if penalty is None and (curve := _validate(cells, centre, task.settings.seed)):
            penalty = float(curve.penalties[curve.rmse.argmin()])

        factors, warnings = Factors.zero(cells.shape), list[str]()
        noise = float(np.sqrt(np.mean(centred.values**2)))
        if penalty is not None and not problem.is_zero:
            program = Penalized(problem.scaled(penalty))
            tol = _TOL if curve is None else _TUNED_TOL
            outcome = solve(method_for(problem), program, tol, MAX_ITERATIONS)
            factors = problem.restore(outcome.factors)
            misfit = 2 * (outcome.objective - program.penalty * outcome.factors.s.sum())
            noise = problem.scale * float(np.sqrt(max(misfit, 0.0) / cells.count))
            if not outcome.converged:
                warnings.append(
                    Unconverged(
                        f"SoftImpute did not converge: its duality gap is {outcome.gap:.2g}. "
                        "A larger penalty is easier to solve."
                    )
                )
        if curve is not None:
            noise = float(curve.rmse.min())

        unknown = (cells.column_counts == 0) & (not shared)
        if unknown.any():
            names = listed(map(cells.column_name, np.flatnonzero(unknown).tolist()), _MOST_NAMES)
            warnings.append(
                f"Columns with no observed cell have no scale to go by, and stay missing: {names}."
            )
        estimate = LowRankEstimate(
            factors.u * factors.s,
            factors.v * frame.scales[:, None],
            frame.row_offsets,
            np.where(unknown, np.nan, frame.column_offsets),
            frame.typical,
        )
        spread = noise if shared else np.where(unknown, np.nan, noise * frame.scales)
        return Inference(
            estimate,
            len(factors.s),
            spread if task.noise is None else task.noise,
            factors.s,
            penalty,
            validation=curve,
            findings={"units": "shared" if shared else "columns"},
            warnings=tuple(warnings),
        )

    def _shares_units(self, task: Task) -> bool:
        if self.units != "auto":
            if self.units == "shared" and task.noise is not None and np.ptp(task.noise) > 0:
                raise InputError(
                    'SoftImpute(units="shared") weighs all columns alike. Give noise as one '
                    "number, or leave units out."
                )
            return self.units == "shared"
        return shares_units(task.observations) if task.noise is None else np.ndim(task.noise) == 0


def _validate(
    cells: Observations, centre: Callable[[Observations], centring.Centring], seed: int
) -> Validation | None:
    """The curve on a random tenth of the cells; None if the rest leave nothing to fit."""
    training, held = hold_out(cells, seed)
    # Offsets that had seen the held-out cells would flatter large penalties.
    frame = centre(training)
    training = frame.remove(training)
    if not held.count or not training.values.any():
        return None
    penalties, rmse = validation_curve(training, frame.remove(held))
    # The noise's spectral norm, which the penalty must match, grows as the root of the cells.
    return Validation(penalties * np.sqrt(cells.count / training.count), rmse)
