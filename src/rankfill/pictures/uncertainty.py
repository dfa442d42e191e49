"""How far each pixel's estimate may be off.

An error's width is the deviation of the normal law with the same central 90% interval. The width
that noise leaves follows the effective rank of the pixel's groups. That of a hole is log-linear
in the detail around it and its distance from observed pixels, by quantile regression on observed
pixels that are hidden in the shapes of the holes. The constants were fitted on photographs.
"""

from functools import partial

import numpy as np
from scipy import ndimage
from scipy.special import expit

from rankfill.arrays import Array
from rankfill.pictures.strips import in_strips
from rankfill.threads import Threads

NORMAL_END = 1.6448536269514722
"""The upper end of the standard normal law's central 90% interval."""
HOLE_COEFFICIENTS = np.array([-0.47, 0.705, 0.2, 0.1, -0.435])
"""Of `hole_features`. They are the prior mean of a picture's own."""

_PRIOR_DEVIATIONS = np.array([0.3, 0.1, 0.1, 0.1, 0.1])
_NOISE_COEFFICIENTS = np.array([-0.31, 1.87, -3.3], np.float32)
_FAINT_NOISE_SHIFT = 0.33
_ODDS_POWER = 2.5
_LOST_DETAIL = 0.135
"""What denoising takes from the detail, as a share of the noise."""
_LOG_ERROR_DENSITY = 0.25
"""The density of log |error| at its 90% quantile."""
_DEPTH_TILT = 0.3
_USUAL_LOGS = np.array([-1.0, -1.4], np.float32)[:, None, None]
_REACH = 32
_HIDDEN_PIXELS = 12_000
_HIDDEN_SHARE = 0.05
_DENSE_HOLES = 0.25
_COPY_REACHES = (5, 10, 20, 40)


def noise_variances(ranks: Array, faint: bool, seen: float) -> Array:
    """The squared widths that unit noise leaves in the signal, where a share `seen` is observed."""
    logs = np.polyval(_NOISE_COEFFICIENTS, np.log(ranks + 0.1)) + _FAINT_NOISE_SHIFT * faint
    # Holes raise the odds of the variance that is left against that which is removed.
    variances, odds = np.exp(2 * logs), seen**-_ODDS_POWER
    return np.asarray(variances * odds / (1 + np.minimum(variances, 1) * (odds - 1)))


def hole_features(picture: Array, holes: Array, removed: Array, threads: Threads) -> Array:
    """(features, planes, height, width) for a filled picture of unit contrast.

    They are 1 and the logarithms of: the detail of nearby observed pixels, the slope of the fill,
    the distance to an observed pixel, and the share of neighbours that are observed. `removed` is
    the (planes,) noise that the picture was cleared of.
    """
    features = np.empty((len(HOLE_COEFFICIENTS), *picture.shape), np.float32)
    for at, noise in enumerate(removed.tolist()):
        measure = partial(_features, _LOST_DETAIL * noise)
        in_strips(features[:, at], measure, (picture[at], holes[at]), _REACH, threads)
    return features


def _features(lost: float, plane: Array, holes: Array) -> Array:
    def nearby(values: Array) -> Array:
        box = ndimage.uniform_filter
        return np.asarray(box(values, 5) + 0.05 * box(values, 15) + 0.002 * box(values, 41))

    seen = (~holes).astype(np.float32)
    # Far from any observed pixel, the detail is taken to be the picture's usual one.
    detail = (nearby(np.abs(plane - ndimage.uniform_filter(plane, 3)) * seen) + 4e-7) / (
        nearby(seen) + 1e-6
    )
    slope = np.hypot(ndimage.sobel(plane, 0), ndimage.sobel(plane, 1)) / 8
    depth = ndimage.distance_transform_cdt(holes).astype(np.float32)
    depth = np.clip(np.where(depth < 0, _REACH, depth), 1, _REACH)
    density = ndimage.gaussian_filter(seen, 0.8)
    sizes = [
        np.abs(detail) + lost + 1e-3,
        np.abs(ndimage.uniform_filter(slope, 3)) + 1e-3,
        depth,
        density + 0.02,
    ]
    features = np.stack([np.ones_like(plane), *map(np.log, sizes)])
    # A wide hole among detail tends to hide more of it, and one in a flat region less. Without
    # this, intervals would hold too often where the truth is flat and too seldom where it is not.
    features[1:3] += _DEPTH_TILT * np.minimum(features[3], 2) * (features[1:3] - _USUAL_LOGS)
    return features


