"""The normal product distribution: the product of two Gaussian matrices."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rankfill.arrays import Array
from rankfill.checks import positive
from rankfill.data.memory import require
from rankfill.errors import InputError
from rankfill.stats import checks
from rankfill.stats.matching import matching_factor_variance
from rankfill.stats.matrices import singular_values
from rankfill.stats.nuclear_norm_distribution import NuclearNormDistribution

_BATCH_CELLS = 2**18


@dataclass(frozen=True, init=False)
class NormalProductDistribution:
    """X = UVᵀ, where U is n × rank, V is m × rank and every entry is N(0, factor_variance).

    Parameters
    ----------
    shape
        (n, m).
    rank
        min(n, m) if left out.
    factor_variance
        σ².

    Examples
    --------
    >>> law = stats.normal_product((3, 3), factor_variance=0.5)
    """

    shape: tuple[int, int]
    rank: int
    factor_variance: float

    def __init__(
        self, shape: tuple[int, int], rank: int | None = None, factor_variance: float = 1.0
    ) -> None:
        variance = positive(factor_variance, "factor_variance")
        object.__setattr__(self, "shape", checks.matrix_shape(shape))
        object.__setattr__(self, "rank", checks.inner_dimension(rank, self.shape))
        object.__setattr__(self, "factor_variance", variance)

    @staticmethod
    def matching(
        distribution: NuclearNormDistribution, rank: int | None = None
    ) -> NormalProductDistribution:
        """The normal product of this rank with the same mean nuclear norm as `distribution`.

        Parameters
        ----------
        distribution
            A nuclear norm distribution.
        rank
            Its shorter side if left out.

        Returns
        -------
        NormalProductDistribution

        Examples
        --------
        >>> stats.normal_product.matching(stats.nuclear_norm((10, 30), 2.0)).factor_variance
        """
        if not isinstance(distribution, NuclearNormDistribution):
            raise InputError(f"Expected a stats.nuclear_norm(shape, rate); got {distribution!r}.")
        variance = matching_factor_variance(distribution.shape, rank, distribution.rate)
        return NormalProductDistribution(distribution.shape, rank, variance)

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
        """The variance of any one entry. Entries are uncorrelated.

        Returns
        -------
        float
            rank·σ⁴.

        Examples
        --------
        >>> law.var()
        """
        return self.rank * self.factor_variance * self.factor_variance

    def rvs(self, size: checks.Size = None, random_state: checks.RandomState = None) -> Array:
        """Exact, independent draws.

        Parameters
        ----------
        size, random_state
            As for `NuclearNormDistribution.rvs`.

        Returns
        -------
        ndarray
            (*size, n, m), or one (n, m) matrix when `size` is None.

        Examples
        --------
        >>> law.rvs(5, random_state=0)
        """
        axes, (n, m) = checks.leading_axes(size), self.shape
        count, factor_cells = math.prod(axes), (n + m) * self.rank
        require(8 * (count * n * m + factor_cells), f"{count:,} draws of shape {self.shape}")
        rng = checks.generator(random_state)
        draws = np.empty((count, n, m))
        batch = 1 + _BATCH_CELLS // factor_cells
        for start in range(0, count, batch):
            part = draws[start : start + batch]
            factors = rng.normal(0, math.sqrt(self.factor_variance), (len(part), n + m, self.rank))
            np.matmul(factors[:, :n], factors[:, n:].mT, out=part)
        return draws.reshape(*axes, n, m)

    def logpdf(self, matrices: ArrayLike) -> Any:
        """The exact log density, which has a closed form for a single row or column.

        With d cells, r = ‖X‖/σ² and ν = (rank − d)/2, the density is
        2·(r/2)^ν·K_ν(r) / ((2σ²√π)^d·Γ(rank/2)); at 1 × 1 and rank 1, K₀(r)/(πσ²).

        Parameters
        ----------
        matrices
            One, or a (..., n, m) stack. Other shapes than a row or a column are refused.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> stats.normal_product((1, 2)).logpdf([[0.5, 1.0]])
        """
        if min(self.shape) > 1:
            raise InputError(
                f"The normal product has no closed-form density at shape {self.shape}, only for a "
                "single row or column. For a square matrix see asymptotic_logpdf."
            )
        stack = checks.real_stack(matrices, self.shape)
        radius = singular_values(stack)[..., 0] / self.factor_variance
        cells = max(self.shape)
        order = (self.rank - cells) / 2
        with np.errstate(divide="ignore", invalid="ignore"):
            radial = math.log(2) + order * np.log(radius / 2) + _log_bessel_k(abs(order), radius)
        radial = np.where(radius == 0, math.lgamma(order) if order > 0 else np.inf, radial)
        log_scale = math.log(2 * self.factor_variance * math.sqrt(math.pi))
        constant = cells * log_scale + math.lgamma(self.rank / 2)
        return np.where(np.isinf(radius), -np.inf, radial - constant)[()]

    def pdf(self, matrices: ArrayLike) -> Any:
        """The exact density of a single row or column.

        Parameters
        ----------
        matrices
            As for `logpdf`.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> stats.normal_product((1, 1)).pdf([[0.5]])
        """
        return np.exp(self.logpdf(matrices))

    def asymptotic_logpdf(self, matrices: ArrayLike) -> Any:
        """The log density of square matrices whose singular values s all far exceed τ = σ².

        (2πτ)^(−(3n²−n)/4) · π^(n²/2)/Γₙ(n/2) · ∏ sᵢ^(−½) ∏_{i<j} (sᵢ + sⱼ)^(−½) · e^(−‖X‖*/τ)

        Parameters
        ----------
        matrices
            One, or a (..., n, n) stack. The distribution must have full rank.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> law.asymptotic_logpdf(20 * np.eye(3))
        """
        from scipy.special import multigammaln

        n = self._full_square_side("The asymptotic density")
        values = singular_values(checks.real_stack(matrices, self.shape))
        first, second = np.triu_indices(n, 1)
        with np.errstate(divide="ignore"):
            log_pairs = np.log(values[..., first] + values[..., second]).sum(axis=-1)
            log_product = np.log(values).sum(axis=-1) + log_pairs
        constant = n * n / 2 * math.log(math.pi) - multigammaln(n / 2, n)
        constant -= (3 * n * n - n) / 4 * math.log(2 * math.pi * self.factor_variance)
        return constant - log_product / 2 - values.sum(axis=-1) / self.factor_variance

    def limiting_eigenvalue_pdf(self, points: ArrayLike) -> Any:
        """The density, per unit area of the complex plane, of one eigenvalue of a large square.

        z = eigenvalue/(nσ²) has density 1/(2π|z|) on the unit disc, so |z| is uniform.

        Parameters
        ----------
        points
            Eigenvalues, in the matrix's own units. The distribution must have full rank.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> law.limiting_eigenvalue_pdf(0.3 + 0.4j)
        """
        scale = self._full_square_side("The limiting density") * self.factor_variance
        modulus = checks.real_stack(np.abs(points) if np.iscomplexobj(points) else points)
        with np.errstate(divide="ignore"):
            density = 1 / (2 * math.pi * scale * np.abs(modulus))
        return np.where(np.abs(modulus) > scale, 0.0, density)[()]

    def limiting_singular_value_pdf(self, values: ArrayLike) -> Any:
        """The density of one singular value of a large square matrix, at this size and variance.

        x = (s/(nσ²))² has density √3/(2π)·(2x²)^(−⅓)·((1+r)^⅓ − (1−r)^⅓), r = √(1 − 4x/27).

        Parameters
        ----------
        values
            Singular values s, whose edge is √(27/4)·nσ². The distribution must have full rank.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> law.limiting_singular_value_pdf([0.5, 2.0])
        """
        scale = self._full_square_side("The limiting density") * self.factor_variance
        scaled = checks.real_stack(values) / scale
        root = np.sqrt(np.maximum(1 - 4 * scaled**2 / 27, 0))
        with np.errstate(divide="ignore"):
            shape = (np.cbrt(1 + root) - np.cbrt(1 - root)) / np.cbrt(2 * np.abs(scaled))
        return np.where(scaled < 0, 0.0, math.sqrt(3) / math.pi * shape / scale)[()]

    def _full_square_side(self, what: str) -> int:
        side = checks.square_side(self.shape, what)
        if self.rank != side:
            raise InputError(f"{what} needs rank {side}, the matrix's side; got {self.rank}.")
        return side


def _log_bessel_k(order: float, x: Array) -> Array:
    """log K for a whole or half-whole order, by the upward recurrence of ratios: no overflow."""
    from scipy.special import k0e, k1e

    if order % 1:
        log_value, ratio = np.log(math.pi / (2 * x)) / 2 - x, 1 + 1 / x
    else:
        log_value, ratio = np.log(k0e(x)) - x, k1e(x) / k0e(x)
    for reached in np.arange(order % 1 + 1, order + 0.5):
        log_value, ratio = log_value + np.log(ratio), 1 / ratio + 2 * reached / x
    return np.asarray(log_value)
