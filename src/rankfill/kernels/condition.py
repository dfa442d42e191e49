"""The posterior of one row's factors given its own cells, by expectation propagation.

A row is z_j = mean_j + v_j·u + noise_j with u ~ N(0, I). Its posterior N(m, V) takes in one cell at
a time, by a Kalman update. A cell known only by an interval is replaced by the normal site that
matches its moments (Minka, 2001), and one with heavy-tailed noise by the site that matches its
mean. A mostly observed row starts from the posterior of a complete one and takes its holes out.

A state is (factors + 1, padded factors): V, then m. A site is a precision and a pull, and stands
for exp(pull·s − precision·s²/2) in the signal s = v_j·u.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx

from rankfill.arrays import Array
from rankfill.kernels import simd
from rankfill.kernels.compile import helper, in_place, inlined, kernel
from rankfill.kernels.simd import lanes, load, splat, store

EXACT, CENSORED = -1, -2
"""In place of a bin: z is the cell's value, or lies under it."""
_PASSES = 2
_SUSPECT = 5.0
"""Without heavy tails, only a cell this many deviations from its column's mean is suspect."""
_OUTLYING = 6.0
"""A suspect cell this many deviations from what the rest of its row says is set aside."""
_REACH, _STEPS = 8.0, 256
_HAZARDS = math.sqrt(2 / math.pi) / erfcx((np.arange(24 * _STEPS + 2) / _STEPS - _REACH) / 2**0.5)


class RowCells(NamedTuple):
    starts: Array
    """(rows + 1,) int64: row i owns cells starts[i]:starts[i + 1]."""
    cols: Array
    """(cells,) int32, ascending within a row."""
    values: Array
    bins: Array
    """(cells,) int32 positions in the edges, `EXACT` or `CENSORED`. Empty if all are exact."""
    groups: Array
    """(rows, labellings) int32 positions among the effects."""
    weights: Array
    """(cells,) float32 divisors of the noise variances. Empty if all are 1."""
    shifts: Array = np.zeros(0)
    """(cells,) added to the means. Empty if all are 0."""


class RowModel(NamedTuple):
    mean: Array
    """(columns,)."""
    loadings: Array
    """(columns, padded factors)."""
    noise: Array
    """(columns,) variances."""
    effects: Array
    """(2, groups, columns) means and variances."""
    edges: Array
    tails: Array
    """(2, classes) multipliers of an exact cell's noise variance, and their probabilities."""
    usual: Array
    """(columns,) those that a complete row has exactly, with no noise but the column's."""
    complete: Array
    """(factors + 1 + columns, padded factors) that row's state at z = mean, then each ∂m/∂z_j."""


@inlined
def project(
    state: Array, loadings: Array, column: int, size: int, gain: Array
) -> tuple[float, float]:
    """The mean and the variance of a column's signal, with V·v left in `gain`."""
    width = loadings.shape[1]
    mean = variance = splat(state, 0.0)
    for at in range(0, width, lanes(state)):
        total, own = splat(state, 0.0), load(loadings, column * width + at)
        for k in range(size):
            weight = loadings[np.uint64(column), np.uint64(k)]
            total += load(state, k * width + at) * splat(state, weight)
        store(gain, at, total)
        mean += load(state, size * width + at) * own
        variance += total * own
    return simd.total(mean), max(simd.total(variance), 0.0)


@inlined
def add_row(target: Array, start: int, source: Array, first: int, width: int, scale: float) -> None:
    """target[start:] += scale × source[first:], for `width` numbers."""
    for at in range(0, width, lanes(target)):
        moved = load(source, first + at) * splat(target, scale)
        store(target, start + at, load(target, start + at) + moved)


