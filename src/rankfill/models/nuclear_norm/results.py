"""A matrix as the sampler sees it, and the way back from a run to the data's units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.estimates.dense import DensePosterior
from rankfill.mcmc.diagnostics import judge
from rankfill.mcmc.sampler import Run
from rankfill.models.base import Inference
from rankfill.models.nuclear_norm.chain import ChainState, NuclearNormSampler
from rankfill.threads import Threads

_COLLAPSE = 1 / 3


@dataclass(frozen=True, eq=False)
class Problem:
    data: Array
    """(matrix − offset) / unit, with at least as many rows as columns and NaN in the holes."""
    offset: float
    unit: float
    """The noise level, given or estimated beforehand."""
    noise_source: str
    transposed: bool
    watched: Array
    """Flat positions in `data`."""
    seed: int


def summarise(
    problems: Sequence[Problem],
    sampler: NuclearNormSampler,
    run: Run[ChainState],
    sampler_name: str,
    threads: Threads,
) -> list[Inference]:
    """One inference for each matrix of the run's stack."""
    count = sum(state.count for state in run.states)
    shift = sampler.device.get(sum(state.total for state in run.states)) / count
    squares = sampler.device.get(sum(state.squares for state in run.states)) / count
    stds = np.sqrt(np.maximum(squares - shift**2, 0) * count / max(1, count - 1))
    samples_noise = sampler.scales.noise_prior is not None

    def one(place: int) -> Inference:
        problem = problems[place]
        unit, values = problem.unit, np.nan_to_num(problem.data)
        mean, spectrum = _mean_and_spectrum(problem.data, values + shift[place])
        trace = {name: series[:, :, place].copy() for name, series in run.trace.items()}
        trace["noise"] *= unit
        trace["nuclear_norm"] *= unit
        noise = float(np.median(trace["noise"]))

        def laid_out(array: Array) -> Array:
            return np.ascontiguousarray(array.mT if problem.transposed else array)

        estimate = DensePosterior(
            means=laid_out(problem.offset + unit * mean),
            stds=laid_out(unit * stds[place]),
            anchor=laid_out(problem.offset + unit * values),
            scale=unit,
            deviations=laid_out(run.draws["deviation"][:, :, place]),
            noises=unit * run.draws["noise"][:, :, place],
            unseen_mean=problem.offset,
            unseen_std=unit * float(np.sqrt(np.mean(mean**2 + stds[place] ** 2))),
            seed=problem.seed,
        )
        # Every draw has full rank, so count what stands out from the noise and the uncertainty.
        blur = max(noise / unit, np.sqrt(np.mean(stds[place] ** 2)))
        findings = {"sampler": sampler_name}
        if problem.noise_source != "given":
            findings["noise level"] = "sampled" if samples_noise else problem.noise_source
        collapsed = samples_noise and noise < _COLLAPSE * unit
        return Inference(
            estimate,
            rank=int(np.sum(spectrum > blur * np.sqrt(mean.shape).sum())),
            noise=noise,
            spectrum=unit * spectrum,
            penalty=float(np.median(trace["penalty"])),
            trace=trace,
            diagnostics=judge(run.diagnostics.rhat[place], run.diagnostics.ess[place]),
            findings=findings,
            warnings=run.warnings + ((_collapse(problem, noise),) if collapsed else ()),
        )

    return threads.map(one, range(len(problems)))


def _mean_and_spectrum(data: Array, average: Array) -> tuple[Array, Array]:
    """With no holes the posterior mean shares the data's singular vectors: the rest is chance."""
    if np.isnan(data).any():
        return average, np.linalg.svdvals(average)
    u, _, vt = np.linalg.svd(data, full_matrices=False)
    singular = np.vecdot(u.T @ average, vt)
    return (u * singular) @ vt, np.sort(np.abs(singular))[::-1]


def _collapse(problem: Problem, noise: float) -> str:
    return (
        f"The sampled noise fell towards zero: its median is {noise:.2g}, against "
        f"{problem.unit:.2g} {problem.noise_source}. Where γ collapses the fit copies the data and "
        "its intervals are too narrow. Leave noise_prior out, or give noise=."
    )
