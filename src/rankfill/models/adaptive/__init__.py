"""The default model."""

from rankfill.models.adaptive.model import Adaptive

__all__ = ["Adaptive"]
