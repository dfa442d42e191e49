"""The normal distribution below a limit."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from rankfill.arrays import Array


def normal_below(limit: Array, share: Array) -> Array:
    """The `share` quantile of a standard normal given that it is below `limit`, however far out."""
    return np.asarray(np.minimum(ndtri_exp(np.log(share) + log_ndtr(limit)), limit))
