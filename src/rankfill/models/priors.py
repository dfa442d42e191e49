"""Priors on the penalty λ and on the noise precision."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np

from rankfill.arrays import Array
from rankfill.errors import InputError


def _is_finite_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


@dataclass(frozen=True)
class GammaPrior:
    """The density ∝ x^(shape − 1) · exp(−rate · x).

    Parameters
    ----------
    shape, rate
        Zeros give the improper limits, which only a `noise_prior` may use: `GammaPrior(0, 0)` on
        1/γ² is the reference prior p(γ²) ∝ 1/γ².

    Examples
    --------
    >>> model = rf.NuclearNorm(noise_prior=rf.GammaPrior(shape=200, rate=200 * 0.2**2))
    """

    shape: float
    rate: float

    def __post_init__(self) -> None:
        for name in ("shape", "rate"):
            value = getattr(self, name)
            if not _is_finite_number(value) or value < 0:
                raise InputError(
                    f"GammaPrior's {name} must be a finite number of at least 0, not {value!r}."
                )
            object.__setattr__(self, name, float(value))


PenaltyPrior: TypeAlias = Literal["half-cauchy", "paper"] | GammaPrior
Penalty: TypeAlias = float | PenaltyPrior
"""A fixed λ, or the prior under which it is learned."""


def check_penalty(penalty: object) -> Penalty:
    """A model's `penalty` option, with any kind of number turned into a float."""
    if isinstance(penalty, GammaPrior):
        if penalty.shape == 0 or penalty.rate == 0:
            raise InputError(
                f"penalty={penalty!r} is improper, and so can the posterior be under it. "
                'Give a positive shape and rate, or use "half-cauchy".'
            )
        return penalty
    if isinstance(penalty, str) and penalty in ("half-cauchy", "paper"):
        return "paper" if penalty == "paper" else "half-cauchy"
    if isinstance(penalty, Real) and _is_finite_number(penalty) and float(penalty) > 0:
        return float(penalty)
    raise InputError(
        'penalty must be a positive number, "half-cauchy", "paper" or a GammaPrior, '
        f"not {penalty!r}."
    )


def log_prior(prior: PenaltyPrior, penalty: float | Array) -> Array:
    """log p(λ) up to a constant, elementwise.

    "half-cauchy" is 2 / (π (1 + λ²)). "paper" is the marginal of the inverse-gamma hierarchy in
    section 4.3 of the paper, 1 / (π √λ (1 + λ)), under which √λ is half-Cauchy.
    """
    if isinstance(prior, GammaPrior):
        return np.asarray((prior.shape - 1) * np.log(penalty) - prior.rate * penalty)
    if prior == "paper":
        return np.asarray(-0.5 * np.log(penalty) - np.log1p(penalty))
    return np.asarray(-np.log1p(np.square(penalty)))
