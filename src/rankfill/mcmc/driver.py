"""The one chain driver: selection, warm-up, and sampling until the predictions have converged.

All chains advance together, a leg at a time. Between legs the driver stores draws, checks for
convergence, draws the progress bar, writes the checkpoint and answers Ctrl-C.
"""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from typing import Generic, cast

import numpy as np

from rankfill.cores import single_blas_thread
from rankfill.data import memory
from rankfill.errors import Interrupted, InterruptedInWarmup, Unconverged
from rankfill.mcmc import diagnostics
from rankfill.mcmc.legs import Chain, Leg, Outcome, Stage, Team, team_for
from rankfill.mcmc.progress import Interruption, Progress
from rankfill.mcmc.sampler import Diagnostics, Run, Sampler, Selecting, Settings, State
from rankfill.mcmc.stopping import Stopping
from rankfill.mcmc.store import FEWEST_DRAWS, DrawStore, History

DEFAULT_CHAINS = 2
_LEAST_CHAIN_BYTES = 2**20
_LABELS = {"select": "Exploring", "warmup": "Warming up", "sample": "Sampling"}


def run_chains(sampler: Sampler[State], settings: Settings) -> Run[State]:
    """Run `sampler`. The result depends on the seed, never on the workers or on a resumption."""
    chains = settings.chains or DEFAULT_CHAINS
    memory.require(chains * _LEAST_CHAIN_BYTES, f"{chains:,} chains", "Use fewer chains.")
    with single_blas_thread(), team_for(sampler, chains, settings.workers) as team:
        return _Driver(sampler, settings, chains, team).run()


@dataclass
class Position:
    """All that moves in a run, which is what a checkpoint holds."""

    stage: Stage
    chains: list[Chain]
    stopping: Stopping
    iteration: int = 0
    history: History = field(default_factory=History)
    store: DrawStore | None = None
    settled: bool = True
    """False if a search ran out of iterations."""
    verdict: Diagnostics | None = None
    """Set when the run is over."""


