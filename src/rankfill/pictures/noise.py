"""The level of white noise in a picture with any pattern of holes.

Around each of many places, the nearest observed pixels are taken as a Gaussian field with a power
variogram, whose scale is the place's own, plus white noise, whose variance all places share. Both
are fitted by restricted maximum likelihood. Flat places then decide the noise.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import helmert

from rankfill.arrays import Array

_PIXELS = 37
_PLACES = 2000
_PLACES_WITH_HOLES = 400
_POWER = 1.25
_ROUNDS = 30


def noise_level(plane: Array, holes: Array) -> float:
    """The noise's standard deviation in a (height, width) plane, or 0 if nothing shows it."""
    values, offsets = _neighbourhoods(plane, holes)
    if not len(values):
        return 0.0
    squares, spectrum = _whitened(values, offsets)
    noise, scales = float(np.median(squares[:, 0])), np.mean(squares / spectrum, axis=1)[:, None]
    for _ in range(_ROUNDS):
        weights = (scales * spectrum + noise + 1e-30) ** -1.0
        scales *= _ratio(spectrum * weights, squares * weights, axis=1)[:, None]
        weights = (scales * spectrum + noise + 1e-30) ** -1.0
        noise *= float(_ratio(weights, squares * weights, axis=None))
    return float(np.sqrt(noise))


def _ratio(weights: Array, standardised: Array, axis: int | None) -> Array:
    """The factor of the multiplicative update of a variance component."""
    return np.asarray(np.sum(weights * standardised, axis) / np.sum(weights, axis))


def _neighbourhoods(plane: Array, holes: Array) -> tuple[Array, Array]:
    """(places, pixels) values, and their positions as complex numbers."""
    seen = 1 - np.count_nonzero(holes) / holes.size
    side = min(int(np.sqrt(1.25 * _PIXELS / seen + 40 * (seen < 1))) + 1, 48, *plane.shape)
    count = min(_PIXELS, int(0.8 * seen * side**2))
    if count < 4:
        return np.empty((0, 0)), np.empty((0, 0))
    places = _PLACES if seen > 0.99 else _PLACES_WITH_HOLES
    stride = max(5, int(np.sqrt(plane.size / places)))
    values, missing = (
        sliding_window_view(array, (side, side))[::stride, ::stride].reshape(-1, side**2)
        for array in (plane, holes)
    )
    rows, cols = np.divmod(np.arange(side**2), side)
    offsets = rows - side // 2 + 1j * (cols - side // 2)
    nearest = np.argsort(np.abs(offsets) + 2 * side * missing, axis=1, kind="stable")[:, :count]
    values = np.take_along_axis(values, nearest, axis=1).astype(np.float64)
    # A saturated or painted region has no noise, and says nothing about that of the rest.
    ordered = np.sort(values, axis=1)
    usable = (ordered[:, 0] < ordered[:, count // 4]) & (
        ordered[:, -1 - count // 4] < ordered[:, -1]
    )
    usable &= np.count_nonzero(~missing, axis=1) >= count
    return values[usable], offsets[nearest[usable]]


def _whitened(values: Array, offsets: Array) -> tuple[Array, Array]:
    """(places, pixels − 1) squares of independent contrasts, and the field's variance in each."""
    contrasts = helmert(values.shape[1])
    patterns, of_place = np.unique(offsets, axis=0, return_inverse=True)
    variogram = np.abs(patterns[:, :, None] - patterns[:, None, :]) ** _POWER
    spectrum, bases = np.linalg.eigh(-contrasts @ variogram @ contrasts.T)
    coefficients = ((values @ contrasts.T)[:, None, :] @ bases[of_place])[:, 0]
    return coefficients**2, spectrum[of_place]