@inlined
def _absorb(
    state: Array,
    gain: Array,
    size: int,
    signal: tuple[float, float],
    precision: float,
    pull: float,
) -> None:
    """Multiply the posterior by a site on the `signal` that `project` has just given."""
    width, damping = len(gain), 1 / max(1 + precision * signal[1], 1e-14)
    for at in range(0, width, lanes(state)):
        own = load(gain, at) * splat(state, damping)
        moved, last = own * splat(state, pull - precision * signal[0]), size * width + at
        store(state, last, load(state, last) + moved)
        own *= splat(state, precision)
        for k in range(size):
            moved = own * splat(state, gain[np.uint64(k)])
            store(state, k * width + at, load(state, k * width + at) - moved)


@inlined
def cavity(signal: tuple[float, float], precision: float, pull: float) -> tuple[float, float]:
    """The signal's mean and variance without the cell's own site."""
    widening = 1 / max(1 - precision * signal[1], 1e-12)
    return (signal[0] - pull * signal[1]) * widening, signal[1] * widening


@inlined
def _hazard(z: float) -> float:
    """φ(z) / (1 − Φ(z)) for z < 16, to nine digits, from the nearest entry of a table."""
    place = np.uint64(max(z + _REACH, 0.0) * _STEPS + 0.5)
    at, value = place / _STEPS - _REACH, _HAZARDS[place]
    gap, first = max(z, -_REACH) - at, value * (value - at)
    second = first * (2 * value - at) - value
    return float(value + gap * (first + gap * second / 2))


@inlined
def interval_slopes(low: float, high: float, variance: float) -> tuple[float, float, float]:
    """Of log P(low < z < high), z ~ N(0, variance): the slopes in both ends, and the curvature.

    The slope in the mean is minus the sum of the first two, and the second derivative is minus
    the third.
    """
    scale = 1 / math.sqrt(variance)
    a, b = low * scale, high * scale
    flipped = a + b < 0
    if flipped:
        a, b = -b, -a
    a, b = min(a, _REACH), b - max(a - _REACH, 0.0)
    at_a, at_b = _hazard(a), 0.0
    if b < _REACH + 8:
        ratio = math.exp((a - b) * (a + b) / 2)
        at_a /= 1 - ratio * at_a / _hazard(b)
        at_b = at_a * ratio
    curvature = min(
        max((at_a - at_b) ** 2 - max(a, -99.0) * at_a + min(b, 99.0) * at_b, 1e-12), 1.0
    )
    if flipped:
        at_a, at_b = at_b, at_a
    return -at_a * scale, at_b * scale, curvature / variance


@inlined
def _mixed_precision(gap: float, variance: float, noise: float, tails: Array, out: Array) -> float:
    """E[1 / Var(gap)] for a cell's gap from its cavity. Adds each class's probability to out[1]."""
    total = precision = 0.0
    for own in range(tails.shape[1]):
        inverse = 1 / (variance + noise * tails[0, own])
        energy = min(gap * gap * inverse / 2, 300.0)
        out[0, own] = tails[1, own] * math.sqrt(inverse)
        out[0, own] *= math.exp(-energy) if energy > 1e-3 else 1 - energy
        total, precision = total + out[0, own], precision + out[0, own] * inverse
    for own in range(tails.shape[1]):
        out[1, own] += out[0, own] / total
    return precision / total


@in_place
@helper
def centre_cells(cells: RowCells, model: RowModel, row: int, out: Array) -> None:
    """Write for each of the row's cells the ends of z − mean, equal if exact, and its noise."""
    first = cells.starts[row]
    for place in range(cells.starts[row + 1] - first):
        cell, own = np.uint64(first + place), np.uint64(place)
        column, low, high = np.uint64(cells.cols[cell]), cells.values[cell], cells.values[cell]
        shift, noise = model.mean[column], model.noise[column]
        if len(cells.weights):
            noise /= cells.weights[cell]
        if len(cells.shifts):
            shift += cells.shifts[cell]
        for labelling in range(cells.groups.shape[1]):
            group = np.uint64(cells.groups[row, labelling])
            shift += model.effects[0, group, column]
            noise += model.effects[1, group, column]
        if len(cells.bins) and cells.bins[cell] != EXACT:
            low = -np.inf
            if cells.bins[cell] != CENSORED:
                low, high = model.edges[cells.bins[cell]], model.edges[cells.bins[cell] + 1]
        out[own, 0], out[own, 1], out[own, 2] = low - shift, high - shift, noise


