"""The sweep and its scouting, in the form that the chain driver runs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.gibbs import scouting, tails
from rankfill.gibbs.problem import Problem
from rankfill.gibbs.state import State
from rankfill.gibbs.sweep import sweep
from rankfill.mcmc.sampler import Phase, Plan, Statistics

_TRACED_CELLS = 20_000
THREADED_CELLS = 20_000


def working_bytes(cells: Observations, rank: int, chains: int) -> int:
    """About what a run needs beyond its data and its stored draws."""
    return (20 + 4 * chains) * cells.count + sum(cells.shape) * (400 + 24 * chains * (rank + 1))


@dataclass(frozen=True, eq=False)
class FactorSampler:
    problem: Problem
    watched: tuple[Array, Array]
    scouted: State | None = None
    """A state to start from, whose scouting then goes on."""

    @property
    def plan(self) -> Plan:
        return Plan(
            warmup=16,
            min_draws=100,
            max_draws=self._most_draws,
            scouting=scouting.MOST_SWEEPS,
            threaded=self.problem.cells.count >= THREADED_CELLS,
            discard=True,
        )

    @property
    def _most_draws(self) -> int:
        """Enough for all but a stuck chain, while a large job still ends."""
        return int(np.clip(2e8 / self.problem.cells.count, 400, 2000))

    def start(self, rng: np.random.Generator) -> State:
        return self.scouted or scouting.start(self.problem, rng)

    def step(
        self, state: State, rng: np.random.Generator, phase: Phase
    ) -> tuple[State, Statistics]:
        if phase.stage != "scout" and state.scouting is not None:
            scouting.finish(state, self.problem)
        sweep(state, self.problem, rng, phase.threads)
        if phase.stage == "scout":
            return state, {"settled": scouting.review(state, self.problem, rng)}
        return state, {"noise": self._realised_noise(state)}

    def _realised_noise(self, state: State) -> float:
        """The root mean square of this draw's tame residuals, in the data's units."""
        part = slice(None, None, 1 + len(state.residuals) // _TRACED_CELLS)
        errors = state.residuals[part] * self._slopes[self.problem.cells.cols[part]]
        if state.noise.cells is not None:
            errors = errors[state.noise.cells[part] > 0.5 / tails.VARIANCES[tails.TAME_CLASSES - 1]]
        return float(np.sqrt(errors @ errors / max(len(errors), 1)))

    @cached_property
    def _slopes(self) -> Array:
        return self.problem.frame.slope

    def watch(self, state: State) -> Array:
        return state.signal(*self.watched)

    def keep(self, state: State) -> dict[str, Array]:
        kept = {"rows": state.rows.factors, "cols": state.cols.factors}
        for name, weights in (
            ("row_variances", state.noise.rows),
            ("column_variances", state.noise.cols),
        ):
            kept[name] = (1 / weights).astype(np.float32)
        if state.noise.shares is not None:
            kept["shares"] = state.noise.shares
        if state.field is not None:
            kept["field"] = state.field.values
        return kept
