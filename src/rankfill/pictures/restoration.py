"""The course of a picture's fit: fill the holes, remove the noise, and weigh the errors."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rankfill.arrays import Array
from rankfill.pictures import uncertainty
from rankfill.pictures.bands import contrast, detail_covariance, split_bands
from rankfill.pictures.interpolation import interpolated
from rankfill.pictures.noise import noise_level
from rankfill.pictures.passes import Passes
from rankfill.pictures.posterior import PicturePosterior

# Both in units of the picture's contrast, which includes the noise.
_LEAST_NOISE = 1e-3
_FAINT_NOISE = 0.55
_NOISE_TAIL, _HOLE_TAIL = 0.08, 0.17
_DEPTH_POWER = 1.2
"""The share of a hole's variance that is a pixel's own falls with this power of its depth."""


@dataclass(frozen=True)
class Restoration:
    posterior: PicturePosterior
    """Without a range."""
    rank: float
    """The mean effective rank of the groups."""
    hidden: int
    """The number of observed pixels on which the holes' intervals were calibrated."""


def restore(pixels: Array, noise: float | None, seed: int, passes: Passes) -> Restoration:
    """Fit (height, width, bands) pixels with NaN in the holes, and with `noise` if it is known."""
    planes, bands = split_bands(pixels)
    holes = np.isnan(planes)
    picture = interpolated(planes, holes, passes.threads)
    contrasts = contrast(picture)
    picture = picture / contrasts[:, None, None]
    bands = replace(bands, loadings=bands.loadings * contrasts)
    units = bands.loadings.max(axis=0)
    if noise is None:
        levels = _noise_levels(picture, holes, passes)
    else:
        levels = np.clip(noise / np.where(units > 0, units, np.inf), _LEAST_NOISE, 1 / _LEAST_NOISE)
    faint = bool(levels.mean() < _FAINT_NOISE)

    # Strong noise would drown the errors of hidden pixels, and the detail around the holes.
    coefficients, hidden = uncertainty.HOLE_COEFFICIENTS, 0
    if holes.any() and faint:
        picture, coefficients, hidden = _calibrated_fill(picture, holes, levels, seed, passes)
    elif holes.any():
        picture = passes.fill(picture, holes, levels)

    mixing, components = _components(picture, holes, levels, noise is None, passes)
    components, ranks = passes.denoise(components, holes.min(axis=0), faint)
    signal = _mixed(mixing, components)
    seen = 1 - np.count_nonzero(holes) / holes.size
    variances = _mixed(mixing**2, uncertainty.noise_variances(ranks, faint, seen))
    tails = np.full_like(variances, _NOISE_TAIL)
    coarseness = np.broadcast_to(1.2 / np.maximum(ranks[0], 2.5), variances.shape).copy()
    if holes.any():
        source, removed = (picture, 0 * levels) if faint else (signal, levels)
        features = uncertainty.hole_features(source, holes, removed, passes.threads)
        gaps = holes * np.exp(_mixed(2 * coefficients, features))
        # The errors of hidden pixels include what the noise around them adds.
        variances = np.maximum(variances, gaps) if hidden else variances + gaps
        shares = gaps / np.maximum(variances, 1e-30)
        tails += shares * (_HOLE_TAIL - _NOISE_TAIL)
        coarseness += shares * (1 - np.exp(-_DEPTH_POWER * features[3]) - coarseness)

    scale = float(units.max()) or 1.0
    loadings, ones = bands.loadings / scale, np.ones(len(bands.centres))
    posterior = PicturePosterior(
        bands.restored(signal),
        bands.copied(np.sqrt(variances), loadings.sum(axis=1)),
        bands.copied(tails, ones),
        bands.copied(coarseness, ones),
        scale,
        _error_loadings(loadings, signal),
        loadings @ mixing,
        -np.inf * ones,
        np.inf * ones,
        (1, 1),
        seed,
    )
    return Restoration(posterior, float(ranks[0].mean()), hidden)


def _mixed(weights: Array, planes: Array) -> Array:
    return np.tensordot(weights.astype(np.float32), planes, 1)


def _noise_levels(picture: Array, holes: Array, passes: Passes) -> Array:
    pairs = zip(picture, np.broadcast_to(holes, picture.shape), strict=True)
    return np.maximum(passes.threads.map(lambda pair: noise_level(*pair), pairs), _LEAST_NOISE)


def _calibrated_fill(
    picture: Array, holes: Array, levels: Array, seed: int, passes: Passes
) -> tuple[Array, Array, int]:
    """The fill, the coefficients of its widths, and the number of pixels that they rest on."""
    hidden, scattered = uncertainty.hidden_like(holes, np.random.default_rng([seed, 2]))
    unseen = holes | hidden
    filled = passes.fill(interpolated(picture, unseen, passes.threads), unseen, levels)
    features = uncertainty.hole_features(filled, unseen, 0 * levels, passes.threads)[:, hidden]
    errors, noise = filled[hidden] - picture[hidden], levels.repeat(hidden.sum(axis=(1, 2)))
    coefficients = uncertainty.fitted_coefficients(features, errors, noise)
    if scattered:  # A few more single holes did so little harm that one pass mends it.
        filled = passes.refill(np.where(hidden, picture, filled), holes, levels)
    else:
        filled = passes.fill(picture, holes, levels)
    return filled, coefficients, len(errors)


def _components(
    picture: Array, holes: Array, levels: Array, estimate: bool, passes: Passes
) -> tuple[Array, Array]:
    """A mixing matrix, and principal components with unit noise that it mixes into the picture."""
    _, axes = np.linalg.eigh(detail_covariance(picture) / np.outer(levels, levels))
    mixing = levels[:, None] * axes[:, ::-1]
    components = _mixed(np.linalg.inv(mixing), picture)
    incomplete = holes.max(axis=0)
    if estimate and len(picture) > 1 and 2 * np.mean(~incomplete) > np.mean(~holes):
        # A camera's noise is correlated between its bands, and so differs between components.
        own = _noise_levels(components, incomplete, passes)
        mixing, components = mixing * own, components / own.astype(np.float32)[:, None, None]
    return mixing, components


def _error_loadings(loadings: Array, signal: Array) -> Array:
    """Errors are lost detail, and are correlated between the bands as the detail is."""
    variances, axes = np.linalg.eigh(detail_covariance(signal))
    root = loadings @ (axes * np.sqrt(np.maximum(variances, 1e-12)))
    return np.asarray(root / np.maximum(np.linalg.norm(root, axis=1, keepdims=True), 1e-300))
