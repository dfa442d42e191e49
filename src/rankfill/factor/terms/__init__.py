"""Additive parts of the signal that are not of low rank."""
