"""Hamiltonian Monte Carlo under a nuclear-norm prior, for a stack of matrices on any device.

Leapfrog is reversible and keeps volume under any force that depends on the position alone, so the
chain is exact as long as the accept step uses the true energy. The force here is an approximate
polar factor that fades out on singular values smaller than a few steps' length. That is cheaper
than the true gradient and also accepted more often, since a step cannot resolve the kink at zero.

A cell's mass is the mean curvature of the energy at observed cells, or at holes. The kicks and
drifts have the lengths that make a Gaussian of that curvature exact.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.linalg.devices import Device
from rankfill.linalg.polar import LEAST_HEADROOM, polar_schedule, spectral_bound
from rankfill.mcmc.adaptation import robbins_monro, running_mean
from rankfill.mcmc.target import Target, metropolis

# A few long steps cost little beside the exact energy, so it pays to reject less often then.
_ACCEPTANCE = (0.76, 0.92)
_LONG_STEP = 0.5
# Angles are in radians of the Gaussian's orbit, on which a quarter turn gives an independent draw.
_PATH = 1.8
_JITTER = 0.1
_LONGEST_STEP = 1.0
_MOST_STEPS = 400
# Up to this variance, in units of the inverse mass, the plain path is long enough.
_USUAL_BREADTH = 1.3
# The prior is flat along half of all directions, so holes spread wider than its curvature says.
_HOLE_MASS = 0.7
_FADE_STEPS = 4.0
_FADE_ENERGY = 3.5
_RIPPLE = 0.7


@dataclass(frozen=True, eq=False)
class Tuning:
    """What warm-up learns. Each array is (stack,), and holds whatever the scale of the matrix."""

    step: Array
    """The longest leapfrog step, as an angle."""
    pressure: Array
    """The mean square of the polar factor in the holes. Times rate² it is the curvature there."""
    fade: Array
    """Where the force fades out, as a fraction of the bound on the largest singular value."""
    reach: Array
    """The mean path, as a multiple of the plain one."""
    breadth: Array
    """The mean over cells of variance times mass."""
    centre: Any
    """The running mean of the matrices, about which `breadth` is measured."""


@dataclass(frozen=True, eq=False)
class HamiltonianState:
    matrix: Any
    """(stack, rows, columns) float64 on the device, with rows ≥ columns."""
    norm: Array
    misfit: Array
    polar: Any
    """The force's polar factor at `matrix`, under `schedule` and `headroom`."""
    schedule: Array
    headroom: Any
    tuning: Tuning


