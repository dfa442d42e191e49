"""Frozen matrix distributions, in the manner of `scipy.stats`."""

from rankfill.stats.matching import matching_factor_variance
from rankfill.stats.normal_product_distribution import NormalProductDistribution
from rankfill.stats.nuclear_norm_distribution import NuclearNormDistribution, RateFit

nuclear_norm = NuclearNormDistribution
normal_product = NormalProductDistribution

__all__ = [
    "NormalProductDistribution",
    "NuclearNormDistribution",
    "RateFit",
    "matching_factor_variance",
    "normal_product",
    "nuclear_norm",
]
