"""The nuclear norm distribution: matrices with density proportional to exp(−rate·‖X‖*)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from rankfill.arrays import Array
from rankfill.checks import positive, share
from rankfill.data.memory import require
from rankfill.errors import InputError
from rankfill.stats import checks, spectrum
from rankfill.stats.matrices import attach_haar_factors, singular_values
from rankfill.stats.pfaffian import log_frame_volume, spectral_integral

# The chain starts from a draw of the distribution, so warm-up has only the step size to find.
_LANGEVIN_WARMUP = 300


@dataclass(frozen=True)
class NuclearNormDistribution:
    """Real matrices of one shape, tall or wide, with density exp(−rate·‖X‖*) / C(rate).

    Parameters
    ----------
    shape
        (n, m).
    rate
        λ, a positive number.

    Examples
    --------
    >>> law = stats.nuclear_norm(shape=(4, 4), rate=2.0)
    """

    shape: tuple[int, int]
    rate: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", checks.matrix_shape(self.shape))
        object.__setattr__(self, "rate", positive(self.rate, "rate"))

    @property
    def _cells(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def _sides(self) -> tuple[int, int]:
        return min(self.shape), max(self.shape)

    @property
    def _log_unit_normalizer(self) -> float:
        return log_frame_volume(*self._sides) + spectral_integral(*self._sides).log_value

    def log_normalizer(self) -> float:
        """log C(rate) = log C(1) − nm·log(rate). C(1) is computed once for each shape.

        Returns
        -------
        float

        Examples
        --------
        >>> law.log_normalizer()
        """
        return self._log_unit_normalizer - self._cells * math.log(self.rate)

    def logpdf(self, matrices: ArrayLike) -> Any:
        """The log of the normalised density.

        Parameters
        ----------
        matrices
            One, or a (..., n, m) stack.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> law.logpdf(law.rvs(5, random_state=0))
        """
        norms = singular_values(checks.real_stack(matrices, self.shape)).sum(axis=-1)
        return -self.rate * norms - self.log_normalizer()

    def pdf(self, matrices: ArrayLike) -> Any:
        """The density, which underflows for all but small shapes: prefer `logpdf`.

        Parameters
        ----------
        matrices
            One, or a (..., n, m) stack.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> law.pdf(np.eye(4))
        """
        return np.exp(self.logpdf(matrices))

    def entropy(self) -> float:
        """The differential entropy in nats, nm + log C(rate).

        Returns
        -------
        float

        Examples
        --------
        >>> law.entropy()
        """
        return self._cells + self.log_normalizer()

    def mean(self) -> Array:
        """The mean.

        Returns
        -------
        ndarray
            (n, m) zeros.

        Examples
        --------
        >>> law.mean()
        """
        return np.zeros(self.shape)

    def var(self) -> float:
        """The variance of any one entry, E‖X‖²_F / nm. Entries are uncorrelated.

        Returns
        -------
        float

        Examples
        --------
        >>> law.var()
        """
        return spectral_integral(*self._sides).mean_square_sum / self._cells / self.rate / self.rate

    def norm_distribution(self) -> Any:
        """The law of ‖X‖*.

        Returns
        -------
        scipy.stats.gamma
            Frozen, with shape nm and this rate.

        Examples
        --------
        >>> law.norm_distribution().mean()
        """
        from scipy.stats import gamma

        return gamma(self._cells, scale=1 / self.rate)

    def log_ball_volume(self, radius: float = 1.0) -> float:
        """The log volume of {‖X‖* ≤ radius}: C(1)·radius^nm / (nm)!.

        Parameters
        ----------
        radius
            Of the ball.

        Returns
        -------
        float

        Examples
        --------
        >>> law.log_ball_volume(2.0)
        """
        log_radius = math.log(positive(radius, "radius"))
        return self._log_unit_normalizer + self._cells * log_radius - math.lgamma(self._cells + 1)

    def log_sphere_volume(self, radius: float = 1.0) -> float:
        """The log surface measure of {‖X‖* = radius}, where the gradient has length √min(n, m).

        Parameters
        ----------
        radius
            Of the sphere.

        Returns
        -------
        float

        Examples
        --------
        >>> law.log_sphere_volume(2.0)
        """
        ratio = math.sqrt(min(self.shape)) * self._cells
        return self.log_ball_volume(radius) + math.log(ratio) - math.log(radius)

    def singular_values_logpdf(self, values: ArrayLike) -> Any:
        """The joint log density of the sorted singular values.

        For n ≤ m it is proportional to ∏ sᵢ^(m−n) e^(−rate·sᵢ) ∏_{i<j} |sᵢ² − sⱼ²|.

        Parameters
        ----------
        values
            (..., min(n, m)), in any order. Divide by min(n, m)! for the density of a shuffled set.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> law.singular_values_logpdf([4.0, 2.5, 1.0, 0.3])
        """
        n, m = self._sides
        scaled = self.rate * checks.real_stack(values, (n,))
        impossible = ((scaled < 0) | np.isinf(scaled)).any(axis=-1)
        with np.errstate(divide="ignore", invalid="ignore"):
            total = -scaled.sum(axis=-1) + ((m - n) * np.log(scaled).sum(axis=-1) if m > n else 0)
            for i in range(1, n):
                one, others = scaled[..., i, None], scaled[..., :i]
                total = total + np.log(np.abs(one - others) * (one + others)).sum(axis=-1)
        constant = n * math.log(self.rate) - spectral_integral(n, m).log_value
        return np.where(impossible, -np.inf, total + constant)[()]

    def limiting_singular_value_pdf(self, values: ArrayLike) -> Any:
        """The density of one singular value as a square matrix grows, at this size and rate.

        x = rate·s/n has density (2/π²)·arccosh(π/x) on (0, π).

        Parameters
        ----------
        values
            Singular values s, in the matrix's own units.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> law.limiting_singular_value_pdf([0.5, 2.0])
        """
        scale = checks.square_side(self.shape, "The limiting density") / self.rate
        x = checks.real_stack(values) / scale
        with np.errstate(divide="ignore"):
            density = 2 / math.pi**2 * np.arccosh(math.pi / np.minimum(np.abs(x), math.pi))
        return np.where(x < 0, 0.0, density / scale)[()]

    @property
    def draws_are_exact(self) -> bool:
        """Whether `rvs` uses rejection for this shape, rather than a Markov chain for each draw."""
        return spectrum.rejection_is_affordable(*self._sides)

    def singular_values_rvs(
        self, size: checks.Size = None, random_state: checks.RandomState = None
    ) -> Array:
        """Independent draws of the singular values, without their matrices.

        Parameters
        ----------
        size, random_state
            As for `rvs`.

        Returns
        -------
        ndarray
            (*size, min(n, m)), descending.

        Examples
        --------
        >>> law.singular_values_rvs(5, random_state=0)
        """
        axes, (n, m) = checks.leading_axes(size), self._sides
        count = math.prod(axes)
        require(16 * n * (count + 5 * n), f"{count:,} draws of {n:,} singular values")
        rng = checks.generator(random_state)
        values = spectrum.draw_singular_values(count, n, m, rng)
        return values.reshape(*axes, n) / self.rate

    def rvs(
        self,
        size: checks.Size = None,
        random_state: checks.RandomState = None,
        method: Literal["auto", "proximal"] = "auto",
    ) -> Array:
        """Random matrices. They have full rank.

        Parameters
        ----------
        size
            The leading axes: a number or a tuple.
        random_state
            None for NumPy's global state, an integer, a `Generator` or a `RandomState`.
        method
            "auto" draws independent singular values and attaches Haar singular vectors. "proximal"
            gives successive, strongly correlated states of the paper's Langevin chain.

        Returns
        -------
        ndarray
            (*size, n, m), or one (n, m) matrix when `size` is None.

        Examples
        --------
        >>> law.rvs((2, 5), random_state=0).shape
        (2, 5, 4, 4)
        """
        if method not in ("auto", "proximal"):
            raise InputError(f'method must be "auto" or "proximal"; got {method!r}.')
        axes = checks.leading_axes(size)
        count = math.prod(axes)
        require(8 * count * self._cells, f"{count:,} draws of shape {self.shape}")
        rng = checks.generator(random_state)
        values = self.singular_values_rvs(count if method == "auto" else 1, rng)
        draws = attach_haar_factors(values, self.shape, rng)
        if method == "proximal":
            from rankfill.mcmc.proximal import sample_prior

            draws = sample_prior(
                draws, self.rate, rng, warmup=_LANGEVIN_WARMUP, draws=count, thin=1
            )
        return draws.reshape(*axes, *self.shape)

    @staticmethod
    def fit(matrices: ArrayLike) -> RateFit:
        """The maximum-likelihood rate, cells / Σ‖X‖*.

        Parameters
        ----------
        matrices
            One, or a (..., n, m) stack.

        Returns
        -------
        RateFit

        Examples
        --------
        >>> stats.nuclear_norm.fit(law.rvs(50, random_state=0)).rate
        """
        stack = checks.real_stack(matrices)
        if stack.ndim < 2 or stack.size == 0:
            raise InputError(f"fit needs a matrix or a stack of them; got shape {stack.shape}.")
        if not np.isfinite(stack).all():
            place = tuple(np.argwhere(~np.isfinite(stack))[0].tolist())
            raise InputError(f"The value at {place} is not finite: fit needs complete matrices.")
        total = float(singular_values(stack).sum())
        if total == 0:
            raise InputError("Every value is zero, so no finite rate fits.")
        rate = stack.size / total
        return RateFit(
            NuclearNormDistribution((stack.shape[-2], stack.shape[-1]), rate), stack.size
        )


@dataclass(frozen=True)
class RateFit:
    """The distribution that fits a stack of matrices best.

    Examples
    --------
    >>> best = stats.nuclear_norm.fit(matrix)
    """

    distribution: NuclearNormDistribution
    """At the fitted rate."""
    cells: int
    """The number of values in the stack."""

    @property
    def rate(self) -> float:
        """The maximum-likelihood estimate."""
        return self.distribution.rate

    def interval(self, level: float = 0.9) -> tuple[float, float]:
        """An exact confidence interval for the rate, since rate·Σ‖X‖* is Gamma(cells).

        Parameters
        ----------
        level
            The confidence level.

        Returns
        -------
        lower, upper

        Examples
        --------
        >>> best.interval(0.95)
        """
        from scipy.special import gammaincinv

        level = share("level", level, 0.9)
        low, high = gammaincinv(self.cells, [(1 - level) / 2, (1 + level) / 2]) / self.cells
        return float(low * self.rate), float(high * self.rate)
