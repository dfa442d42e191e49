"""Normal mixtures conditioned on each row's observed entries, one component to a vector lane.

With precision Λ and d = x − μ, the holes h of a row have covariance S = Λ_hh⁻¹ and mean
μ_h − S·Λ_ho·d_o. Components are the last axis of every float32 array, padded to whole vectors. The
components `bounds[m]:bounds[m + 1]` make up mixture m, which belongs to family `families[m]`.
A table has NaN in its holes, and a column's entries are observed or missing together.
"""

import math

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels import simd
from rankfill.kernels.compile import helper, in_place, kernel
from rankfill.kernels.simd import load, splat, store

_NEGLIGIBLE = -12.0
"""The log of a responsibility that is taken to be zero."""
_TEMPERING = 0.7
"""Normal tails make responsibilities too sure, so they are raised to this power."""


@in_place
@helper
def _invert(matrix: Array, size: int, scores: Array, spare: Array) -> None:
    """Invert the leading (size, size, components) block, and take ½·log det from `scores`.

    Goodnight's sweep operator, on the lower triangle. `spare` has room for size + 1 vectors.
    """
    count, step = len(scores), simd.lanes(matrix)
    zero, one, down = splat(matrix, 0.0), splat(matrix, 1.0), size * count
    for lane in range(0, count, step):
        product = one
        for k in range(size):
            for a in range(size):
                at = max(a, k) * down + min(a, k) * count + lane
                store(spare, a * step, load(matrix, at))
                store(matrix, at, zero)
            pivot = simd.maximum(load(spare, k * step), splat(matrix, 1e-5))
            store(spare, k * step, zero - one)
            inverse, product = one / pivot, product * simd.sqrt(pivot)
            for a in range(size):
                factor, at = load(spare, a * step) * inverse, a * down + lane
                for b in range(a + 1):
                    store(matrix, at, load(matrix, at) - factor * load(spare, b * step))
                    at += count
            if k % 14 == 13 or k == size - 1:  # More factors could overflow.
                store(spare, 0, product)
                product = one
                for each in range(step):
                    scores[lane + each] -= math.log(spare[each])
        for a in range(size):
            for b in range(a + 1):
                entry = zero - load(matrix, a * down + b * count + lane)
                store(matrix, a * down + b * count + lane, entry)
                store(matrix, b * down + a * count + lane, entry)


@helper
def _room(lines: int, count: int) -> Array:
    return np.empty((lines, count), np.float32)


@kernel
def invert(matrices: Array, size: int, scores: Array) -> None:
    """Invert (size², components) covariances in place, and take ½·log det from `scores`."""
    _invert(matrices, size, scores, np.empty((size + 1) * 16, np.float32))


@in_place
@helper
def _condition(
    means: Array,
    precisions: Array,
    row: Array,
    holes: Array,
    gaps: Array,
    spare: Array,
    pulls: Array,
    covariance: Array,
    fills: Array,
    scores: Array,
) -> int:
    """List the row's holes and write their moments; add its log density to `scores`.

    `pulls` is left holding Λ·d, with d = 0 in the holes. Returns the number of holes.
    """
    width, count = means.shape
    size, step, zero = 0, simd.lanes(means), splat(means, 0.0)
    for a in range(width):
        missing = math.isnan(row[a])
        holes[size] = a
        size += missing
        for at in range(a * count, (a + 1) * count, step):
            store(gaps, at, zero if missing else splat(means, row[a]) - load(means, at))
    for a in range(width):
        for lane in range(0, count, step):
            line, even, odd = a * width * count + lane, zero, zero
            for b in range(0, (width - 1) * count, 2 * count):
                even += load(precisions, line + b) * load(gaps, b + lane)
                odd += load(precisions, line + b + count) * load(gaps, b + count + lane)
            if width % 2:
                b = (width - 1) * count
                even += load(precisions, line + b) * load(gaps, b + lane)
            store(pulls, a * count + lane, even + odd)
    for a in range(size):
        for b in range(a + 1):
            source, target = (holes[a] * width + holes[b]) * count, (a * size + b) * count
            for lane in range(0, count, step):
                store(covariance, target + lane, load(precisions, source + lane))
    _invert(covariance, size, scores, spare)
    for lane in range(0, count, step):
        distance = zero
        for a in range(lane, width * count, count):
            distance += load(gaps, a) * load(pulls, a)
        for a in range(size):
            move = zero
            for b in range(size):
                move += load(covariance, (a * size + b) * count + lane) * load(
                    pulls, holes[b] * count + lane
                )
            distance -= move * load(pulls, holes[a] * count + lane)
            store(fills, a * count + lane, load(means, holes[a] * count + lane) - move)
        store(scores, lane, load(scores, lane) - splat(means, 0.5) * distance)
    return size