@dataclass(frozen=True)
class Hamiltonian:
    """The move. Matrices of one stack share the number of steps, and nothing else."""

    device: Device

    def start(self, matrix: Any, target: Target) -> HamiltonianState:
        count, rows, columns = matrix.shape
        step = np.full(count, min(_LONGEST_STEP, 1.4 * (rows * columns) ** -0.25))
        norm, ones = self.device.nuclear_norm(matrix), np.ones(count)
        tuning = Tuning(step, np.full(count, 1 / rows), ones, ones, ones, matrix)
        tuning = replace(tuning, fade=_fade(self._bound(matrix), target, tuning))
        return self._tuned(matrix, norm, self._misfit(matrix, target), tuning)

    def relocate(self, state: HamiltonianState, matrix: Any, target: Target) -> HamiltonianState:
        norm = self.device.nuclear_norm(matrix)
        return self._tuned(matrix, norm, self._misfit(matrix, target), state.tuning)

    def step(
        self, state: HamiltonianState, target: Target, rng: np.random.Generator
    ) -> tuple[HamiltonianState, Array]:
        """One trajectory: the next state and the (stack,) acceptance probabilities."""
        device = self.device
        steps, angle = _trajectory(state.tuning, rng)

        # `move` is the displacement of one drift: sin(angle) · momentum / mass.
        drift, kick = np.sin(angle), 2 * np.tan(angle / 2)
        seen_mass, hole_mass = _masses(target, state.tuning)
        spread = self._by_cell(target, drift / np.sqrt(seen_mass), drift / np.sqrt(hole_mass))
        push = drift * kick * target.rate
        shrinking = self._by_cell(target, push / seen_mass, push / hole_mass)
        pull = device.put((drift * kick * target.precision / seen_mass)[:, None, None])
        anchor = pull * target.values
        if target.mask is not None:
            pull = pull * target.mask

        def impulse(matrix: Any, polar: Any) -> Any:
            change = anchor - pull * matrix
            change -= shrinking * polar
            return change

        momentum = device.normal(rng, state.matrix.shape)
        move = spread * momentum
        move += 0.5 * impulse(state.matrix, state.polar)
        matrix = state.matrix + move
        for _ in range(steps - 1):
            move += impulse(matrix, device.polar(matrix, state.schedule, state.headroom))
            matrix += move
        polar = device.polar(matrix, state.schedule, state.headroom)
        move += 0.5 * impulse(matrix, polar)

        norm, misfit = device.nuclear_norm(matrix), self._misfit(matrix, target)
        log_ratio = target.energy(state.norm - norm, state.misfit - misfit)
        log_ratio += 0.5 * (device.squares(momentum) - device.squares(move / spread))
        accepted, probability = metropolis(log_ratio, rng)
        if not (count := np.count_nonzero(accepted)):
            return state, probability
        if count < len(accepted):
            matrix = device.choose(accepted, matrix, state.matrix)
            polar = device.choose(accepted, polar, state.polar)
            norm = np.where(accepted, norm, state.norm)
            misfit = np.where(accepted, misfit, state.misfit)
        force = (polar, state.schedule, state.headroom)
        return HamiltonianState(matrix, norm, misfit, *force, state.tuning), probability

    def adapt(
        self, state: HamiltonianState, target: Target, acceptance: Array, iteration: int
    ) -> HamiltonianState:
        tuning, (_, rows, columns) = state.tuning, state.matrix.shape
        goal = np.interp(tuning.step, (0, _LONG_STEP), _ACCEPTANCE)
        step = robbins_monro(tuning.step, acceptance, goal, iteration)
        pressure = tuning.pressure
        if target.mask is not None:
            holes = np.maximum(1, rows * columns - target.counts)
            latest = self.device.squares(target.holes * state.polar) / holes
            pressure = running_mean(pressure, np.maximum(latest, 0.25 / rows), iteration)
        roots = self._by_cell(target, *np.sqrt(_masses(target, tuning)))
        latest = self.device.squares(roots * (state.matrix - tuning.centre)) / (rows * columns)
        breadth = running_mean(tuning.breadth, latest, iteration)
        centre = running_mean(tuning.centre, state.matrix, iteration)
        step, bound = np.minimum(step, _LONGEST_STEP), self._bound(state.matrix)
        tuning = replace(tuning, step=step, pressure=pressure, breadth=breadth, centre=centre)
        fade = running_mean(tuning.fade, _fade(bound, target, tuning), iteration)
        tuning = replace(tuning, fade=fade, reach=_reach(bound, target, tuning))
        return self._tuned(state.matrix, state.norm, state.misfit, tuning)

    def _bound(self, matrix: Any) -> Array:
        return self.device.get(spectral_bound(self.device.xp, matrix))

    def _tuned(self, matrix: Any, norm: Array, misfit: Array, tuning: Tuning) -> HamiltonianState:
        # One schedule serves the stack; headroom moves its fade to where each matrix wants it.
        lowest = float(tuning.fade.min())
        tolerance = float(np.clip(_RIPPLE * np.median(tuning.step) ** 2, 1e-6, 0.02))
        halley = matrix.shape[1] <= self.device.halley_rows
        schedule = polar_schedule(lowest / LEAST_HEADROOM, tolerance, halley=halley)
        headroom = self.device.put(tuning.fade * (LEAST_HEADROOM / lowest))
        polar = self.device.polar(matrix, schedule, headroom)
        return HamiltonianState(matrix, norm, misfit, polar, schedule, headroom, tuning)

    def _misfit(self, matrix: Any, target: Target) -> Array:
        return self.device.squares(target.residual(matrix))

    def _by_cell(self, target: Target, seen: Array, hole: Array) -> Any:
        """What broadcasts to `seen` at each matrix's observed cells and to `hole` elsewhere."""
        on_seen = self.device.put(seen[:, None, None])
        if target.mask is None:
            return on_seen
        # Not hole + mask·(seen − hole): the two can be twenty orders of magnitude apart.
        return on_seen * target.mask + self.device.put(hole[:, None, None]) * target.holes


def _trajectory(tuning: Tuning, rng: np.random.Generator) -> tuple[int, Array]:
    """The number of steps, and (stack,) their angles.

    Long paths vary down to a quarter turn, so that none keeps meeting half a turn of the narrow
    directions, which would only flip their sign.
    """
    extra = tuning.reach - (1 - _JITTER)
    path = _PATH * (1 - _JITTER) + (2 * _PATH * rng.random()) * extra
    wanted = np.sort(path / tuning.step)
    steps = min(_MOST_STEPS, math.ceil(wanted[len(wanted) // 2]))
    return steps, np.minimum(tuning.step, path / steps)


def _masses(target: Target, tuning: Tuning) -> tuple[Array, Array]:
    curvature = tuning.pressure * target.rate**2
    return target.precision + curvature, _HOLE_MASS * curvature


def _fade(bound: Array, target: Target, tuning: Tuning) -> Array:
    seen_mass, hole_mass = _masses(target, tuning)
    spread = np.sqrt(target.density / seen_mass + (1 - target.density) / hole_mass)
    fade = np.minimum(_FADE_STEPS * tuning.step * spread, _FADE_ENERGY / target.rate)
    return np.asarray(np.clip(fade / bound, 1e-7, 0.5))


def _reach(bound: Array, target: Target, tuning: Tuning) -> Array:
    """Longer paths as far as the variance lies in directions that the masses make slow.

    Under a strong penalty those are the leading singular vectors, along which the prior's
    curvature is only rate over the singular value.
    """
    likelihood = target.density * target.precision
    slowness = (likelihood + tuning.pressure * target.rate**2) / (likelihood + target.rate / bound)
    share = 1 - _USUAL_BREADTH / np.maximum(tuning.breadth, _USUAL_BREADTH)
    return np.asarray(np.sqrt(1 + share * (np.maximum(slowness, tuning.breadth) - 1)))
