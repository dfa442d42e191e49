"""From a picture's bands to the planes that are modelled, and back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from rankfill.arrays import Array

_SAMPLE_PIXELS = 2**16


@dataclass(frozen=True)
class Bands:
    """Band b is centres[b] + Σ loadings[b, p] · plane p.

    Copies of a band share its plane. A constant or empty band has none.
    """

    centres: Array
    loadings: Array

    def restored(self, planes: Array) -> Array:
        """(height, width, bands) float64."""
        return np.asarray(self.centres + np.tensordot(planes, self.loadings, (0, 1)))

    def copied(self, maps: Array, weights: Array) -> Array:
        """(height, width, bands) float32: each band's plane of `maps`, times its weight."""
        own = maps[(self.loadings != 0).argmax(axis=1)]
        return np.asarray(np.moveaxis(own, 0, 2) * weights.astype(np.float32), order="C")


def split_bands(pixels: Array) -> tuple[Array, Bands]:
    """Planes within ±1 and their `Bands`, from (height, width, bands) with NaN in the holes."""
    count = pixels.shape[2]
    centres, loadings = np.full(count, np.nan), np.zeros((count, count))
    planes: list[Array] = []
    places: dict[int, int] = {}
    for at, band in enumerate(np.moveaxis(pixels, 2, 0)):
        seen = band[~np.isnan(band)]
        if not len(seen):
            continue
        centres[at] = np.median(seen[:: 1 + len(seen) // _SAMPLE_PIXELS])
        reach = max(seen.max() - centres[at], centres[at] - seen.min())
        if reach > 0:
            plane = ((band - centres[at]) / reach).astype(np.float32)
            place = places.setdefault(hash(plane.tobytes()), len(planes))
            loadings[at, place] = reach
            if place == len(planes):
                planes.append(plane)
    if not planes:
        planes.append(np.zeros(pixels.shape[:2], np.float32))
    return np.array(planes), Bands(centres, loadings[:, : len(planes)])


def detail(planes: Array) -> Array:
    """(planes, pixels) differences from the local mean, in evenly spread strips."""
    height, width = planes.shape[1:]
    starts = range(0, height, 16 * (1 + height * width // (4 * _SAMPLE_PIXELS)))
    strips = (planes[:, start : start + 16] for start in starts)
    parts = [strip - ndimage.uniform_filter(strip, (1, 7, 7)) for strip in strips]
    return np.concatenate(parts, axis=1).reshape(len(planes), -1)


def contrast(planes: Array) -> Array:
    """(planes,) the mean size of the detail, on which a few wild pixels have no hold."""
    sizes = np.abs(detail(planes))
    trimmed = np.minimum(sizes, np.quantile(sizes, 0.99, axis=1, keepdims=True)).mean(axis=1)
    return np.asarray(np.maximum(trimmed, 1e-6))


def detail_covariance(planes: Array) -> Array:
    """(planes, planes)."""
    differences = detail(planes).astype(np.float64)
    return np.asarray(differences @ differences.T / differences.shape[1])