@in_place
@helper
def _responsibilities(scores: Array, bounds: Array, families: Array, out: Array) -> None:
    """(1 + families, components): weights over all mixtures alike, then within each family."""
    members = len(families)
    for member in range(members):
        first, stop = np.uint64(bounds[member]), np.uint64(bounds[member + 1])
        best, total, peers = scores[first], np.float32(0), 0
        for lane in range(first, stop):
            best = max(best, scores[lane])
        for lane in range(first, stop):
            gap = (scores[lane] - best) * np.float32(_TEMPERING)
            out[0, lane] = math.exp(gap) if gap > _NEGLIGIBLE else 0
            total += out[0, lane]
        for other in range(members):
            peers += families[other] == families[member]
        own = np.uint64(1 + families[member])
        within, overall = np.float32(1 / (total * peers)), np.float32(1 / (total * members))
        for lane in range(first, stop):
            out[own, lane] = out[0, lane] * within
            out[0, lane] *= overall


@in_place
@helper
def _average(weights: Array, line: int, values: Array, at: int) -> float:
    count, total = weights.shape[1], splat(weights, 0.0)
    for lane in range(0, count, simd.lanes(weights)):
        total += load(weights, line * count + lane) * load(values, at + lane)
    return float(simd.total(total))


@in_place
@helper
def _moments(weights: Array, means: Array, at: int, variances: Array, to: int, out: Array) -> None:
    """Write each family's mean and variance of one entry to (2, families) `out`."""
    count = weights.shape[1]
    for family in range(out.shape[1]):
        out[0, family] = _average(weights, 1 + family, means, at)
        centre, total = splat(weights, out[0, family]), splat(weights, 0.0)
        for lane in range(0, count, simd.lanes(weights)):
            gap = load(means, at + lane) - centre
            total += load(weights, (1 + family) * count + lane) * (
                gap * gap + load(variances, to + lane)
            )
        out[1, family] = simd.total(total)


@kernel
def condition(
    means: Array, precisions: Array, offsets: Array, table: Array, starts: Array
) -> tuple[Array, Array, Array, Array]:
    """Each row's log densities, and its holes' means and covariances, under every component.

    Rows are stacked: row i owns lines `starts[0, i]:` of the means and `starts[1, i]:` of the
    covariances. Also returns (rows, entries, components) Λ·d if there is a third line of `starts`.
    """
    width, count = means.shape
    scores, holes = np.empty((len(table), count), np.float32), np.empty(width + 1, np.int64)
    fills, covariances = _room(starts[0, -1], count), _room(starts[1, -1], count)
    pulls = _room((len(table) if len(starts) > 2 else 1) * width, count)
    gaps, spare = _room(width, count), np.empty((width + 1) * 16, np.float32)
    for row in range(len(table)):
        for lane in range(count):
            scores[row, lane] = offsets[lane]
        _condition(
            means,
            precisions,
            table[row],
            holes,
            gaps,
            spare,
            pulls[row * width * (len(starts) > 2) :],
            covariances[starts[1, row] :],
            fills[starts[0, row] :],
            scores[row],
        )
    return scores, fills, covariances, pulls


