"""What a model is given and what it returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnTypes
from rankfill.data.observations import Censored, Observations
from rankfill.estimates.base import Estimate
from rankfill.mcmc.sampler import Diagnostics, Settings


@dataclass(frozen=True, eq=False)
class Task:
    """One matrix and the validated options of `rankfill.fit`."""

    observations: Observations
    noise: float | Array | None = None
    """A known standard deviation in the data's units: one number, or (columns,)."""
    censored: Censored | None = None
    device: str = "cpu"
    settings: Settings = field(default_factory=Settings)


@dataclass(frozen=True, eq=False)
class Validation:
    """Held-out error along a path of penalties."""

    penalties: Array
    rmse: Array


@dataclass(frozen=True, eq=False)
class Inference:
    """What a model learned, in the data's units."""

    estimate: Estimate
    rank: int
    noise: float | Array
    """The noise's standard deviation: one number with shared units, else (columns,)."""
    spectrum: Array
    """Leading singular values of the signal on the model's own scale, descending."""
    penalty: float | None = None
    trace: dict[str, Array] = field(default_factory=dict)
    diagnostics: Diagnostics | None = None
    validation: Validation | None = None
    findings: dict[str, str] = field(default_factory=dict)
    """Lines for the summary, such as {"units": "shared", "ordered": "rows"}."""
    warnings: tuple[str, ...] = ()
    """Sentences that `fit` raises as warnings and keeps for the summary and the report."""
    types: ColumnTypes | None = None
    """None if the model takes every column to be continuous."""
    time_axis: int | None = None
    """The axis along which series were followed in time, if they were."""


class Model(Protocol):
    """A frozen dataclass of options, checked when it is made."""

    def infer(self, task: Task) -> Inference:
        """Run on one matrix. A part of the task that it cannot honour is an `InputError`."""
