"""Holding the variances at their posterior means, where rows or columns differ in them.

Uneven variances give the posterior many shallow modes: a row may be noisy or just unusual, and a
column's variance may sit in its noise or in a factor of its own. The modes predict alike, but a
chain hops between them so rarely that it would need thousands of sweeps to show it. So these
variances are averaged over the end of scouting and then fixed (empirical Bayes). They are fixed all
together, since any left free would shrink to undo the averaging.
"""

import numpy as np

from rankfill.gibbs.state import Scouting, State

_UNEVEN = 0.25
"""The standard deviation of log weights from which they count as differing."""


def _precisions(state: State) -> list[tuple[object, str]]:
    noises = [state.noise, *([] if state.field is None else [state.field.noise])]
    return [(each, name) for each in noises for name in ("rows", "cols")] + [
        (side, name) for side in state.sides for name in ("weights", "precision")
    ]


def accumulate(state: State, memory: Scouting) -> None:
    variances = [1 / getattr(*place) for place in _precisions(state)]
    if memory.calm:
        variances = [total + new for total, new in zip(memory.totals, variances, strict=True)]
    memory.totals, memory.calm = variances, memory.calm + 1


def end_scouting(state: State, *, known_noise: bool) -> None:
    memory, state.scouting = state.scouting, None
    if memory is None or not memory.calm:
        return
    means = list(zip(_precisions(state), memory.totals, strict=True))
    learned = [total for (_, name), total in means[2 * known_noise :] if name != "precision"]
    state.held = state.field is not None or any(np.log(total).std() > _UNEVEN for total in learned)
    if state.held:
        for (holder, name), total in means:
            setattr(holder, name, (memory.calm / total).astype(getattr(holder, name).dtype))