@kernel
def accumulate(
    table: Array,
    starts: Array,
    scores: Array,
    fills: Array,
    covariances: Array,
    bounds: Array,
    folds: Array,
    sums: Array,
) -> None:
    """The E step: add each row's expected (x, 1)·(x, 1)ᵀ to its likeliest component's `sums`.

    `sums` is (folds, components, entries + 1, the same padded to whole vectors).
    """
    width, padded = table.shape[1], sums.shape[3]
    full, holes = np.zeros(padded, np.float32), np.empty(width, np.int64)
    full[width] = 1
    for row in range(len(table)):
        size = 0
        for a in range(width):
            full[a], holes[size] = table[row, a], a
            size += math.isnan(table[row, a])
        for member in range(len(bounds) - 1):
            best = bounds[member]
            for lane in range(best + 1, bounds[member + 1]):
                best = lane if scores[row, lane] > scores[row, best] else best
            own = sums[folds[row], best]
            for a in range(size):
                full[holes[a]] = fills[starts[0, row] + a, best]
                for b in range(size):
                    own[holes[a], holes[b]] += covariances[starts[1, row] + a * size + b, best]
            for a in range(width + 1):
                factor = splat(full, full[a])
                for b in range(0, padded, simd.lanes(full)):
                    store(own, a * padded + b, load(own, a * padded + b) + factor * load(full, b))


@kernel
def leave_columns_out(
    means: Array,
    precisions: Array,
    bounds: Array,
    families: Array,
    edges: Array,
    table: Array,
    starts: Array,
    scores: Array,
    fills: Array,
    covariances: Array,
    pulls: Array,
    moments: Array,
    others: Array,
) -> None:
    """For every column in turn, what a row's other observed cells say, by a downdate.

    Column j has the entries J = `edges[j]:edges[j + 1]`. With B = S·Λ_hJ, they have precision
    P = Λ_JJ − Λ_Jh·B and residual e = P⁻¹·(Λ·d)_J, and the holes' means move by B·e. Writes
    (rows, entries, 2, families) `moments` of the column and (columns, holes) means of the `others`.
    """
    width, count = means.shape
    step, zero, longest = simd.lanes(means), splat(means, 0.0), 0
    for column in range(len(edges) - 1):  # Array expressions would take seconds to compile.
        longest = max(longest, edges[column + 1] - edges[column])
    weights = np.zeros((1 + moments.shape[3], count), np.float32)
    slopes = _room(longest * width, count)
    inner = _room(longest * longest, count)
    sides, own = _room(longest, count), _room(longest, count)
    moved, holes = _room(width, count), np.empty(width, np.int64)
    score, spare = np.empty(count, np.float32), np.empty((longest + 1) * 16, np.float32)
    for row in range(len(table)):
        size, hole, square = 0, starts[0, row], starts[1, row]
        for a in range(width):
            holes[size] = a
            size += math.isnan(table[row, a])
        _responsibilities(scores[row], bounds, families, weights)
        for a in range(size):
            at, to = (hole + a) * count, (square + a * size + a) * count
            _moments(weights, fills, at, covariances, to, moments[row, holes[a]])
            average = _average(weights, 0, fills, at)
            for column in range(len(others)):
                others[column, hole + a] = average
        for column in range(len(edges) - 1):
            first, length = edges[column], edges[column + 1] - edges[column]
            if length == 0 or math.isnan(table[row, first]):
                continue
            for lane in range(0, count, step):
                store(score, lane, load(scores, row * count + lane))
                for k in range(length):
                    line = (first + k) * width * count + lane
                    side = load(pulls, (row * width + first + k) * count + lane)
                    for a in range(size):
                        slope, at = zero, (square + a * size) * count + lane
                        for b in range(size):
                            slope += load(covariances, at + b * count) * load(
                                precisions, line + holes[b] * count
                            )
                        store(slopes, (k * width + a) * count + lane, slope)
                        side += load(precisions, line + holes[a] * count) * (
                            load(fills, (hole + a) * count + lane)
                            - load(means, holes[a] * count + lane)
                        )
                    store(sides, k * count + lane, side)
                    for m in range(k + 1):
                        entry = load(precisions, line + (first + m) * count)
                        for a in range(size):
                            entry -= load(precisions, line + holes[a] * count) * load(
                                slopes, (m * width + a) * count + lane
                            )
                        store(inner, (k * length + m) * count + lane, entry)
            _invert(inner, length, score, spare)
            for lane in range(0, count, step):
                for a in range(size):
                    store(moved, a * count + lane, load(fills, (hole + a) * count + lane))
                for k in range(length):
                    residual = zero
                    for m in range(length):
                        residual += load(inner, (k * length + m) * count + lane) * load(
                            sides, m * count + lane
                        )
                    store(own, k * count + lane, splat(means, table[row, first + k]) - residual)
                    gain = splat(means, 0.5) * residual * load(sides, k * count + lane)
                    store(score, lane, load(score, lane) + gain)
                    for a in range(size):
                        move = load(slopes, (k * width + a) * count + lane) * residual
                        store(moved, a * count + lane, load(moved, a * count + lane) + move)
            _responsibilities(score, bounds, families, weights)
            for k in range(length):
                to = (k * length + k) * count
                _moments(weights, own, k * count, inner, to, moments[row, first + k])
            for a in range(size):
                others[column, hole + a] = _average(weights, 0, moved, a * count)