@in_place
@helper
def _take_exact(
    cols: Array, own: Array, model: RowModel, state: Array, gain: Array, sites: Array
) -> None:
    """The posterior given the exact cells: from the prior, or if quicker from a complete row's."""
    size, width, spared = len(state) - 1, len(gain), 0
    for column in range(len(model.usual)):
        spared -= model.usual[column]
    for cell in range(len(cols)):
        precision = (own[cell, 0] == own[cell, 1]) / own[cell, 2]
        sites[cell, 0], sites[cell, 1] = precision, own[cell, 0] * precision if precision else 0.0
        spared += 2 * (precision > 0 and model.usual[cols[cell]])
    for at in range(0, state.size, lanes(state)):
        store(state, at, load(model.complete, at) * splat(state, spared > 0))
    for k in range(0 if spared > 0 else size):
        state[k, k] = 1.0
    for cell in range(len(cols) if spared > 0 else 0):
        if sites[cell, 0] > 0:
            start = (size + 1 + cols[cell]) * width
            add_row(state, size * width, model.complete, start, width, own[cell, 0])
    cell = 0
    for column in range(len(model.usual)):
        precision = pull = 0.0
        if cell < len(cols) and cols[cell] == column:
            precision, pull, cell = sites[cell, 0], sites[cell, 1], cell + 1
        if spared > 0 and model.usual[column]:
            precision, pull = 0.0 if precision else -1 / model.noise[column], 0.0
        if precision:
            signal = project(state, model.loadings, column, size, gain)
            _absorb(state, gain, size, signal, precision, pull)


@in_place
@helper
def _set_outliers_aside(
    cols: Array, own: Array, model: RowModel, state: Array, gain: Array, sites: Array
) -> None:
    """The worst first, since one outlier makes all the cells of its row look wrong."""
    size, loadings = len(state) - 1, model.loadings
    fence = _SUSPECT**2 * (model.tails.shape[1] == 1)
    while True:
        worst, most = -1, _OUTLYING**2
        for cell in range(len(cols)):
            square, total = own[cell, 0] ** 2, own[cell, 2]
            if sites[cell, 0] == 0 or square < fence * total:
                continue
            for k in range(size):
                total += loadings[np.uint64(cols[cell]), np.uint64(k)] ** 2
            if square >= fence * total:
                signal = project(state, loadings, int(cols[cell]), size, gain)
                mean, variance = cavity(signal, sites[cell, 0], sites[cell, 1])
                score = (own[cell, 0] - mean) ** 2 / (variance + own[cell, 2])
                if score > most:
                    worst, most = cell, score
        if worst < 0:
            return
        signal = project(state, loadings, int(cols[worst]), size, gain)
        _absorb(state, gain, size, signal, -sites[worst, 0], -sites[worst, 1])
        sites[worst, 0] = sites[worst, 1] = 0.0


@in_place
@helper
def _refine_sites(
    cols: Array,
    own: Array,
    model: RowModel,
    state: Array,
    gain: Array,
    sites: Array,
    shares: Array,
    innovations: Array,
    exact: bool,
) -> None:
    """Passes of expectation propagation over the exact cells, or over the others."""
    size = len(state) - 1
    for turn in range(_PASSES):
        count = 0
        for cell in range(len(cols)):
            low, high, noise = own[cell, 0], own[cell, 1], own[cell, 2]
            if (low == high) != exact:
                continue
            signal = project(state, model.loadings, int(cols[cell]), size, gain)
            mean, variance = cavity(signal, sites[cell, 0], sites[cell, 1])
            if exact:
                curvature = _mixed_precision(low - mean, variance, noise, model.tails, shares)
                slope = curvature * (low - mean)
            else:
                lower, upper, curvature = interval_slopes(low - mean, high - mean, variance + noise)
                slope = -lower - upper
                if turn == 0:  # The cavity holds only earlier cells, so these are uncorrelated.
                    expected = curvature * (variance + noise)
                    excess = slope * slope * (variance + noise) - expected
                    innovations[0] += excess
                    innovations[1] += expected
                    innovations[2] += excess * excess
                    innovations[3] += expected * expected
            kept = max(1 - curvature * variance, curvature * noise)
            precision, pull = curvature / kept, (slope + curvature * mean) / kept
            _absorb(state, gain, size, signal, precision - sites[cell, 0], pull - sites[cell, 1])
            sites[cell, 0], sites[cell, 1], count = precision, pull, count + 1
        if count < 2:
            return


