"""The integral of the nuclear norm distribution over its singular values.

For n ≤ m, α = m − n and rate 1, the ordered singular values have the unnormalised density

    ∏ sᵢ^α e^(−sᵢ) ∏_{i<j} (sⱼ² − sᵢ²) = det[φₖ(sᵢ)],   φₖ(s) = pₖ(s²) s^α e^(−s),

for any monic polynomials pₖ of degree k. By de Bruijn's formula its integral is the Pfaffian of
Bⱼₖ = ∫ (Φⱼφₖ − Φₖφⱼ), where Φₖ = ∫₀ˢ φₖ. With monomials B is hopelessly ill-conditioned; with the
φₖ orthonormal it is well-conditioned, and float64 is enough.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import legendre

from rankfill.arrays import Array
from rankfill.data.memory import require

_NODES = 24
_PANELS_PER_PRODUCT = 64
# Nodes whose scale is below this are zeroed: they add nothing, and subnormal numbers slow BLAS.
_LOG_NEGLIGIBLE = -100.0


@dataclass(frozen=True)
class SpectralIntegral:
    log_value: float
    """The log of the integral over ordered singular values."""
    mean_square_sum: float
    """E Σ sᵢ², which is E‖X‖²_F."""


def log_frame_volume(n: int, m: int) -> float:
    """log K, where dX = K ∏ sᵢ^α ∏_{i<j} (sⱼ² − sᵢ²) ds with singular vectors summed out."""
    gammas = (math.lgamma(i / 2) + math.lgamma((m - n + i) / 2) for i in range(1, n + 1))
    return n * math.log(2) + n * (m + 1) / 2 * math.log(math.pi) - math.fsum(gammas)


@lru_cache(maxsize=1024)
def spectral_integral(n: int, m: int) -> SpectralIntegral:
    """The integral and the second moment for n ≤ m at rate 1, in O(n³)."""
    require(8 * (_NODES // 2 + 4) * n * n, f"The normalising constant of a {n} × {m} matrix")
    edges = _panel_edges(n, m - n)
    points, weights = legendre.leggauss(_NODES)
    half_widths = np.diff(edges)[:, None] / 2
    nodes = (edges[:-1, None] + half_widths * (points + 1)).ravel()
    root_weights = np.sqrt(half_widths * weights)

    basis = _orthonormal_basis(n, m - n, nodes, root_weights.ravel())
    skew, totals = _skew_products(basis.values.reshape(n + 1, -1, _NODES), root_weights)

    # An odd Pfaffian is bordered by the totals. The last row, of φₙ, is kept aside for the moment.
    matrix, next_row = skew[:n, :n], skew[n, :n]
    if n % 2:
        matrix = np.block([[matrix, totals[:n, None]], [-totals[None, :n], np.zeros((1, 1))]])
        next_row = np.append(next_row, totals[n])
    log_value = math.fsum(basis.log_norms[:n]) + np.linalg.slogdet(matrix).logabsdet / 2

    # E Σs² is the derivative of log Pf as each φₖ is tilted by e^(ts²), and the recurrence gives
    # s²φₖ in terms of its neighbours: only the diagonal and the step out to φₙ survive the trace.
    step_out = math.exp(basis.log_norms[n] - basis.log_norms[n - 1])
    spill = step_out * np.linalg.solve(matrix.T, next_row)[n - 1]
    return SpectralIntegral(float(log_value), float(basis.centres.sum() + spill))


def _panel_edges(n: int, excess: int) -> Array:
    """Panels that cover the spectrum, finest at the low end where the zeros of φₖ crowd."""
    bulk = math.sqrt(2 * n * excess)
    top = excess + math.pi * n
    low = max(0.0, excess - bulk - 12 * math.sqrt(excess) - 60)
    high = top + bulk + 12 * math.sqrt(top) + 60
    return low + (high - low) * np.linspace(0, 1, n // 2 + 21) ** 2


@dataclass(frozen=True)
class _Basis:
    values: Array
    """(n + 1, nodes) each orthonormal φₖ times the root of the quadrature weight."""
    log_norms: Array
    """(n + 1,) the log L² norm that φₖ has when pₖ is monic."""
    centres: Array
    """(n,) ∫ s² φₖ², the diagonal of the three-term recurrence."""


def _orthonormal_basis(n: int, excess: int, nodes: Array, root_weights: Array) -> _Basis:
    """Stieltjes's procedure. A log scale at each node holds what e^(−s) would lose to underflow."""
    peak = max(excess, 1)
    log_scale = excess * np.log1p((nodes - peak) / peak) - (nodes - peak) + np.log(root_weights)
    squares = nodes**2
    values = np.empty((n + 1, len(nodes)))
    log_norms, centres = np.empty(n + 1), np.empty(n + 1)
    previous, current = np.zeros_like(nodes), np.ones_like(nodes)
    log_norm = excess * math.log(peak) - peak
    for k, row in enumerate(values):
        if k % 4 == 0:
            growth = np.sqrt(previous**2 + current**2)
            previous, current = previous / growth, current / growth
            log_scale += np.log(growth)
            scale = np.exp(np.where(log_scale > _LOG_NEGLIGIBLE, log_scale, -np.inf))
        np.multiply(current, scale, out=row)
        norm = math.sqrt(row @ row)
        row /= norm
        current /= norm
        log_norms[k] = log_norm = log_norm + math.log(norm)
        centres[k] = row @ (row * squares)
        previous, current = current, (squares - centres[k]) * current - norm * previous
    return _Basis(values, log_norms, centres[:n])


def _skew_products(values: Array, root_weights: Array) -> tuple[Array, Array]:
    """B and the totals Φₖ(∞), from (functions, panels, nodes) values as `_Basis` holds them."""
    points, weights = legendre.leggauss(_NODES)
    # Row i integrates, from −1 to point i, the polynomial through values at the points.
    antiderivatives = legendre.legval(points, legendre.legint(np.eye(_NODES), lbnd=-1)).T
    partial = antiderivatives @ np.linalg.inv(legendre.legvander(points, _NODES - 1))
    partial *= np.sqrt(weights[:, None] / weights)
    half_widths = (root_weights**2).sum(axis=1) / 2

    per_panel = np.einsum("kpi,pi->kp", values, root_weights)
    through = np.cumsum(per_panel, axis=1)
    products = (through - per_panel) @ per_panel.T
    for start in range(0, len(root_weights), _PANELS_PER_PRODUCT):
        panels = slice(start, start + _PANELS_PER_PRODUCT)
        within = values[:, panels] @ partial.T
        within *= half_widths[panels, None]
        products += within.reshape(len(values), -1) @ values[:, panels].reshape(len(values), -1).T
    return products - products.T, through[:, -1]
