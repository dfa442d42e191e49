"""The chains. Each step is an exact draw of all the holes given the parameters.

Short series leave the parameters in doubt, so there each step draws those too.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.dynamics import conditional
from rankfill.dynamics.conditional import Parameters
from rankfill.dynamics.learning import FEW_CELLS, Fitted
from rankfill.mcmc.diagnostics import WATCHED_CELLS
from rankfill.mcmc.sampler import Phase, Plan, Statistics


@dataclass
class State:
    """Lists hold one entry for each block, and arrays all blocks' holes, end to end."""

    parameters: list[Parameters]
    draws: list[Array]
    """Without the doubt about the level, which the parameters must not learn from."""
    holes: Array
    means: Array
    """The sum of the conditional means."""
    squares: Array
    """The sum of their squares and of the draws' squared deviations from them."""
    count: int = 0


@dataclass(frozen=True, eq=False)
class SeriesSampler:
    blocks: tuple[Fitted, ...]

    @property
    def plan(self) -> Plan:
        holes = sum(len(each.law.mean) for each in self.blocks)
        return Plan(warmup=0, min_draws=100, max_draws=1000, threaded=holes > 50_000)

    def start(self, rng: np.random.Generator) -> State:
        draws = [each.law.mean + each.law.deviation(each.design, rng) for each in self.blocks]
        parameters = [copy.deepcopy(each.parameters) for each in self.blocks]
        sums = np.zeros((2, sum(map(len, draws))))
        return State(parameters, draws, np.concatenate(draws), sums[0], sums[1])

    def step(
        self, state: State, rng: np.random.Generator, phase: Phase
    ) -> tuple[State, Statistics]:
        laws = []
        for at, fitted in enumerate(self.blocks):
            law = fitted.law
            if fitted.design.block.values.size <= FEW_CELLS:
                law = conditional.update(fitted.design, state.parameters[at], state.draws[at], rng)
            state.draws[at] = law.mean + law.deviation(fitted.design, rng)
            laws.append(law)
        state.holes = np.concatenate(
            [d + f.level_deviation(rng) for d, f in zip(state.draws, self.blocks, strict=True)]
        )
        if phase.stage == "sample":
            mean = np.concatenate([law.mean for law in laws])
            state.means += mean
            state.squares += mean**2 + (state.holes - mean) ** 2
            state.count += 1
        variances = [np.diag(each.covariances[0]) for each in state.parameters]
        return state, {"noise": float(np.sqrt(np.concatenate(variances).mean()))}

    def watch(self, state: State) -> Array:
        if not len(state.holes):
            return np.zeros(1)
        return state.holes[:: -(-len(state.holes) // WATCHED_CELLS)]

    def keep(self, state: State) -> Mapping[str, Array]:
        return {"holes": state.holes.astype(np.float32)}


def moments(states: tuple[State, ...]) -> tuple[Array, Array]:
    """(holes,) means and standard deviations over all the chains."""
    count = sum(state.count for state in states)
    mean = np.sum([state.means for state in states], axis=0) / count
    second = np.sum([state.squares for state in states], axis=0) / count
    return mean, np.sqrt((second - mean**2).clip(1e-16))
