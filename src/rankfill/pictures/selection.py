"""Whether patches predict held-out cells better than a low-rank matrix does."""

import numpy as np
from scipy import ndimage

from rankfill.arrays import Array
from rankfill.data.pictures import busiest
from rankfill.pictures.bands import contrast, split_bands
from rankfill.pictures.interpolation import interpolated
from rankfill.pictures.noise import noise_level
from rankfill.pictures.passes import Passes

_SIDE = 64
_FOLDS = 6
_FEWEST_CELLS = 120
_DECISIVE = 2.5
"""Standard errors."""
_MOST_RANK = 16
_ROUNDS = 6


def error_ratio(window: Array, seed: int, passes: Passes) -> float:
    """The patches' squared error over the low-rank model's, on cells held out of `window`.

    The cells come from the part with the most detail, fold after fold until one model leads.
    """
    planes, _ = split_bands(window[:, :, None])
    holes = np.isnan(planes)
    smooth = interpolated(planes, holes, passes.threads)
    blurred = [ndimage.uniform_filter(smooth[0], size) for size in (3, 9)]
    energy = (blurred[0] - blurred[1]) ** 2 * ~holes[0]
    top = busiest(energy.sum(axis=1), _SIDE)
    left = busiest(energy[top : top + _SIDE].sum(axis=0), _SIDE)
    part = np.s_[:, top : top + _SIDE, left : left + _SIDE]
    if np.count_nonzero(~holes[part]) < _FEWEST_CELLS:
        return np.inf
    planes = planes / contrast(smooth[part])[0]
    noise = np.array([noise_level(planes[part][0], holes[part][0])])
    folds = np.full(holes.shape, -1)
    folds[part] = np.random.default_rng([seed, 3]).integers(_FOLDS, size=holes[part].shape)

    squares = np.empty((2, 0))
    for fold in range(_FOLDS):
        held = (folds == fold) & ~holes
        unseen, actual = holes | held, planes[held]
        guess = interpolated(planes, unseen, passes.threads)
        own = passes.fill(guess[part], unseen[part], noise, quick=True)[held[part]] - actual
        rival = _low_rank_errors(guess[0].astype(np.float64), ~unseen[0], held[0], actual)
        squares = np.hstack([squares, np.array([own, rival]) ** 2])
        gains = squares[1] - squares[0]
        if abs(gains.sum()) > _DECISIVE * np.linalg.norm(gains):
            break
    return float(squares[0].sum() / max(squares[1].sum(), 1e-30))


def _low_rank_errors(guess: Array, seen: Array, held: Array, actual: Array) -> Array:
    """Of alternating ridge regressions, with the residuals interpolated along the better axis."""
    rank, weights = min(_MOST_RANK, min(guess.shape) // 2), seen.astype(np.float64)
    left, values, right = np.linalg.svd(guess, full_matrices=False)
    fit, values, right = (
        (left[:, :rank] * values[:rank]) @ right[:rank],
        values[:rank],
        right[:rank].T,
    )
    errors = []
    for _ in range(_ROUNDS):
        # Each factor's prior variance is its own mean square, and the noise is the held-out error.
        noise = np.mean((fit[held] - actual) ** 2) + 1e-12
        ridges = noise / np.maximum(values**2, 1e-12)
        left, _ = np.linalg.qr(_regressed(guess, weights, right, len(guess) * ridges))
        scores = _regressed(guess.T, weights.T, left, guess.shape[1] * ridges)
        fit = left @ scores.T
        right, values, _ = np.linalg.svd(scores, full_matrices=False)

    for axis in (0, 1):
        nearby = ndimage.gaussian_filter1d(weights * (guess - fit), 0.7, axis)
        nearby /= ndimage.gaussian_filter1d(weights, 0.7, axis) + 0.02
        rest, extra = actual - fit[held], nearby[held]
        errors.append(rest - extra * (extra @ rest) / (extra @ extra + 1e-30))
    return np.asarray(min(errors, key=np.linalg.norm))


def _regressed(matrix: Array, weights: Array, basis: Array, ridges: Array) -> Array:
    """(rows, rank) coefficients of each row's observed cells on the (columns, rank) basis."""
    rank = basis.shape[1]
    products = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    grams = (weights @ products).reshape(-1, rank, rank) + np.diag(ridges)
    return np.linalg.solve(grams, ((weights * matrix) @ basis)[:, :, None])[:, :, 0]
