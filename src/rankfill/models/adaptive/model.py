"""`Adaptive`: its options, and the course of a fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, cast

import numpy as np

from rankfill.arrays import Array
from rankfill.cores import core_count
from rankfill.data.observations import Observations
from rankfill.data.roles import Given, checked_types
from rankfill.dynamics.periods import Period, checked_period
from rankfill.errors import InputError
from rankfill.estimates.circular import circular_columns
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.evidence import Evidence
from rankfill.factor.posterior import FactorPosterior
from rankfill.factor.selection import trial
from rankfill.factor.specification import Specification
from rankfill.mcmc.sampler import Settings
from rankfill.models.adaptive.bounds import Bounds, check_bounds, given_bounds
from rankfill.models.adaptive.directions import infer_with_directions
from rankfill.models.adaptive.in_time import infer_in_time
from rankfill.models.adaptive.long_side import fit_tall, fit_wide
from rankfill.models.adaptive.sampled import sample_factors
from rankfill.models.adaptive.setup import Setup, choose_setup
from rankfill.models.adaptive.sharded import infer_sharded, suits_shards
from rankfill.models.adaptive.sorting import is_sorted
from rankfill.models.base import Inference, Task
from rankfill.models.factor_options import check_rank, check_task
from rankfill.models.pictures import infer_picture, picture_evidence
from rankfill.threads import Threads
from rankfill.trees.refinement import describe, refine
from rankfill.trees.stage import Validation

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
    period
        The lengths of the cycles of series in time: "auto" finds them, and None allows none. Give
        one or more in steps, such as 24, or as time spans, such as "1 day" or a `timedelta`.

    Notes
    -----
    A wholly empty column can be filled only with shared units. Give `ordered="none"` if the rows
    are sorted by something that must not leak into the fill. Columns that a mapping of bounds
    leaves out stay automatic, and a value outside given bounds is an error. Ordinal and nominal
    columns may have 250 levels; circular ones are in degrees.

    This is the only model that takes `below=`, and the only sampler that takes a `noise=` for each
    column. With `noise=` it learns no noise, no heavy tails and no warp: whatever the factors leave
    beyond that noise counts as signal.

    Examples
    --------
    >>> fit = rf.fit(frame, rf.Adaptive(types={"f": "ignore"}, bounds={"a": (-20, None)}))
    """

    rank: int | None = None
    units: Literal["auto", "shared", "columns"] = "auto"
    ordered: Literal["auto", "none", "rows", "columns", "both"] = "auto"
    bounds: Bounds = "auto"
    types: Mapping[Any, Given] | None = None
    period: Period = "auto"

    def __post_init__(self) -> None:
        object.__setattr__(self, "rank", check_rank(self.rank, least=0))
        object.__setattr__(self, "bounds", check_bounds(self.bounds))
        object.__setattr__(self, "types", checked_types(self.types))
        object.__setattr__(self, "period", checked_period(self.period))

        for name, choices in (("units", _UNITS), ("ordered", tuple(_ORDERS))):
            value = getattr(self, name)
            if not isinstance(value, str) or value not in choices:
                raise InputError(
                    f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}."
                )

    def specification(self, cells: Observations) -> Specification:
        """What the options and the data's labels fix before any fit."""
        ordered = []
        for axis, wanted in enumerate(_ORDERS[self.ordered]):
            if wanted and cells.unordered[axis]:
                raise InputError(
                    f"ordered={self.ordered!r} needs an order, and text labels have none. Label "
                    "that axis with numbers or dates."
                )
            undecided = wanted is None and cells.times[axis] is None
            arbitrary = cells.unordered[axis] or (undecided and is_sorted(cells, axis))
            ordered.append(False if arbitrary else wanted)
        return Specification(self.rank, (ordered[0], ordered[1]))

    def infer(self, task: Task) -> Inference:
        cells = task.observations
        if suits_shards(cells):
            ordered = (True, None) if isinstance(self.period, tuple) else _ORDERS[self.ordered]
            given = self._units(task), given_bounds(self.bounds, cells)
            if found := infer_sharded(task, Specification(self.rank, ordered), *given):
                return found
        plain = self.rank is None and not self.types and self.units != "columns"
        plain &= self.ordered in ("auto", "both") and not isinstance(self.bounds, Mapping)
        plain &= not isinstance(self.period, tuple) and not any(cells.features)
        if plain and (reason := picture_evidence(task)):
            return infer_picture(task, reason, given_bounds(self.bounds, cells)[:, -1])
        check_task(task, "Adaptive", min(16, *cells.shape) if self.rank is None else self.rank)
        if len(directions := circular_columns(cells)):
            return infer_with_directions(self.infer, task, directions)
        choices = self.specification(cells), self._units(task), given_bounds(self.bounds, cells)
        by_factors = partial(self._by_factors, choices)
        return infer_in_time(task, checked_period(self.period), *choices, by_factors)

    def _by_factors(self, choices: tuple[Specification, str, Array], task: Task) -> Inference:
        cells, settings = task.observations, task.settings
        known = None if task.noise is None else np.broadcast_to(task.noise, cells.shape[1])
        evidence, rng = (
            Evidence(cells, task.censored, known),
            np.random.default_rng([settings.seed, 1]),
        )
        with Threads(core_count(settings.workers)) as threads:
            found = fit_wide(evidence, choices, settings, rng, threads)
            if found is None:
                setup = choose_setup(evidence, *choices, rng, threads)
                given = evidence, setup, settings, rng, threads
                found, validation = fit_tall(*given) or self._sampled(*given)
                # The nonlinear stage's donors know nothing of values under a limit.
                if task.censored is None:
                    refined = refine(
                        cells,
                        setup.types,
                        cast(FactorPosterior, found.estimate),
                        validation,
                        ordered=found.findings["ordered"] in ("rows", "both"),
                        seed=settings.seed,
                        threads=threads,
                    )
                    found = replace(
                        found, estimate=refined, findings={**found.findings, **describe(refined)}
                    )
        return found if task.noise is None else replace(found, noise=task.noise)

    def _sampled(
        self,
        evidence: Evidence,
        setup: Setup,
        settings: Settings,
        rng: np.random.Generator,
        threads: Threads,
    ) -> tuple[Inference, Validation]:
        """By the Gibbs sampler, which draws both sides."""
        cells = evidence.cells
        data = evidence.backend(setup.encoding)
        if data.cells.count == 0:  # Every column is constant, so any model gives the same answers.
            data = LocalBackend.plain(replace(cells, values=0 * cells.values), noise_given=True)
            data = replace(data, known_noise=data.information)
            setup = replace(setup, spec=replace(setup.spec, rank=0, ordered=(False, False)))
        found, state = sample_factors(evidence, data, setup, settings, rng)

        def validation() -> tuple[Observations, FactorPosterior]:
            shown, held_out = trial.split(evidence, rng)
            return held_out, trial.from_state(shown, state, rng, threads).posterior

        return found, validation

    def _units(self, task: Task) -> str:
        if isinstance(task.noise, float) and self.units == "columns":
            raise InputError(
                "One number as noise implies shared units. Give one for each column, or leave "
                "units out."
            )
        if task.noise is None or self.units != "auto":
            return self.units
        return "numbers" if isinstance(task.noise, float) else "columns"
