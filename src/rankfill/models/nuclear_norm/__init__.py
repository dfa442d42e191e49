"""The posterior under the nuclear norm distribution."""

from rankfill.models.nuclear_norm.model import NuclearNorm

__all__ = ["NuclearNorm"]
