"""What a side's factors are regressed on: the given features always, the mask if it tells."""

import numpy as np

from rankfill.factor.backends.base import Backend
from rankfill.factor.priors.regression import Design, Regression
from rankfill.factor.state import Side


def regress(side: Side, data: Backend, axis: int, *, mask: bool) -> None:
    """Give the side's prior a new regression, with slopes of zero."""
    prior, features = side.prior, data.cells.features[axis]
    if features is None and not mask:
        prior.regression = None
        return
    own = data.mask_features[axis] if mask else None
    design = Design.of(data.counts[axis], features, own)
    prior.regression = Regression.flat(design, len(prior.centre)) if len(design.groups) else None
    if mask:  # The counts account for what heavy tails would, and equal weights are quicker.
        prior.weights, prior.shape, prior.heavy = np.ones_like(prior.weights), np.inf, False


def mask_explains(side: Side, data: Backend, axis: int) -> bool:
    """Whether the factors' mean R² on the mask is 0.01 and six standard errors above chance."""
    features, seen = data.mask_features[axis].values, data.counts[axis] > 0
    lines, count = seen.sum(), features.shape[1]
    if count == 0:
        return False
    centred = side.factors - side.factors[seen].mean(axis=0)
    explained = np.square(features.T @ centred).sum(axis=0) / np.square(centred[seen]).sum(axis=0)
    excess = explained.mean() - count / lines
    return bool(excess > 0.01 + 6 * np.sqrt(2 * count / len(explained)) / lines)