class _Driver(Generic[State]):
    def __init__(self, sampler: Sampler[State], settings: Settings, chains: int, team: Team):
        self.sampler, self.settings, self.team = sampler, settings, team
        self.plan = plan = sampler.plan
        if settings.draws is not None:
            self.plan = replace(plan, min_draws=settings.draws, max_draws=settings.draws)
        warmup = plan.warmup if settings.warmup is None else settings.warmup
        self.lengths = {"select": plan.selection, "warmup": warmup, "sample": self.plan.max_draws}
        self.seeds = np.random.SeedSequence(settings.seed).spawn(chains + 1)[1:]
        self.steps_per_leg = 1
        self.checkpoint = None
        if settings.checkpoint is not None:
            from rankfill.mcmc.checkpoint import Checkpoint

            self.checkpoint = Checkpoint(settings.checkpoint, sampler, settings, chains)
        self.at = self._resumed() or self._started()

    def run(self) -> Run[State]:
        at, warnings = self.at, list[str]()
        with (
            Interruption(self.settings.interruptible) as interruption,
            Progress(self.settings.progress) as progress,
        ):
            done = 0
            while at.verdict is None and not interruption.requested:
                done += self._run_leg(self.steps_per_leg)
                self._decide()
                self._save(force=at.verdict is not None or interruption.requested)
                progress.show(_LABELS[at.stage], done, done + self._steps_left())
            if at.verdict is None:
                warnings.append(self._cut_short())
            elif not at.settled:
                warnings.append(
                    Unconverged(
                        f"The search for the model had not settled after {self.plan.selection} "
                        "sweeps, so its rank or ingredients may be wrong. Give the rank, or "
                        "compare with another seed."
                    )
                )
        assert at.store is not None
        assert at.verdict is not None
        if at.store.capacity == FEWEST_DRAWS < at.iteration:
            size = sum(buffer[:, 0].nbytes for buffer in at.store.buffers.values())
            warnings.append(
                f"Only {FEWEST_DRAWS} draws a chain were stored, since one from every chain takes "
                f"{memory.readable(size)}. Raise memory= for intervals to rely on."
            )
        first = at.stopping.first
        draws, trace = at.store.finish(first), at.history.statistics(first)
        return Run(draws, trace, at.verdict, tuple(c.state for c in at.chains), tuple(warnings))

    def _resumed(self) -> Position | None:
        at: Position | None = self.checkpoint.read() if self.checkpoint else None
        if at is not None and at.store is not None:
            at.store.widen()
        return at

    def _started(self) -> Position:
        rngs = [np.random.default_rng(seed) for seed in self.seeds]
        stage: Stage = "warmup" if self.lengths["warmup"] else "sample"
        if self.plan.selection:
            stage, states = "select", cast(Selecting[State], self.sampler).starts(rngs)
        else:
            states = [self.sampler.start(rng) for rng in rngs]
        first_check = max(1, min(self.plan.min_draws, self.plan.max_draws))
        chains = [Chain(state, rng) for state, rng in zip(states, rngs, strict=True)]
        return Position(stage, chains, Stopping(first_check, first_check))

    def _run_leg(self, steps: int) -> int:
        """Advance every chain by up to `steps` iterations, and say by how many."""
        at = self.at
        end = at.stopping.next_check if at.stage == "sample" else self.lengths[at.stage]
        iterations, slots = range(at.iteration, min(end, at.iteration + steps)), dict[int, int]()
        if at.store is not None:
            iterations, slots = at.store.reserve(iterations)
        elif at.stage == "sample":  # The first draw shows how much room one needs.
            iterations, slots = range(1), {0: 0}

        started = time.perf_counter()
        leg = Leg(at.stage, iterations, self.lengths[at.stage], frozenset(slots))
        outcomes = self.team.run(at.chains, leg)
        made = max(outcome.steps for outcome in outcomes)
        fitting = made * self.team.seconds / max(time.perf_counter() - started, 1e-6)
        self.steps_per_leg = int(max(1, min(fitting, 8 * self.steps_per_leg)))

        at.chains = [outcome.chain for outcome in outcomes]
        at.iteration += made
        if at.stage == "sample":
            self._record(outcomes, slots)
        elif at.iteration == end or (at.stage == "select" and all(c.settled for c in at.chains)):
            self._next_stage()
        return made

    def _record(self, outcomes: list[Outcome], slots: dict[int, int]) -> None:
        at = self.at
        if at.store is None:
            room = (len(outcomes), self.lengths["sample"], self.settings.memory)
            at.store = DrawStore.like(outcomes[0].kept[0], *room)
            at.store.reserve(range(1))
        for chain, outcome in enumerate(outcomes):
            for iteration, slot in slots.items():
                at.store.put(chain, slot, outcome.kept.pop(iteration))
        at.history.extend([o.trace for o in outcomes], [o.watched for o in outcomes])

    def _next_stage(self) -> None:
        at = self.at
        if at.stage == "select":
            at.settled &= all(chain.settled for chain in at.chains)
            if not cast(Selecting[State], self.sampler).merge([chain.state for chain in at.chains]):
                at.chains, at.iteration = [replace(c, settled=False) for c in at.chains], 0
                return
        at.stage = "warmup" if at.stage == "select" and self.lengths["warmup"] else "sample"
        at.iteration = 0

    def _decide(self) -> None:
        at = self.at
        if at.stage == "sample" and at.iteration == at.stopping.next_check:
            assert at.store is not None
            stored = np.sort(at.store.iterations)
            at.verdict = at.stopping.check(at.history, stored, self.plan, self.team.threads)

    def _save(self, force: bool) -> None:
        if self.checkpoint is not None and (force or self.checkpoint.due):
            store = self.at.store
            self.checkpoint.write(replace(self.at, store=store and store.trimmed()))

    def _steps_left(self) -> int:
        at = self.at
        lengths = [self.lengths["select"], self.lengths["warmup"], at.stopping.forecast]
        return 0 if at.verdict else sum(lengths[list(_LABELS).index(at.stage) :]) - at.iteration

    def _cut_short(self) -> str:
        """End an interrupted run with the draws that it has, or with the fewest that will do."""
        at = self.at
        warmed_up = at.stage == "sample"
        while at.stage != "sample":
            self._next_stage()
        at.stopping.next_check = self.lengths["sample"]
        while at.iteration < min(FEWEST_DRAWS, self.lengths["sample"]):
            self._run_leg(1)
        at.verdict = diagnostics.diagnose(at.history.watched(0), self.team.threads)
        if not warmed_up:
            return InterruptedInWarmup(
                "The run was interrupted during warm-up: the fill is rough, its intervals void."
            )
        return Interrupted(f"The run was interrupted after {at.iteration:,} draws a chain.")
