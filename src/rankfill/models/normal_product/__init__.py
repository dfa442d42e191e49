"""The paper's approximation of its nuclear-norm model."""

from rankfill.models.normal_product.model import NormalProduct

__all__ = ["NormalProduct"]
