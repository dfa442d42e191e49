"""The doubt about a column's own scale, where a handful of cells had to set it.

Each column is divided by the spread of its n cells, and the priors then take that spread for known.
A further cell so standardised is not normal but Student's t, with n − 1 degrees of freedom.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtrit

from rankfill.data.observations import Observations
from rankfill.data.units import spread_sample
from rankfill.factor.draws import FactorDraws

_SHORT = 100
"""With more cells, t is within 1% of the normal."""
_MATCHED_SHARE = 0.95
_MOST_ROWS = 100


def with_scale_doubt(draws: FactorDraws, latent: Observations) -> FactorDraws:
    """With noise added to each short measured column, so that its holes' 95% points are t's."""
    counts = latent.column_counts
    short = np.flatnonzero(draws.measured & (counts > 1) & (counts < _SHORT))
    if not len(short):
        return draws
    rows = spread_sample(latent.shape[0], _MOST_ROWS)
    rows, cols = (each.ravel() for each in np.meshgrid(rows, short))
    holes = latent.locate(rows, cols) < 0
    signal = np.bincount(
        cols[holes], draws.marginal(rows[holes], cols[holes]).variance, len(counts)
    )
    signal = signal / np.bincount(cols[holes], minlength=len(counts)).clip(1)
    gains = (stdtrit(counts[short] - 1, _MATCHED_SHARE) / ndtri(_MATCHED_SHARE)) ** 2
    variances = draws.column_variances.copy()
    variances[:, short] *= gains
    variances[:, short] += (gains - 1) * signal[short] / draws.line_noise[0][-1]
    return replace(draws, column_variances=variances)
