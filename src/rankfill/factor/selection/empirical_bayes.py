"""Fixing the local variances at their posterior means, where a chain could not cross them.

With an order, heavy tails or a limit, a cell may be a step, an outlier or in a noisy row. Each
reading is a shallow mode. They predict alike, but a chain passes between them so rarely that it
would take thousands of sweeps to show it. So these variances are averaged over all the chains, and
then held. Weights are held with the level that they multiply, which would else undo the averaging.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.factor.backends.base import Backend
from rankfill.factor.specification import Specification
from rankfill.factor.state import State
from rankfill.factor.terms.field import Field

WARMUP, SWEEPS = 8, 24


def is_needed(spec: Specification, data: Backend) -> bool:
    return bool(any(spec.ordered) or spec.heavy_noise or spec.field or len(data.censored))


@dataclass
class Averages:
    count: int = -WARMUP
    totals: list[Array] = field(default_factory=list)

    def add(self, state: State) -> bool:
        """Take in one more sweep, and say whether that is enough."""
        self.count += 1
        if self.count > 0:
            values = [getattr(block, name) ** power for block, name, power in _held(state)]
            self.totals = [*map(np.add, self.totals, values)] if self.totals else values
        return self.count >= SWEEPS


def hold(states: Sequence[State]) -> None:
    searches = [state.averages for state in states if state.averages]
    count = sum(max(each.count, 0) for each in searches)
    means = [
        sum(each) / count for each in zip(*(s.totals for s in searches if s.totals), strict=True)
    ]
    for state in states:
        for (block, name, power), mean in zip(_held(state), means, strict=False):
            setattr(block, name, (mean**power).astype(getattr(block, name).dtype))
            block.held = True
        state.averages = None


def release(state: State) -> None:
    for block, _, _ in _held(state):
        block.held = False


def _held(state: State) -> list[tuple[Any, str, float]]:
    """Each array's holder and name, and the power of it that is averaged.

    Lines' variances are, and cells' precisions, or one draw as a gross error would outweigh all.
    """
    noises = [state.noise, *(term.noise for term in state.terms if isinstance(term, Field))]
    held: list[tuple[Any, str, float]] = [(side.prior, "weights", -1.0) for side in state.sides]
    for noise in noises:
        held += [(noise, "rows", -1.0), (noise, "cols", -1.0)]
    if state.noise.tails is not None:
        held += [(state.noise.tails, "weights", 1.0), (state.noise.tails, "shares", 1.0)]
    return held
