"""Frozen matrix distributions, in the manner of `scipy.stats`."""

from rankfill.stats.matching import matching_factor_variance

__all__ = ["matching_factor_variance"]
