"""When the default model takes its data for a picture, and what it then does."""

from __future__ import annotations

from dataclasses import replace
from itertools import count

import numpy as np

from rankfill.arrays import Array
from rankfill.cores import core_count
from rankfill.data import memory
from rankfill.data.pictures import likely_windows
from rankfill.mcmc.driver import DEFAULT_CHAINS
from rankfill.mcmc.progress import Progress
from rankfill.models.base import Inference, Task
from rankfill.phrases import counted
from rankfill.threads import Threads

_BYTES_PER_CELL = 130
_CLEAR_WIN, _CLEAR_LOSS = 0.95, 1.2
"""Ratios of squared errors. Between them, the next window decides."""
_DRAWS = 250
_FULL_SCALES = (1.0, 255.0, 65535.0)
_SPECTRUM_LINES = 200


def picture_evidence(task: Task) -> str | None:
    """Why the data is a picture, or None if it is not or the task asks what patches cannot do."""
    cells = task.observations
    if task.censored is not None or isinstance(task.noise, np.ndarray) or task.device != "cpu":
        return None
    if cells.bands:
        return "given as one"
    for window in likely_windows(cells):
        from rankfill.pictures.passes import Passes
        from rankfill.pictures.selection import error_ratio

        ratio = error_ratio(window, task.settings.seed, Passes(Threads()))
        if ratio < _CLEAR_WIN:
            return f"held-out error {ratio**0.5:.2f} of a low-rank model's"
        if _CLEAR_LOSS < ratio < np.inf:
            break
    return None


def infer_picture(task: Task, evidence: str, bounds: Array) -> Inference:
    """Fit groups of similar patches. The two `bounds` are NaN where they are to be found."""
    from rankfill.pictures.passes import Passes
    from rankfill.pictures.restoration import restore

    cells, settings, bands = task.observations, task.settings, task.observations.bands or 1
    height, width = cells.shape[0], cells.shape[1] // bands
    what = f"a picture of {height:,} × {width:,} pixels"
    memory.require(_BYTES_PER_CELL * height * width * bands, what, "Crop it, or scale it down.")
    pixels = cells.dense().reshape(height, width, bands)
    low, high = _found_range(pixels) if np.isnan(bounds[0]) else np.outer(bounds, np.ones(bands))
    noise = None if task.noise is None else float(task.noise)
    with Threads(core_count(settings.workers)) as threads, Progress(settings.progress) as bar:
        done = count()
        most = Passes.most(with_holes=cells.density < 1)
        passes = Passes(threads, lambda: bar.show("Patches", next(done), most))
        result = restore(pixels, noise, settings.seed, passes)
    draw_shape = (settings.chains or DEFAULT_CHAINS, settings.draws or _DRAWS)
    posterior = replace(result.posterior, low=low, high=high, draw_shape=draw_shape)

    levels = posterior.scale * np.linalg.norm(posterior.noise_loadings, axis=1)
    shape = f"{height:,} × {width:,} pixels, {counted(bands, 'band')}"
    findings = {"picture": f"{shape}, in low-rank groups of similar patches ({evidence})"}
    if bands > 1 and noise is None:
        findings["noise by band"] = f"{levels.min():.3g} to {levels.max():.3g}"
    if result.hidden:
        findings["intervals"] = f"calibrated on {counted(result.hidden, 'hidden cell')}"
    empty = np.flatnonzero(np.isnan(posterior.centres[0, 0]))
    return Inference(
        posterior,
        rank=round(result.rank),
        noise=noise or float(np.sqrt(np.mean(levels**2))),
        spectrum=_spectrum(posterior.centres),
        findings=findings,
        warnings=tuple(f"Band {band} has no observed pixel, and stays empty." for band in empty),
    )


def _found_range(pixels: Array) -> Array:
    """(2, bands) ends: zero where no pixel is negative, and a full scale that the pixels reach."""
    least, most = (end.reduce(end.reduce(pixels)) for end in (np.fmin, np.fmax))
    high = np.full(len(most), np.inf)
    for end in _FULL_SCALES:
        high[(least >= 0) & (most >= 0.95 * end) & (most <= end)] = end
    return np.array([np.where(least >= 0, 0.0, -np.inf), high])


def _spectrum(centres: Array) -> Array:
    """The centred picture's singular values, estimated from a grid of its pixels."""
    down, across = (-(-size // _SPECTRUM_LINES) for size in centres.shape[:2])
    sample = centres[::down, ::across]
    sample = np.nan_to_num(sample - sample.mean(axis=(0, 1))).reshape(len(sample), -1)
    return np.asarray(np.linalg.svd(sample, compute_uv=False) * np.sqrt(down * across))
