"""Draws of one side's factors in a byte a number, where four would not leave room for enough."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rankfill.arrays import Array


@dataclass(frozen=True, eq=False)
class Quantised:
    """x = centre_k + step_k × scale_i × code, indexed as a (draws, lines, size) float32 array.

    Rounding adds about 3 × 10⁻⁵ of a factor's variance, independently in each draw.
    """

    codes: Array
    """(draws, lines, size) int8."""
    scales: Array
    """(draws, lines, 1) float16, at most 1."""
    centres: Array
    """(draws, 1, size), as are `steps`."""
    steps: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.codes.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.steps.dtype)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: Any) -> Array:
        steps, scales, centres = (
            np.broadcast_to(each, self.shape)[index]
            for each in (self.steps, self.scales, self.centres)
        )
        return np.asarray(self.codes[index] * steps * scales + centres)

    def of_lines(self, draw: int, lines: Array) -> Array:
        """self[draw, lines], in a third of the time."""
        out = self.codes[draw].take(lines, axis=0) * self.scales[draw].take(lines, axis=0).astype(
            np.float32
        )
        return np.asarray(out * self.steps[draw] + self.centres[draw])

    def __setitem__(self, draw: int, factors: Array) -> None:
        for name, part in quantise(factors).items():
            getattr(self, name)[draw] = part


Stored: TypeAlias = "Array | Quantised"


def of_lines(side: Stored, draw: int, lines: Array) -> Array:
    return side.of_lines(draw, lines) if isinstance(side, Quantised) else side[draw, lines]


def quantise(factors: Array) -> dict[str, Array]:
    """The fields of `Quantised` for one (lines, size) draw."""
    centres = factors.mean(axis=0, keepdims=True, dtype=np.float64).astype(np.float32)
    rest = factors - centres
    steps = np.abs(rest).max(axis=0, keepdims=True) / 127 + np.float32(1e-30)
    rest /= steps
    scales = (np.abs(rest).max(axis=1, keepdims=True) / 127 + 1e-4).astype(np.float16)
    rest /= scales.astype(np.float32)
    codes = np.rint(rest, out=rest).astype(np.int8)
    return {"codes": codes, "scales": scales, "centres": centres, "steps": steps}
