"""Priors on the offsets and factors of one axis."""
