"""Anderson acceleration of a fixed-point iteration w ← w + step(w)."""

from __future__ import annotations

import numpy as np

from rankfill.arrays import Array


class Anderson:
    """Mixes the last few plain updates with the weights that make their steps cancel best."""

    def __init__(self, like: Array, depth: int) -> None:
        self._shape = like.shape
        self._steps, self._updates = np.empty((2, depth, like.size), like.dtype)
        self._gram = np.zeros((depth, depth))
        self._count = 0
        self.size = np.inf
        """The length of the last step that was kept."""

    def forget(self) -> None:
        self._count = 0

    def slot(self) -> Array:
        """Where the caller writes the next step."""
        return np.reshape(self._steps[self._count % len(self._steps)], self._shape)

    def mix(self, point: Array) -> Array:
        """The next point, given the one whose step is in the slot."""
        depth = len(self._steps)
        newest, held = self._count % depth, min(self._count + 1, depth)
        overlaps = self._steps[:held] @ self._steps[newest]
        size = float(np.sqrt(overlaps[newest]))
        if self._count > 1 and size > 1.1 * self.size:
            # A plain step of a nonexpansive map never grows: go back to the last of those.
            self._count = 0
            return np.array(self._updates[newest - 1]).reshape(self._shape)
        self._count, self.size = self._count + 1, size
        self._gram[newest, :held] = self._gram[:held, newest] = overlaps
        np.add(point.reshape(-1), self._steps[newest], out=self._updates[newest])
        gram = self._gram[:held, :held].copy()
        gram.flat[:: held + 1] += 100 * np.finfo(point.dtype).eps * gram.diagonal() + 1e-200
        weights = np.linalg.solve(gram, np.ones(held))
        weights = (weights / weights.sum()).astype(point.dtype)
        return np.asarray(weights @ self._updates[:held]).reshape(self._shape)
