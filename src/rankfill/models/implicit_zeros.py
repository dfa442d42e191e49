"""A truncated SVD of a large sparse matrix whose absent entries are zeros.

Every cell is then observed, so a sampler would visit rows × columns of them. An SVD needs only
products with the stored ones. Rows and columns are first scaled by the roots of their totals, as in
correspondence analysis, which evens out the noise of counts. Each singular value is then shrunk by
how much of it reappears in held-out entries.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.errors import InputError
from rankfill.estimates.low_rank import ClippedEstimate, LowRankEstimate
from rankfill.linalg.factors import product_at
from rankfill.models.adaptive import Adaptive
from rankfill.models.base import Inference, Model, Task

_MOST_RANK = 64
_HELD_OUT = 0.1
_FAINTEST = 0.1


def infer_with_implicit_zeros(model: Model, task: Task) -> Inference:
    """What `Adaptive` does where the zeros are too many to list."""
    from scipy.optimize import isotonic_regression
    from scipy.sparse import coo_array

    cells, rng = task.observations, np.random.default_rng([task.settings.seed, 2])
    assert cells.holes is not None
    _check(model, task)
    scales = []
    for lines, size in zip((cells.rows, cells.cols), cells.shape, strict=True):
        totals = np.bincount(lines, np.abs(cells.values), size)
        # The mean total keeps lines with few entries from taking components of their own.
        scales.append(np.sqrt(totals + (totals.mean() or 1.0)))

    def scaled(rows: Array, cols: Array, values: Array) -> Any:
        return coo_array(
            (values / scales[0][rows] / scales[1][cols], (rows, cols)), cells.shape
        ).tocsr()

    hidden, given = rng.random(cells.count) < _HELD_OUT, getattr(model, "rank", None)
    shown, held = (scaled(cells.rows[k], cells.cols[k], cells.values[k]) for k in (~hidden, hidden))
    left, values, right = _svd(shown, max(1, _MOST_RANK if given is None else given), rng)
    found = np.einsum("ik,ik->k", left, held @ right) * (1 - _HELD_OUT) / _HELD_OUT
    ratios = found / np.where(values > 0, values, np.inf)
    shrinkage = isotonic_regression(ratios, increasing=False).x.clip(0, 1)
    rank = len(values) if given else max(1, int(np.count_nonzero(shrinkage > _FAINTEST)))

    whole = shown + held
    if len(cells.holes[0]):  # One step of EM: they take the first fit's values, not zero.
        fills = product_at(left * values * shrinkage, right, *cells.holes) / (1 - _HELD_OUT)
        whole = whole + coo_array((fills, cells.holes), cells.shape)
    left, values, right = _svd(whole, rank, rng)
    values = values * shrinkage[:rank]
    left, right = left * values * scales[0][:, None], right * scales[1][:, None]
    fitted = product_at(left, right, cells.rows, cells.cols)
    squares = cells.values @ (cells.values - 2 * fitted) + np.sum(
        (left.T @ left) * (right.T @ right)
    )

    typical = left.mean(axis=0)  # What a row that the fit never saw gets.
    estimate = LowRankEstimate(left - typical, right, np.zeros(len(left)), right @ typical)
    low, high = cells.values.min(), cells.values.max()
    return Inference(
        ClippedEstimate(
            estimate, 0.0 if low >= 0 else -np.inf, high if low == high > 0 else np.inf
        ),
        rank=rank,
        noise=float(np.sqrt(max(squares, 0) / cells.shape[0] / cells.shape[1])),
        spectrum=values,
        findings={"method": "a shrunken SVD without intervals, as the zeros are too many to list"},
    )


def _check(model: Model, task: Task) -> None:
    size = f"{task.observations.shape[0]:,} × {task.observations.shape[1]:,}"
    if not isinstance(model, Adaptive):
        raise InputError(
            f'With absent="zero", {type(model).__name__} would need all {size} cells. Use '
            "rf.Adaptive(), the default, which keeps them sparse."
        )
    if task.noise is not None or task.observations.declared or model.bounds not in ("auto", None):
        raise InputError(
            f'With absent="zero", a {size} matrix gets a truncated SVD, which takes no noise, '
            "types or bounds. Leave them out."
        )


def _svd(matrix: Any, rank: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """(rows, rank), (rank,) and (columns, rank), by Halko, Martinsson and Tropp's method."""
    from sklearn.utils.extmath import randomized_svd

    seed = int(rng.integers(2**31))
    left, values, right = randomized_svd(
        matrix, min(rank, *matrix.shape), n_iter=6, random_state=seed
    )
    return left, values, np.ascontiguousarray(right.T)
