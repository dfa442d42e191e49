"""Random low-rank matrices with holes, for the solvers' tests."""

import numpy as np


def sample(shape, rank, share, noise=0.0, seed=0):
    """The data with NaN in its holes, and the signal."""
    rng = np.random.default_rng(seed)
    truth = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    noisy = truth + noise * rng.standard_normal(shape)
    return np.where(rng.random(shape) < share, noisy, np.nan), truth


def relative_error(matrix, truth):
    return np.linalg.norm(matrix - truth) / np.linalg.norm(truth)
