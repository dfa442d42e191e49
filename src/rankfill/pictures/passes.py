"""The passes that fill holes and remove noise.

Filling conditions each patch on its observed pixels under its group's mean and covariance, with a
ridge that falls from pass to pass. Denoising first thresholds each group's singular values, and
then applies Wiener filters with the last estimate as the pilot. Between passes a falling share
of the removed noise is put back, as in Herbreteau and Kervrann's LIChI.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from rankfill.arrays import Array
from rankfill.kernels.patch_groups import Filter
from rankfill.pictures.groups import RADIUS, filter_picture
from rankfill.threads import Threads

_JOINT_PLANES = 8
_PATCH_PIXELS = 80
_STEPS = 3
_FILL_GROUP = 48
_NEAR = 16
"""The search radius where strong noise or wide holes do not call for the widest."""
_OVER_RELAXATION = 1.8
_WIDE_HOLE = 4
"""Holes of this width first get passes of their own, with larger patches."""
_WIDE_RIDGES = np.geomspace(8.0, 1.0, 8)
_RIDGES = np.geomspace(1.1, 0.15, 5)
"""Standard deviations, in units of the picture's contrast."""
_RELATIVE_RIDGE = 0.005


@dataclass(frozen=True)
class _Stage:
    side: int
    count: int
    noise: float
    """The share of the noise that the stage starts with."""
    threshold: bool = False


_STRONG = (
    _Stage(7, 32, 1.0, threshold=True),
    _Stage(7, 32, 0.72, threshold=True),
    _Stage(6, 48, 0.585),
    _Stage(6, 48, 0.45),
    _Stage(6, 64, 0.315),
    _Stage(5, 64, 0.18),
)
_FAINT = (_Stage(6, 32, 1.0, threshold=True), _Stage(5, 48, 0.4))
_THRESHOLD = 1.33
"""Over the edge of the Marchenko-Pastur law, in squared singular values."""
_WIENER = 0.42
_STRIDE = 4


@dataclass(frozen=True)
class Passes:
    threads: Threads
    on_pass: Callable[[], None] = lambda: None

    @staticmethod
    def most(with_holes: bool) -> int:
        """The most passes that a fit makes."""
        return len(_STRONG) + with_holes * 2 * (len(_WIDE_RIDGES) + len(_RIDGES))

    def fill(self, picture: Array, holes: Array, noise: Array, quick: bool = False) -> Array:
        """From a first guess at the holes to their conditional means.

        The planes have unit contrast, and (planes,) `noise`.
        """
        anywhere = holes.max(axis=0)
        wide = ndimage.minimum_filter(anywhere, _WIDE_HOLE)
        plan = [(ridge, wide, 2) for ridge in _WIDE_RIDGES if wide.any() and not quick]
        plan += [(ridge, anywhere, 0) for ridge in _RIDGES[: -1 : 1 + quick]]
        for turn, (ridge, wanted, wider) in enumerate(plan):
            result = self._conditioned(picture, holes, noise, ridge, wanted, wider, turn)
            picture = picture + _OVER_RELAXATION * (result - picture)
        return self.refill(picture, holes, noise, len(plan))

    def refill(self, picture: Array, holes: Array, noise: Array, turn: int = 0) -> Array:
        """The last pass of `fill`."""
        return self._conditioned(picture, holes, noise, _RIDGES[-1], holes.max(axis=0), 0, turn)

    def _conditioned(
        self,
        picture: Array,
        holes: Array,
        noise: Array,
        ridge: float,
        wanted: Array,
        wider: int,
        turn: int,
    ) -> Array:
        self.on_pass()
        results = []
        for planes in np.array_split(np.arange(len(picture)), -(-len(picture) // _JOINT_PLANES)):
            side = min(6, int(np.sqrt(_PATCH_PIXELS / len(planes)))) + wider
            variance = float(ridge**2 + np.mean(noise[planes] ** 2))
            how = Filter(side, _FILL_GROUP, variance, _RELATIVE_RIDGE, conjugate_steps=_STEPS)
            results.append(
                filter_picture(
                    picture[planes],
                    how,
                    side - 1,
                    turn,
                    self.threads,
                    radius=RADIUS if wider else _NEAR,
                    holes=holes[planes],
                    wanted=wanted,
                )
            )
        return np.concatenate(results)

    def denoise(self, picture: Array, holes: Array, faint: bool) -> tuple[Array, Array]:
        """The signal, and each pixel's effective rank, from a filled picture with unit noise.

        The planes are uncorrelated and share the (height, width) `holes`. The first one decides
        which patches are alike.
        """
        seen = 1 - np.count_nonzero(holes) / holes.size
        stages = _FAINT if faint else _STRONG
        estimate, share = picture, 1.0
        for turn, stage in enumerate(stages):
            picture = estimate + (picture - estimate) * (stage.noise / share)
            share = stage.noise
            edge = (share * (1 + stage.side / stage.count**0.5)) ** 2
            how = Filter(stage.side, stage.count, _WIENER * edge, shrinks=True, by_plane=True)
            if stage.threshold:  # Only the observed pixels hold noise in full.
                how = how._replace(ridge=float(_THRESHOLD * edge * seen), sharpenings=3)
            elif seen < 1:
                how = how._replace(conjugate_steps=_STEPS)
            self.on_pass()
            result = filter_picture(
                picture,
                how,
                _STRIDE,
                turn,
                self.threads,
                radius=_NEAR if faint else RADIUS,
                holes=np.broadcast_to(holes, picture.shape) if how.conjugate_steps else None,
                pilot=None if stage.threshold else estimate,
                with_ranks=stage is stages[-1],
            )
            estimate, ranks = np.split(result, [len(picture)])
        return estimate, ranks
