"""The sampler that the chain driver runs: a move of the matrices, then of λ and γ."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.linalg.devices import Device
from rankfill.linalg.shrink import shrink
from rankfill.mcmc.adaptation import robbins_monro
from rankfill.mcmc.sampler import Phase, Plan, Statistics
from rankfill.mcmc.target import Move, Target, metropolis
from rankfill.models.nuclear_norm.scales import Scales

_WALK_ACCEPTANCE = 0.44
_SPARSE_DENSITY = 0.3


@dataclass(eq=False)
class ChainState:
    position: Any
    """The move's own state."""
    penalty: Array
    noise: Array
    walks: dict[str, Array] = field(default_factory=dict)
    """(stack,) step sizes of the random walks on log λ and log γ."""
    count: int = 0
    total: Any = 0.0
    squares: Any = 0.0
    """Sums over `count` draws of the matrix minus the data, and of the squares of that."""


@dataclass(frozen=True, eq=False)
class Stretch:
    """Scale some cells about an anchor by c, and λ and γ by powers of c.

    Given the matrix, λ and γ are known to 1/√cells. Where the data say far less than that, the
    chain would crawl along a ridge; these moves follow it.
    """

    name: str
    cells: Any
    counts: Array
    anchor: Any
    penalty_power: int
    noise_power: int