@in_place
@kernel
def condition_rows(
    cells: RowCells,
    model: RowModel,
    rows: Array,
    states: Array,
    sites: Array,
    distances: Array,
    innovations: Array,
    room: tuple[Array, Array, Array],
) -> None:
    """Write the states of `rows`, and the (their cells, 2) sites.

    `distances` (rows, 2) gets the exact cells' squared Mahalanobis distance, and their number.
    `innovations` (rows, 4) sums e, κ, e² and κ² over the others. With α the mean within its bin of
    a cell's standard score given the earlier cells, κ is 1 less its variance there, and e = α² − κ.
    `room` is (columns, 3), (padded factors,) and (2, classes), whose last row sums the classes'
    probabilities.
    """
    (own, gain, shares), size, width, done = room, states.shape[1] - 1, states.shape[2], 0
    for place in range(len(rows)):
        cols = cells.cols[cells.starts[rows[place]] : cells.starts[rows[place] + 1]]
        state, found, done = states[place], sites[done:], done + len(cols)
        centre_cells(cells, model, rows[place], own)
        _take_exact(cols, own, model, state, gain, found)
        _set_outliers_aside(cols, own, model, state, gain, found)
        if model.tails.shape[1] > 1:
            _refine_sites(cols, own, model, state, gain, found, shares, innovations[place], True)
        distance = count = 0.0
        for k in range(size):
            distance += state[size, k] ** 2
        for cell in range(len(cols)):
            if found[cell, 0] > 0:
                fitted, start = splat(state, 0.0), cols[cell] * width
                for at in range(0, width, lanes(state)):
                    fitted += load(state, size * width + at) * load(model.loadings, start + at)
                distance += found[cell, 0] * (own[cell, 0] - simd.total(fitted)) ** 2
                count += 1
        distances[place, 0], distances[place, 1] = distance, count
        if len(cells.bins):
            _refine_sites(cols, own, model, state, gain, found, shares, innovations[place], False)


@in_place
@kernel
def signal_moments(
    states: Array, loadings: Array, places: Array, cols: Array, gain: Array, out: Array
) -> None:
    """Write the (2, cells) means and variances of v·u for paired states and columns."""
    size = states.shape[1] - 1
    for cell in range(len(cols)):
        signal = project(states[places[cell]], loadings, cols[cell], size, gain)
        out[0, cell], out[1, cell] = signal


@in_place
@kernel
def signal_roots(
    states: Array, loadings: Array, places: Array, cols: Array, state: Array, out: Array
) -> None:
    """Write the (cells, factors) Lᵀv, where LLᵀ = V. `state` is room for one."""
    size, width = states.shape[1] - 1, states.shape[2]
    for cell in range(len(cols)):
        if cell == 0 or places[cell] != places[cell - 1]:
            for at in range(0, state.size, lanes(state)):
                store(state, at, load(states, places[cell] * state.size + at))
            for k in range(size):  # Cholesky by outer products, which leaves Lᵀ.
                scale = 1 / math.sqrt(state[k, k]) if state[k, k] > 1e-14 else 0.0
                add_row(state, k * width, state, k * width, width, scale - 1)
                for later in range(k + 1, size):
                    add_row(state, later * width, state, k * width, width, -state[k, later])
        for k in range(size):
            total = splat(state, 0.0)
            for at in range(0, width, lanes(state)):
                total += load(state, k * width + at) * load(loadings, cols[cell] * width + at)
            out[cell, k] = simd.total(total)
