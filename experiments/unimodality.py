"""Figure 2: the posterior of the first singular value and the noise, under each prior."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.signal import argrelmax

from experiments.study import Study, panels

_PENALTY, _TRUE_VARIANCE, _SIDE = 15.0, 0.01, 3
_CELLS = _SIDE**2


@dataclass(frozen=True)
class Slice:
    """Matrices that differ from the truth in their first singular value alone (appendix H.2.1)."""

    first: np.ndarray
    norm: np.ndarray
    misfit: np.ndarray

    @classmethod
    def simulate(cls, seed: int) -> Slice:
        rng = np.random.default_rng(seed)
        truth = rng.standard_normal((_SIDE, _SIDE))
        data = truth + np.sqrt(_TRUE_VARIANCE) * rng.standard_normal(truth.shape)
        u, s, vt = np.linalg.svd(truth)
        first = np.linspace(0, 1.2 * s[0], 400)
        matrices = truth + (first - s[0])[:, None, None] * np.outer(u[:, 0], vt[0])
        return cls(first, first + s[1:].sum(), ((matrices - data) ** 2).sum(axis=(1, 2)))

    def log_posterior(self, variance: np.ndarray, conditional: bool) -> np.ndarray:
        """Up to a constant, with the prior 1/γ² on the variance."""
        rate = _PENALTY / np.sqrt(variance) if conditional else _PENALTY
        likelihood = -_CELLS / 2 * np.log(variance) - self.misfit / (2 * variance)
        return likelihood + _CELLS * np.log(rate) - rate * self.norm - np.log(variance)

    def modes(self, conditional: bool) -> np.ndarray:
        """(2, modes) first values and variances: the peaks along the ridge of best variances."""
        if conditional:
            pull, power = _PENALTY * self.norm, 2 * _CELLS + 2
            ridge = ((pull + np.sqrt(pull**2 + 4 * power * self.misfit)) / (2 * power)) ** 2
        else:
            ridge = self.misfit / (_CELLS + 2)
        heights = np.pad(self.log_posterior(ridge, conditional), 1, constant_values=-np.inf)
        return np.array([self.first, ridge])[:, argrelmax(heights)[0] - 1]


def run(study: Study) -> dict:
    slices = [Slice.simulate(seed) for seed in range(20 if study.quick else 1000)]
    shown = next(one for one in slices if one.modes(conditional=False).shape[1] > 1)
    variances = np.geomspace(2e-3, 30, 300)
    figure, (row,) = panels(1, 2, (4.2, 3.2), sharey=True)
    findings = {}
    for axes, name in zip(row, ("unconditional", "conditional"), strict=True):
        conditional = name == "conditional"
        heights = shown.log_posterior(variances[:, None], conditional)
        axes.contourf(
            shown.first, variances, heights - heights.max(), np.linspace(-40, 0, 21), cmap="Blues"
        )
        axes.plot(*shown.modes(conditional), "o", color="#d9730d", clip_on=False, label="mode")
        axes.set(yscale="log", title=f"{name.capitalize()} prior", xlabel="first singular value")
        counts = [one.modes(conditional).shape[1] for one in slices]
        findings[f"share with two modes, {name}"] = np.mean(np.array(counts) > 1)
    row[0].set_ylabel("noise variance")
    row[1].legend(frameon=False, loc="lower right")
    study.save(figure, "figure-02")
    return findings