class NuclearNormSampler:
    """A `Sampler` for a (stack, rows, columns) array of tall matrices with NaN in the holes.

    The data are in the units of `scales`, in which γ is 1 or starts there. `watched` is
    (stack, cells) flat positions within each matrix.
    """

    def __init__(
        self,
        data: Array,
        scales: Scales,
        move: Move,
        device: Device,
        watched: Array,
        plan: Plan,
    ) -> None:
        self.scales, self.move, self.device, self.plan = scales, move, device, plan
        holes = np.isnan(data)
        self.values = device.put(np.where(holes, 0.0, data))
        self.holes = device.put(holes.astype(np.float64)) if holes.any() else None
        self.mask = None if self.holes is None else 1 - self.holes
        self.watched = device.put((watched + scales.size * np.arange(len(data))[:, None]).ravel())
        self.watched_values = self._watched_cells(self.values)
        self.stretches = self._stretches()

    def target(self, penalty: Array, noise: Array) -> Target:
        rate = self.scales.rate(penalty, noise)
        return Target(rate, noise**-2, self.values, self.mask, self.holes, self.scales.counts)

    def start(self, rng: np.random.Generator) -> ChainState:
        device, scales, noise = self.device, self.scales, np.ones(self.values.shape[0])
        xp, shape = device.xp, self.values.shape
        holes = 0.0 if self.holes is None else self.holes
        mean = device.get(xp.sum(self.values, axis=(1, 2))) / scales.counts
        variance = np.maximum(device.squares(self.values) / scales.counts - mean**2, 1.0)
        centre = self.values + holes * self._each(mean)

        def scattered(centre: Any, seen: Array, hole: Array) -> Any:
            spread = (1 - holes) * self._each(seen) + holes * self._each(hole)
            return centre + device.normal(rng, shape) * spread**0.5

        matrix = scattered(centre, noise, variance / 2)
        penalty = scales.first_penalty(noise, device.nuclear_norm(matrix))
        if not isinstance(scales.penalty, str):  # Then λ need not suit the data's own scale.
            rate = scales.rate(penalty, noise)
            centre = device.put(shrink(device.get(centre), rate))
            prior = shape[1] / rate**2
            share = 1 - scales.counts / scales.size
            matrix = scattered(centre, prior / (1 + prior), prior * share)
        return ChainState(self.move.start(matrix, self.target(penalty, noise)), penalty, noise)

    def step(
        self, state: ChainState, rng: np.random.Generator, phase: Phase
    ) -> tuple[ChainState, Statistics]:
        target = self.target(state.penalty, state.noise)
        state.position, acceptance = self.move.step(state.position, target, rng)
        if phase.stage != "sample":
            state.position = self.move.adapt(state.position, target, acceptance, phase.iteration)
        for stretch in self.stretches:
            self._tune(state, stretch.name, self._stretch(state, stretch, rng), phase)
        norm = state.position.norm
        if self.scales.noise_prior is not None:
            state.penalty, state.noise, chance = self.scales.draw_noise(
                state.penalty,
                state.noise,
                norm,
                state.position.misfit,
                self._walk(state, "noise"),
                rng,
            )
            self._tune(state, "noise", chance, phase)
        state.penalty = self.scales.draw_penalty(state.penalty, state.noise, norm, rng)
        if phase.stage == "sample":
            deviation = state.position.matrix - self.values
            state.count += 1
            state.total += deviation
            deviation *= deviation
            state.squares += deviation
        return state, {
            "penalty": state.penalty,
            "noise": state.noise,
            "nuclear_norm": norm,
            "acceptance": acceptance,
        }

    def watch(self, state: ChainState) -> Array:
        # As in `keep`: a large stack's history of watched cells would fill gigabytes in float64.
        cells = self._watched_cells(state.position.matrix) - self.watched_values
        return np.asarray(cells, np.float32).reshape(len(state.noise), -1)

    def keep(self, state: ChainState) -> Mapping[str, Array]:
        # Relative to the data, float32 resolves the noise however small it is.
        xp = self.device.xp
        deviation = xp.astype(state.position.matrix - self.values, xp.float32)
        return {"deviation": self.device.get(deviation), "noise": state.noise}

    def _watched_cells(self, stack: Any) -> Array:
        xp = self.device.xp
        return self.device.get(xp.take(xp.reshape(stack, (-1,)), self.watched))

    def _each(self, numbers: Array) -> Any:
        return self.device.put(numbers[:, None, None])

    def _stretches(self) -> list[Stretch]:
        scales, stretches = self.scales, []
        mask = 1.0 if self.mask is None else self.mask
        # A signal fainter than the noise leaves observed cells as free as holes.
        faint = self.device.squares(self.values) < scales.counts + scales.size
        if scales.learns_penalty and (
            faint.any() or scales.counts.min() < _SPARSE_DENSITY * scales.size
        ):
            cells = 1 - mask * self._each(1.0 - faint)
            counts = scales.size - scales.counts * ~faint
            stretches.append(Stretch("signal", cells, counts, 0.0, -1, 0))
        if scales.noise_prior is not None:
            same_rate = int(scales.learns_penalty and scales.conditional)
            stretches.append(Stretch("residual", mask, scales.counts, self.values, same_rate, 1))
        return stretches

    def _stretch(self, state: ChainState, stretch: Stretch, rng: np.random.Generator) -> Array:
        device, old = self.device, state.position
        log_factor = self._walk(state, stretch.name) * rng.standard_normal(len(state.noise))
        growth = self._each(np.expm1(log_factor)) * stretch.cells
        matrix = old.matrix + growth * (old.matrix - stretch.anchor)
        penalty = state.penalty * np.exp(stretch.penalty_power * log_factor)
        noise = state.noise * np.exp(stretch.noise_power * log_factor)
        norm = device.nuclear_norm(matrix)
        misfit = device.squares(self.target(penalty, noise).residual(matrix))
        log_ratio = self.scales.log_density(penalty, noise, norm, misfit)
        log_ratio -= self.scales.log_density(state.penalty, state.noise, old.norm, old.misfit)
        accepted, probability = metropolis(log_ratio + stretch.counts * log_factor, rng)
        if accepted.any():
            state.penalty = np.where(accepted, penalty, state.penalty)
            state.noise = np.where(accepted, noise, state.noise)
            matrix = device.choose(accepted, matrix, old.matrix)
            target = self.target(state.penalty, state.noise)
            state.position = self.move.relocate(old, matrix, target)
        return probability

    def _walk(self, state: ChainState, name: str) -> Array:
        return state.walks.setdefault(name, np.minimum(1.0, 1.7 / np.sqrt(self.scales.counts)))

    def _tune(self, state: ChainState, name: str, acceptance: Array, phase: Phase) -> None:
        if phase.stage != "sample":
            step = robbins_monro(state.walks[name], acceptance, _WALK_ACCEPTANCE, phase.iteration)
            state.walks[name] = np.minimum(step, 2.0)
