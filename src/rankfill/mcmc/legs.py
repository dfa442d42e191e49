"""A leg: a few iterations of one chain, the unit of work that a thread or a worker is given.

Where legs begin and end never changes a result, so the driver is free to cut them by the clock.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from rankfill.arrays import Array
from rankfill.cores import core_count, single_blas_thread
from rankfill.mcmc.sampler import Phase, Sampler
from rankfill.threads import Threads

Stage: TypeAlias = Literal["select", "warmup", "sample"]


@dataclass
class Chain:
    state: Any
    rng: np.random.Generator
    settled: bool = False
    """Whether its search has ended, so that it only waits for the others'."""


@dataclass(frozen=True)
class Leg:
    stage: Stage
    iterations: range
    length: int
    """Of the whole stage, at most."""
    keep: frozenset[int] = frozenset()
    """The iterations whose draws are to be stored."""


@dataclass
class Outcome:
    chain: Chain
    steps: int = 0
    trace: dict[str, Array] = field(default_factory=dict)
    watched: list[Array] = field(default_factory=list)
    kept: dict[int, dict[str, Array]] = field(default_factory=dict)


def advance(sampler: Sampler[Any], chain: Chain, leg: Leg, threads: Threads) -> Outcome:
    """Run the leg. The state and the generator of `chain` are used up."""
    outcome = Outcome(chain)
    state, trace = chain.state, dict[str, list[Any]]()
    with single_blas_thread():
        for iteration in () if leg.stage == "select" and chain.settled else leg.iterations:
            phase = Phase(leg.stage, iteration, leg.length, threads)
            state, statistics = sampler.step(state, chain.rng, phase)
            outcome.steps += 1
            if leg.stage == "sample":
                for name, value in statistics.items():
                    copied = value if isinstance(value, float) else np.array(value)
                    trace.setdefault(name, []).append(copied)
                outcome.watched.append(np.array(sampler.watch(state)))
                if iteration in leg.keep:
                    draw = sampler.keep(state)
                    outcome.kept[iteration] = {name: np.array(draw[name]) for name in draw}
            elif leg.stage == "select" and np.all(statistics.get("settled", False)):
                chain.settled = True
                break
    chain.state = state
    outcome.trace = {name: np.array(values) for name, values in trace.items()}
    return outcome


@dataclass(frozen=True)
class Team:
    """Whoever runs the legs."""

    run: Callable[[list[Chain], Leg], list[Outcome]]
    seconds: float
    """How long a leg should take: the wait for Ctrl-C, against the cost of handing a leg out."""
    threads: Threads
    """For the driver's own work between legs."""


def chosen_backend() -> Any:
    """The backend set with `joblib.parallel_config`, unless it is one of threads."""
    if "joblib" not in sys.modules:
        return None
    from joblib.parallel import get_active_backend

    backend = get_active_backend(prefer="threads")[0]
    return None if getattr(backend, "supports_sharedmem", False) else backend


def spreader(workers: int | None, **options: Any) -> Any:
    """A `joblib.Parallel` on `workers`, or on the jobs that the caller configured, or on all."""
    from joblib.parallel import Parallel, get_active_backend

    jobs = workers or get_active_backend()[1] or -1
    # Without `max_nbytes`, large arrays would arrive as read-only maps and recompile the kernels.
    return Parallel(n_jobs=jobs, batch_size=1, max_nbytes=None, **options)


@contextmanager
def team_for(sampler: Sampler[Any], chains: int, workers: int | None) -> Iterator[Team]:
    """The caller's joblib backend if there is one; else threads, if the sampler gains from them."""
    if workers != 1 and sampler.plan.portable and chosen_backend() is not None:
        import joblib

        def remotely(starts: list[Chain], leg: Leg) -> list[Outcome]:
            calls = (joblib.delayed(_advance_copy)(sampler, chain, leg) for chain in starts)
            return list(spreader(workers)(calls))

        yield Team(remotely, 10.0, Threads())
        return

    cores = core_count(workers) if sampler.plan.threaded else 1
    with ExitStack() as stack:
        everyone = stack.enter_context(Threads(cores))
        share = -(-cores // chains)
        shares = [stack.enter_context(Threads(share)) for _ in range(chains)]

        def locally(starts: list[Chain], leg: Leg) -> list[Outcome]:
            if len(starts) == 1:
                return [advance(sampler, starts[0], leg, everyone)]
            return everyone.map(
                lambda c: advance(sampler, starts[c], leg, shares[c]), range(chains)
            )

        yield Team(locally, 0.4, everyone)


def _advance_copy(sampler: Sampler[Any], chain: Chain, leg: Leg) -> Outcome:
    """A cluster reruns the task of a lost worker, so the task must leave its arguments alone."""
    return advance(sampler, copy.deepcopy(chain), leg, Threads())