@kernel
def predict(
    bounds: Array,
    families: Array,
    places: Array,
    tables: Array,
    starts: Array,
    scores: Array,
    fills: Array,
    covariances: Array,
    rows: Array,
    first: int,
    moments: Array,
    filled: Array,
) -> None:
    """Describe one column's holes, whose entries start at `first`, in copies of the table.

    `tables`, `scores` and `fills` have a leading axis of copies, and `places` is each entry's place
    among its row's holes. For each copy and each of `rows` this writes (length, 2, families)
    `moments`, and the row with means in its holes to `filled`.
    """
    count = scores.shape[2]
    weights = np.zeros((1 + moments.shape[3], count), np.float32)
    for place, row in enumerate(rows):
        size = starts[0, row + 1] - starts[0, row]
        for copy in range(len(tables)):
            _responsibilities(scores[copy, row], bounds, families, weights)
            out = copy * len(rows) + place
            for entry in range(tables.shape[2]):
                filled[out, entry] = tables[copy, row, entry]
                if math.isnan(filled[out, entry]):
                    a = places[row, entry]
                    at = (copy * fills.shape[1] + starts[0, row] + a) * count
                    filled[out, entry] = _average(weights, 0, fills, at)
                    if 0 <= entry - first < moments.shape[1]:
                        to = (starts[1, row] + a * size + a) * count
                        _moments(weights, fills, at, covariances, to, moments[out, entry - first])


@kernel
def observe(
    places: Array,
    tables: Array,
    starts: Array,
    scores: Array,
    fills: Array,
    covariances: Array,
    rows: Array,
    first: int,
    values: Array,
) -> None:
    """Condition the copies on (copies, rows, length) `values` of the entries from `first` on."""
    count, step = scores.shape[2], simd.lanes(scores)
    logs, rest = np.empty(count, np.float32), np.empty(tables.shape[2] + 1, np.int64)
    for place, row in enumerate(rows):
        size = starts[0, row + 1] - starts[0, row]
        for k in range(values.shape[2]):
            for copy in range(len(tables)):
                tables[copy, row, first + k] = values[copy, place, k]
            left, a = 0, places[row, first + k]
            for entry in range(tables.shape[2]):
                rest[left] = places[row, entry] * count
                left += math.isnan(tables[0, row, entry])
            if left < values.shape[2] - k:
                continue  # No other column is left to inform.
            own = starts[1, row] + a * size
            for lane in range(count):
                covariances[own + a, lane] = max(covariances[own + a, lane], 1e-6)
                logs[lane] = math.log(covariances[own + a, lane])
            for lane in range(0, count, step):
                line = own * count + lane
                inverse = splat(logs, 1.0) / load(covariances, line + a * count)
                for copy in range(len(tables)):
                    at = (copy * fills.shape[1] + starts[0, row]) * count + lane
                    gap = splat(logs, values[copy, place, k]) - load(fills, at + a * count)
                    pull, to = gap * inverse, (copy * scores.shape[1] + row) * count + lane
                    loss = splat(logs, 0.5) * (gap * pull + load(logs, lane))
                    store(scores, to, load(scores, to) - loss)
                    for b in range(left):
                        move = pull * load(covariances, line + rest[b])
                        store(fills, at + rest[b], load(fills, at + rest[b]) + move)
                for b in range(left):
                    slope = load(covariances, line + rest[b]) * inverse
                    at = starts[1, row] * count + rest[b] * size + lane
                    for c in range(left):
                        drop = slope * load(covariances, line + rest[c])
                        store(covariances, at + rest[c], load(covariances, at + rest[c]) - drop)
