"""What a sampler gives the chain driver, and what the driver gives back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Literal, Protocol, TypeAlias, TypeVar

import numpy as np

from rankfill.arrays import Array
from rankfill.threads import Threads

State = TypeVar("State")
Statistics: TypeAlias = Mapping[str, "float | Array"]


@dataclass(frozen=True)
class Settings:
    """The caller's choices for a run. None leaves a choice to the driver."""

    draws: int | None = None
    warmup: int | None = None
    chains: int | None = None
    seed: int = 0
    workers: int | None = None
    memory: int | None = None
    """Bytes that the stored draws may take."""
    checkpoint: Path | None = None
    progress: bool = False
    interruptible: bool = True
    """Whether Ctrl-C returns the draws so far. Where it does not, it raises as usual."""
    fingerprint: str = ""
    """A digest of the data and the model, so that a checkpoint of others is refused."""


@dataclass(frozen=True)
class Plan:
    """A sampler's advice on run lengths, in iterations per chain."""

    warmup: int
    min_draws: int
    max_draws: int
    selection: int = 0
    """At most this many iterations in which each chain searches for a structure of its own.

    A search ends early when a step reports a true `"settled"` statistic. The sampler must be
    `Selecting`.
    """
    threaded: bool = False
    """Whether a step is long, and free enough of the GIL, to gain from threads."""
    discard: bool = False
    """Whether the driver may count an early, drifting part of the draws as more warm-up.

    Leave it off if the state holds running moments, which would still include that part.
    """
    portable: bool = True
    """Whether the sampler, with its data, may be sent to the workers of a joblib backend."""


@dataclass(frozen=True)
class Phase:
    """Where a step stands in the run. Samplers adapt only outside the "sample" stage."""

    stage: Literal["select", "warmup", "sample"]
    iteration: int
    """Counted from zero within the stage."""
    length: int
    """The most iterations that the stage will have."""
    threads: Threads = field(default_factory=Threads)
    """Threads that this chain may use. A step's result never depends on their number."""


class Sampler(Protocol[State]):
    """A Markov kernel. It holds the data and never changes; all that moves is in the state.

    A state is a dataclass of arrays, numbers, text, None, and tuples, lists, dicts and dataclasses
    of those, so that it can be copied, sent to a worker and written to a checkpoint. A sampler may
    advance a stack of independent matrices at once: then every statistic, watched cell and kept
    array has the stack as its leading axis.
    """

    @property
    def plan(self) -> Plan: ...

    def start(self, rng: np.random.Generator) -> State:
        """A first state."""

    def step(
        self, state: State, rng: np.random.Generator, phase: Phase
    ) -> tuple[State, Statistics]:
        """The next state, which may reuse the arrays of the last, and its numbers for the trace."""

    def watch(self, state: State) -> Array:
        """(cells,) predictions at fixed seeded cells, on which convergence is judged."""

    def keep(self, state: State) -> Mapping[str, Array]:
        """What a stored draw holds: the same names and shapes throughout the "sample" stage.

        The driver copies the arrays.
        """


class Selecting(Sampler[State], Protocol[State]):
    """A sampler whose chains first choose what they must share, such as the number of factors."""

    def starts(self, rngs: Sequence[np.random.Generator]) -> list[State]:
        """A first state for each chain."""

    def merge(self, states: Sequence[State]) -> bool:
        """Bring the states under one model, in place. If false, another round of search follows."""


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """Convergence of the predictions at the watched cells."""

    rhat: Array
    """(cells,) rank-normalised split R-hat."""
    ess: Array
    """(cells,) bulk effective sample size."""
    converged: bool
    tail_ess: Array | None = None
    """(cells,) the lesser effective sample size of the 5% and 95% quantiles."""
    draws: Array | None = field(default=None, repr=False)
    """(chains, draws, cells) what these were measured on."""


@dataclass(frozen=True, eq=False)
class Run(Generic[State]):
    """The outcome of the chains, all of one length."""

    draws: dict[str, Array]
    """Each kept array as (chains, stored draws, ...), in order, thinned to the memory budget."""
    trace: dict[str, Array]
    """Each statistic as (chains, iterations, ...), never thinned."""
    diagnostics: Diagnostics
    states: tuple[State, ...]
    """Each chain's last state, where samplers keep their running moments."""
    warnings: tuple[str, ...] = ()
