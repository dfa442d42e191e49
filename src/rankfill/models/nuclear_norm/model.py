"""`rankfill.NuclearNorm`: its options, and the way from tasks to one run of the chains."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.errors import InputError, Interrupted
from rankfill.linalg.devices import Device, Processor, open_device
from rankfill.mcmc.diagnostics import watched_cells
from rankfill.mcmc.driver import DEFAULT_CHAINS, run_chains
from rankfill.mcmc.hamiltonian import Hamiltonian
from rankfill.mcmc.proximal import Proximal
from rankfill.mcmc.sampler import Plan, Settings
from rankfill.mcmc.target import Move
from rankfill.models.base import Inference, Task
from rankfill.models.noise_level import noise_level
from rankfill.models.nuclear_norm.chain import NuclearNormSampler
from rankfill.models.nuclear_norm.results import Problem, summarise
from rankfill.models.nuclear_norm.scales import Scales
from rankfill.models.priors import GammaPrior, Penalty, check_penalty
from rankfill.threads import Threads

# The side of the largest square matrix: a step costs longer·shorter², and memory goes by cells.
_LARGEST_SIDE = {"cpu": 600, "cuda": 4096}
_MOST_CELLS = {"cpu": 2_000_000, "cuda": 4096**2}
_STACK_CELLS = 2**22
_ARRAYS_PER_CHAIN = 16
_THREADED_WORK = 10**6
_MEND = "Use rf.Adaptive(), whose work grows with the observed cells."


@dataclass(frozen=True)
class NuclearNorm:
    """The posterior of Y = X + γ·noise under the prior p(X) ∝ exp(−(λ/γ)·‖X‖*).

    All columns share one unit and one noise level, and `below=` is refused.

    Parameters
    ----------
    penalty
        λ, or its prior: "half-cauchy", a `GammaPrior`, or "paper", under which √λ is half-Cauchy.
    sampler
        "hmc", or one of the paper's two, "proximal" and "svd". All give the same posterior.
    center
        Whether to subtract the mean of the observed cells first. The paper does not.
    conditional
        If false, the prior is exp(−λ‖X‖*) and λ is in the inverse of the data's units. The joint
        posterior with γ can then have several modes.
    noise_prior
        A `GammaPrior` on 1/γ², to sample γ as well. `GammaPrior(0, 0)` needs `conditional`. Without
        one, γ is the `noise` given to `fit`. Failing that it is the median singular value of
        complete data, scaled by the Marchenko-Pastur law, or with holes what
        `Adaptive(units="shared")` learns.

    Notes
    -----
    The fit's `denoised` and `std` are running moments over every draw. For complete data the mean
    is projected on the data's singular vectors, where the exact mean lies. `sample` and `interval`
    use the stored draws: with k draws beyond an end, their quantile has weight k/(k + 20), and the
    normal one from the moments has the rest. `penalty` and `noise` are posterior medians. `rank`
    counts the mean's singular values that stand out from the noise and from the posterior's spread.
    `trace` has "penalty", "noise", "nuclear_norm" and "acceptance".

    Examples
    --------
    >>> fit = rf.fit(holed, rf.NuclearNorm(), noise=0.2)
    >>> lower, upper = fit.interval(of="signal")
    """

    penalty: Penalty = "half-cauchy"
    sampler: Literal["hmc", "proximal", "svd"] = "hmc"
    center: bool = True
    conditional: bool = True
    noise_prior: GammaPrior | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "penalty", check_penalty(self.penalty))
        if self.sampler not in ("hmc", "proximal", "svd"):
            raise InputError(f'sampler must be "hmc", "proximal" or "svd", not {self.sampler!r}.')
        for name in ("center", "conditional"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {value!r}.")
            object.__setattr__(self, name, bool(value))
        if not isinstance(self.noise_prior, GammaPrior | None):
            raise InputError(
                f"noise_prior must be a GammaPrior on 1/γ² or None, not {self.noise_prior!r}. "
                "Give a known noise level to fit, as noise=."
            )
        if self.noise_prior is not None and self.noise_prior.rate == 0 and not self.conditional:
            raise InputError(
                "With conditional=False, a noise_prior of rate 0 makes the posterior improper at "
                "γ = 0. Give it a positive rate, or use conditional=True."
            )

    def infer(self, task: Task) -> Inference:
        device = self._open(task)
        return self._run([self.pose(task)], device, task.settings)[0]

    def infer_stack(self, tasks: Sequence[Task]) -> list[Inference | BaseException]:
        """Run tasks that share a device and settings, those of one shape all at once.

        A task that cannot be run has its error in its place, and so has each that Ctrl-C left.
        """
        if not tasks:
            return []
        device, settings = self._open(tasks[0]), tasks[0].settings
        results: dict[int, Inference | BaseException] = {}
        groups: dict[tuple[int, ...], dict[int, Problem]] = defaultdict(dict)
        for place, task in enumerate(tasks):
            try:
                problem = self.pose(replace(task, settings=replace(settings, progress=False)))
                groups[*problem.data.shape, len(problem.watched)][place] = problem
            except Exception as error:
                results[place] = error
        batches = [
            {place: problems[place] for place in places.tolist()}
            for (rows, columns, _), problems in groups.items()
            for places in np.array_split(
                list(problems), -(-len(problems) // max(1, _STACK_CELLS // (rows * columns)))
            )
        ]
        for batch in batches:
            try:
                inferences = self._run(list(batch.values()), device, settings)
            except KeyboardInterrupt:
                break
            except Exception as error:
                results.update(dict.fromkeys(batch, error))
                continue
            results.update(zip(batch, inferences, strict=True))
            if any(isinstance(warning, Interrupted) for warning in inferences[0].warnings):
                break
        undone = KeyboardInterrupt("Ctrl-C came before its end.")
        return [results.get(place, undone) for place in range(len(tasks))]

    def pose(self, task: Task) -> Problem:
        """Check the task, settle its noise, and lay it out for the sampler."""
        observations = task.observations
        _refuse_too_large(task)
        if task.censored is not None:
            raise InputError("NuclearNorm cannot use below=. Use rf.Adaptive() for censored data.")
        if self.noise_prior is not None and task.noise is not None:
            raise InputError(
                "noise= says that γ is known and noise_prior that it is not: drop one."
            )
        noise, source = noise_level(task, "NuclearNorm")
        offset = float(observations.values.mean()) if self.center else 0.0
        data = (observations.dense() - offset) / noise
        rows, cols = watched_cells(observations, task.settings.seed)
        if transposed := data.shape[0] < data.shape[1]:
            data, rows, cols = data.T, cols, rows
        watched = rows.astype(np.int64) * data.shape[1] + cols
        return Problem(data, offset, noise, source, transposed, watched, task.settings.seed)

    def sampler_for(self, problems: Sequence[Problem], device: Device) -> NuclearNormSampler:
        """The Markov kernel of problems of one shape."""
        data = np.array([problem.data for problem in problems], order="C")
        counts = np.count_nonzero(~np.isnan(data), axis=(1, 2))
        unit = np.array([problem.unit for problem in problems])
        scales = Scales(
            self.penalty, self.conditional, self.noise_prior, data[0].size, counts, unit
        )
        watched = np.array([problem.watched for problem in problems])
        plan = self._plan(data, counts)
        return NuclearNormSampler(data, scales, self._move(device), device, watched, plan)

    def _open(self, task: Task) -> Device:
        if task.device != "cpu" and self.sampler != "hmc":
            raise InputError(f'sampler={self.sampler!r} needs device="cpu". Use sampler="hmc".')
        device = open_device(task.device)
        if task.device != "cpu" and task.settings.checkpoint is not None:
            raise InputError('A run on a GPU has no checkpoint. Leave it out, or use device="cpu".')
        return device

    def _move(self, device: Device) -> Move:
        if self.sampler == "svd":
            from rankfill.mcmc.singular_gibbs import SingularGibbs

            return SingularGibbs()
        return Hamiltonian(device) if self.sampler == "hmc" else Proximal()

    def _plan(self, data: Array, counts: Array) -> Plan:
        count, rows, columns = data.shape
        density = max(0.1, counts.min() / (rows * columns))
        # How many iterations give one independent draw, as the theory of each move has it.
        slowness = {
            "hmc": 1.0,
            "svd": 2 / density,
            "proximal": (rows * columns) ** (1 / 3) / density,
        }[self.sampler]
        warmup = (60 + 40 / density) * slowness
        if self.noise_prior is not None:
            warmup *= 4
        threaded = count * rows * columns**2 >= _THREADED_WORK
        return Plan(int(warmup), int(250 * slowness), int(4000 * slowness), threaded=threaded)

    def _run(
        self, problems: Sequence[Problem], device: Device, settings: Settings
    ) -> list[Inference]:
        cells = len(problems) * problems[0].data.size
        device.require(_working_bytes(cells, settings), "NuclearNorm", _MEND)
        sampler = self.sampler_for(problems, device)
        budget = settings.memory and settings.memory * len(problems)
        run = run_chains(sampler, replace(settings, memory=budget))
        with Threads(1 if isinstance(device, Processor) else 4) as threads:
            return summarise(problems, sampler, run, self.sampler, threads)


def _refuse_too_large(task: Task) -> None:
    kind = "cpu" if task.device == "cpu" else "cuda"
    (rows, columns), side = task.observations.shape, _LARGEST_SIDE[kind]
    if rows * columns * min(rows, columns) > side**3 or rows * columns > _MOST_CELLS[kind]:
        raise InputError(
            f"A {rows:,} × {columns:,} matrix is too large for NuclearNorm, which moves every cell "
            f"at every step: on {task.device} it takes the work of {side:,} × {side:,} and "
            f"{_MOST_CELLS[kind]:,} cells at most. {_MEND}"
        )
    if kind == "cpu":  # A GPU is asked for each batch.
        memory.require(_working_bytes(rows * columns, task.settings), "NuclearNorm", _MEND)


def _working_bytes(cells: int, settings: Settings) -> int:
    return 8 * cells * _ARRAYS_PER_CHAIN * (settings.chains or DEFAULT_CHAINS)
