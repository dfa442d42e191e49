"""Holding the variances at their posterior means, where rows or columns differ in them.

Uneven variances give the posterior many shallow modes: a row may be noisy or just unusual, and a
column's variance may sit in its noise or in a factor of its own. The modes predict alike, but a
chain hops between them so rarely that it would need thousands of sweeps to show it. So these
variances are averaged over the end of scouting and then fixed (empirical Bayes). Weights and the
level that they multiply are fixed together, since a free level would shrink to undo the averaging.
"""

import numpy as np

from rankfill.gibbs.state import Noise, Scouting, Side, State

_UNEVEN = 0.25
"""The standard deviation of log weights from which they count as differing."""


def _blocks(state: State) -> list[Side | Noise]:
    return [*state.sides, *state.noises]


def _names(block: Side | Noise) -> tuple[str, str]:
    return ("weights", "precision") if isinstance(block, Side) else ("rows", "cols")


def accumulate(state: State, memory: Scouting) -> None:
    variances = [1 / getattr(block, name) for block in _blocks(state) for name in _names(block)]
    if state.noise.cells is not None and state.noise.shares is not None:
        # Here precisions are averaged, or one wild draw would outweigh all the others.
        variances += [state.noise.shares.copy(), state.noise.cells.copy()]
    if memory.calm:
        variances = [total + new for total, new in zip(memory.totals, variances, strict=True)]
    memory.totals, memory.calm = variances, memory.calm + 1


def end_scouting(state: State, *, known_noise: bool) -> None:
    memory, state.scouting = state.scouting, None
    if memory is None or not memory.calm:
        return
    totals = iter(memory.totals)
    for block in _blocks(state):
        means = {name: memory.calm / next(totals) for name in _names(block)}
        uneven = any(
            np.log(mean).std() > _UNEVEN for name, mean in means.items() if name != "precision"
        )
        # Without factors, the signal is as slow as the variance of offsets that may not exist.
        bare = isinstance(block, Side) and state.rank == 0 and len(block.factors) >= 20
        block.held = (uneven or bare or state.field is not None) and not (
            known_noise and block is state.noise
        )
        if state.rows.rho is not None or state.cols.rho is not None:
            # The data fix the variance of a step, (1 − ρ²) / precision, so the last pair is kept.
            means.pop("precision", None)
        if block.held:
            for name, mean in means.items():
                setattr(block, name, mean.astype(getattr(block, name).dtype))
    if state.noise.held and state.noise.cells is not None:
        state.noise.shares, state.noise.cells = (total / memory.calm for total in totals)
        state.noise.cells_held = True


def release(state: State) -> Scouting:
    """Let the variances move again, and begin a new average."""
    for block in _blocks(state):
        block.held = False
    state.noise.cells_held = False
    state.scouting = Scouting()
    return state.scouting
