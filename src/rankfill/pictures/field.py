"""Standard normal fields with the correlation of a picture's errors, at any pixels.

A field is a sum of three process convolutions (Higdon): white noise on lattices of growing
spacing, blurred by Gaussian kernels that are stretched along the picture's edges. A draw therefore
continues the grain of its surroundings, and errs as a whole in flat regions and wide holes.
"""

import numpy as np
from scipy import ndimage, sparse

from rankfill.arrays import Array
from rankfill.kernels.noise import cell_normals

_SPACINGS = (1, 3, 9)
_KERNEL_WIDTH = 0.55
_MOST_STRETCH = 0.6
_TAPS = np.arange(-1, 3)


def edge_directions(picture: Array) -> Array:
    """(2, height, width): cosine and sine of twice the gradient's angle, times its coherence."""
    down, across = ndimage.sobel(picture, 0), ndimage.sobel(picture, 1)
    products = (down**2 + across**2, down**2 - across**2, 2 * down * across)
    energy, *parts = (ndimage.gaussian_filter(product, 2.0) for product in products)
    return np.asarray(np.array(parts) / np.maximum(energy, np.finfo(float).tiny), np.float32)


def band_normals(seed: int, rows: Array, cols: Array, loadings: Array, picks: Array) -> Array:
    """(picks, pixels, bands) white noise whose bands have the covariance loadings·loadingsᵀ."""
    planes = loadings.shape[1]
    keys = (cols[:, None] * planes + np.arange(planes)).ravel()
    normals = cell_normals(seed, rows.repeat(planes), keys, picks)
    return np.asarray(normals.reshape(len(picks), len(rows), planes) @ loadings.T)


def field_normals(
    seed: int,
    rows: Array,
    cols: Array,
    bands: Array,
    coarseness: Array,
    directions: Array,
    loadings: Array,
    picks: Array,
) -> Array:
    """(picks, cells) draws. With coarseness c the lattices share the variance as 1 − c, c − c², c².

    `directions` are (2, cells), and the rows of `loadings` have unit length.
    """
    result = np.zeros((len(rows), len(picks)))
    cosine, sine = _MOST_STRETCH * directions[:, :, None, None]
    shares = (1 - coarseness, coarseness - coarseness**2, coarseness**2)
    for level, (spacing, share) in enumerate(zip(_SPACINGS, shares, strict=True)):
        knot_rows = (rows // spacing)[:, None, None] + _TAPS[:, None]
        knot_cols = (cols // spacing)[:, None, None] + _TAPS
        down = knot_rows - rows[:, None, None] / spacing
        across = knot_cols - cols[:, None, None] / spacing
        distances = (1 + cosine) * down**2 + (1 - cosine) * across**2 + 2 * sine * down * across
        weights = np.exp(-distances / (2 * _KERNEL_WIDTH**2)).reshape(len(rows), -1)
        weights *= np.sqrt(share / np.sum(weights**2, axis=1))[:, None]

        keys = ((knot_rows + 2) << 32) + knot_cols + 2
        knots, of_tap = np.unique(keys.reshape(len(rows), -1), return_inverse=True)
        normals = band_normals(seed + level, knots >> 32, knots & 0xFFFFFFFF, loadings, picks)
        places = of_tap * len(loadings) + bands[:, None]
        starts = np.arange(len(rows) + 1) * weights.shape[1]
        blur = sparse.csr_array(
            (weights.ravel(), places.ravel(), starts), (len(rows), normals[0].size)
        )
        result += blur @ normals.reshape(len(picks), -1).T
    return result.T