def hidden_like(holes: Array, rng: np.random.Generator) -> tuple[Array, bool]:
    """A mask of observed pixels to hide, shaped like the holes, and whether all are single."""
    share = np.count_nonzero(holes) / holes.size
    seen = ~holes
    wanted = min(_HIDDEN_PIXELS * len(holes), _HIDDEN_SHARE * np.count_nonzero(seen))
    hidden, shapes = np.zeros_like(holes), holes
    if share > _DENSE_HOLES:
        # A copy of scattered holes this dense would leave far fewer neighbours than they have.
        # Single pixels stand for them, and only shapes too solid for chance are copied.
        rate = wanted / np.count_nonzero(seen)
        hidden = seen & (rng.random(holes.shape[1:], np.float32) < rate)
        side = int(min(np.ceil(np.sqrt(np.log(1e-9) / np.log(share))), _REACH))
        shapes = ndimage.grey_opening(holes, (1, side, side))
        wanted = np.count_nonzero(hidden) + wanted * np.count_nonzero(shapes) / holes.sum()

    height, width = holes.shape[1:]
    rows, cols = np.nonzero(shapes.any(axis=0))
    count = np.count_nonzero(hidden)
    for pick in rng.integers(len(rows), size=4000) if len(rows) else ():
        if count >= wanted:
            break
        for reach in _COPY_REACHES:  # Many small copies of thin shapes see more of the picture.
            top, left = max(0, rows[pick] - reach), max(0, cols[pick] - reach)
            shape = shapes[:, top : top + 2 * reach, left : left + 2 * reach]
            if shape.max(axis=0).mean() < 1 / 3:
                break
        row, col = rng.integers([height - shape.shape[1] + 1, width - shape.shape[2] + 1])
        place = np.s_[:, row : row + shape.shape[1], col : col + shape.shape[2]]
        added = shape & seen[place] & ~hidden[place]
        hidden[place] |= added
        count += np.count_nonzero(added)
    # No band gives up most of what it has.
    hidden &= (2 * hidden.sum((1, 2)) < seen.sum((1, 2)))[:, None, None]
    return hidden, not len(rows)


def fitted_coefficients(features: Array, errors: Array, noise: Array) -> Array:
    """The posterior mode of the coefficients, from (features, pixels) and (pixels,) of the rest.

    It solves the estimating equations of the regression of the errors' 90% quantile, with the
    indicator of a miss smoothed. An error's width is √(noise² + exp(2 · coefficients · features)).
    """
    if not len(errors):
        return HOLE_COEFFICIENTS
    features, log_errors = features.astype(np.float64), np.log(np.abs(errors) / NORMAL_END + 1e-12)
    weights = np.exp(-2 * features[3])  # Errors deep in a hole are much alike.
    # The prior is on the slopes, and on the width at the mean of the features.
    root = np.diag(1 / _PRIOR_DEVIATIONS)
    root[0] = features.mean(axis=1) / _PRIOR_DEVIATIONS[0]
    prior, coefficients = root.T @ root, HOLE_COEFFICIENTS.copy()
    gain = _LOG_ERROR_DENSITY / (0.9 * 0.1)
    information = gain * _LOG_ERROR_DENSITY * (features * weights) @ features.T + prior
    for _ in range(40):
        own = np.exp(2 * coefficients @ features)
        variances = own + noise**2
        misses = expit((log_errors - np.log(variances) / 2) / 0.05)
        score = gain * features @ (weights * own / variances * (misses - 0.1))
        step = np.linalg.solve(information, score - prior @ (coefficients - HOLE_COEFFICIENTS))
        coefficients += step / 2
    return coefficients
