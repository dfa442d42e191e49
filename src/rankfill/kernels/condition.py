"""The posterior of one row's factors given its own cells, by expectation propagation.

A row is z_j = v_j·u + noise_j with u ~ N(0, I). Its posterior N(m, SSᵀ) takes in one cell at a time
by Potter's square-root update. A cell known only by an interval is replaced by the normal site that
matches its moments (Minka, 2001).
"""

import math

import numpy as np

from rankfill.arrays import Array
from rankfill.kernels import simd
from rankfill.kernels.compile import helper, kernel
from rankfill.kernels.simd import lanes, load, splat, store

_PASSES = 3
_OUTLYING = 6.0
"""A cell this many deviations from what the rest of its row says is set aside, if it is suspect."""


@helper
def _project(root: Array, loadings: Array, column: int, size: int, out: Array) -> None:
    """out = (Sᵀv, v·m), where `root` holds S with m as column `size`."""
    width = root.shape[1]
    for at in range(0, width, lanes(root)):
        total = splat(root, 0.0)
        for k in range(size):
            total += load(root, k * width + at) * splat(root, loadings[column, np.uint64(k)])
        store(out, at, total)


@helper
def _variance(projected: Array, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += projected[np.uint64(k)] ** 2
    return total


@helper
def _absorb(
    root: Array, projected: Array, size: int, precision: float, pull: float, step: Array
) -> None:
    """Multiply the posterior by exp(pull·s − precision·s²/2), for the projected signal s."""
    width, growth = root.shape[1], max(1 + precision * _variance(projected, size), 1e-12)
    for k in range(size):
        step[np.uint64(k)] = -precision / (growth + math.sqrt(growth)) * projected[np.uint64(k)]
    step[size], projected[size] = (pull - precision * projected[size]) / growth, 0
    for k in range(size):
        gain = splat(root, 0.0)
        for at in range(0, width, lanes(root)):
            gain += load(root, k * width + at) * load(projected, at)
        gain = splat(root, simd.total(gain))
        for at in range(0, width, lanes(root)):
            store(root, k * width + at, load(root, k * width + at) + gain * load(step, at))


@helper
def _site(
    low: float, high: float, mean: float, variance: float, noise: float
) -> tuple[float, float]:
    """The precision and pull that give N(mean, variance) the moments it has given z's interval."""
    spread = math.sqrt(variance + noise)
    a, b, sign = (low - mean) / spread, (high - mean) / spread, 1.0
    if a + b < 0:
        a, b, sign = -b, -a, -1.0
    a, b = max(min(a, 8.0), -30.0), min(b - max(a - 8.0, 0.0), 30.0)
    mass = (math.erfc(a / math.sqrt(2)) - math.erfc(b / math.sqrt(2))) * math.sqrt(math.pi / 2)
    at_a, at_b = math.exp(-a * a / 2) / mass, math.exp(-b * b / 2) / mass
    curvature = min(max((at_a - at_b) ** 2 - a * at_a + b * at_b, 0.0), 1.0) / spread**2
    kept = 1 - curvature * variance
    return curvature / kept, (sign * (at_a - at_b) / spread + curvature * mean) / kept


@kernel
def condition_rows(
    starts: Array,
    cols: Array,
    cells: Array,
    loadings: Array,
    rows: Array,
    wanted: Array,
    root: Array,
    out: Array,
    distances: Array,
) -> None:
    """Answer for the paired `rows` and `wanted` columns, which are sorted by row.

    `cells` is (cells, 4): the ends of z's interval, equal if it is known, its noise variance, and
    whether it is suspect. `root` is room for (size + 2, padded size + 1) numbers. Each line of
    `out` gets Sᵀv and v·m; of `distances`, the squared Mahalanobis distance and its count of cells.
    """
    size = loadings.shape[1]
    projected, step = root[size], root[size + 1]
    sites = np.empty((len(loadings), 2))
    distance = count = 0.0
    for query in range(len(rows)):
        first, stop = starts[rows[query]], starts[rows[query] + 1]
        fresh = query == 0 or rows[query] != rows[query - 1]
        for cell in range(first, stop if fresh else first):
            known = cells[cell, 0] == cells[cell, 1]
            sites[cell - first, 0] = known / cells[cell, 2]
            sites[cell - first, 1] = cells[cell, 0] / cells[cell, 2] if known else 0.0
        redo = fresh
        while redo:
            for k in range(size + 2):
                for at in range(root.shape[1]):
                    root[k, at] = k == at and k < size
            distance = count = 0.0
            for cell in range(first, stop):
                if sites[cell - first, 0] > 0:
                    _project(root, loadings, cols[cell], size, projected)
                    total = _variance(projected, size) + cells[cell, 2]
                    distance, count = (
                        distance + (cells[cell, 0] - projected[size]) ** 2 / total,
                        count + 1,
                    )
                    _absorb(
                        root, projected, size, sites[cell - first, 0], sites[cell - first, 1], step
                    )
            worst, most = -1, _OUTLYING**2
            for cell in range(first, stop):
                if cells[cell, 3] and sites[cell - first, 0] > 0:
                    _project(root, loadings, cols[cell], size, projected)
                    left = max(cells[cell, 2] - _variance(projected, size), 1e-12 * cells[cell, 2])
                    score = (cells[cell, 0] - projected[size]) ** 2 / left
                    if score > most:
                        worst, most = cell, score
            redo = worst >= 0
            if redo:
                sites[worst - first, 0] = 0
        for _ in range(_PASSES if fresh else 0):
            for cell in range(first, stop):
                if cells[cell, 0] < cells[cell, 1]:
                    _project(root, loadings, cols[cell], size, projected)
                    variance, old, old_pull = (
                        _variance(projected, size),
                        sites[cell - first, 0],
                        sites[cell - first, 1],
                    )
                    kept = max(1 - old * variance, 1e-9)
                    mean = (projected[size] - old_pull * variance) / kept
                    new, pull = _site(
                        cells[cell, 0], cells[cell, 1], mean, variance / kept, cells[cell, 2]
                    )
                    _absorb(root, projected, size, new - old, pull - old_pull, step)
                    sites[cell - first, 0], sites[cell - first, 1] = new, pull
        _project(root, loadings, wanted[query], size, projected)
        for k in range(size + 1):
            out[query, k] = projected[k]
        distances[query, 0], distances[query, 1] = distance, count
