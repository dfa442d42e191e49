"""Low-rank matrices with a known truth."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Truth:
    signal: np.ndarray
    values: np.ndarray
    seen: np.ndarray

    @property
    def data(self):
        return np.where(self.seen, self.values, np.nan)

    def error(self, fit):
        """The root mean square error of the fills, against the signal."""
        return np.sqrt(np.mean((fit.completed() - self.signal)[~self.seen] ** 2))

    def coverage(self, fit, of="value", among=None):
        lower, upper = fit.interval(of=of)
        truth = self.values if of == "value" else self.signal
        return np.mean(
            ((lower <= truth) & (truth <= upper))[~self.seen if among is None else among]
        )


def observed(signal, noise, share, rng):
    values = signal + noise * rng.normal(size=signal.shape)
    return Truth(signal, values, rng.random(signal.shape) < share)


def low_rank(seed, shape=(120, 40), rank=3, noise=0.3, share=0.7):
    """The signal has unit variance."""
    rng = np.random.default_rng(seed)
    left, right = (rng.normal(size=(size, rank)) for size in shape)
    return observed(left @ right.T / np.sqrt(max(rank, 1)), noise, share, rng)


def series(rng, length, count, rho):
    """(length, count) stationary AR(1) series of unit variance."""
    out = rng.normal(size=(length, count))
    for step in range(1, length):
        out[step] = rho * out[step - 1] + np.sqrt(1 - rho**2) * out[step]
    return out


def assert_near(replicates, target, slack=0.0):
    """Within 4 standard errors of the mean of independent replicates, plus `slack`."""
    error = np.std(replicates, ddof=1) / np.sqrt(len(replicates))
    assert abs(np.mean(replicates) - target) <= slack + 4 * error, (np.mean(replicates), error)
