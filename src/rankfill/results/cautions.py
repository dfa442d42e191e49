"""What a user should know before trusting a fit: warnings, and milder notes for the summary."""

from __future__ import annotations

import numpy as np

from rankfill.data.observations import Observations
from rankfill.data.structure import find_blocks, structure_warnings, thin_lines
from rankfill.errors import ConvergenceWarning, FitWarning, Unconverged
from rankfill.mcmc.diagnostics import MAX_RHAT, MIN_ESS, extremes, tail_extreme
from rankfill.mcmc.sampler import Diagnostics
from rankfill.models.base import Inference, Task
from rankfill.phrases import counted

# Long-tailed data always has a few empty lines and stray islands, and they do no harm.
_STRANDED_CELLS = 0.01
_EMPTY_LINES = 0.25


def cautions(task: Task, inference: Inference) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The sentences to warn of, and those that are only noted."""
    warnings, notes = list(inference.warnings), list[str]()
    diagnostics = inference.diagnostics
    if diagnostics is not None and not diagnostics.converged:
        warnings.append(_unconverged(diagnostics))
    for group in task.observations.groups:
        if holes := np.count_nonzero(group.codes < 0):
            warnings.append(
                f"The group column {group.name!r} has {counted(int(holes), 'hole')}. A group is "
                "never filled, and those rows were fitted without one."
            )
    # In a single column every hole is an empty row, and implicit zeros link all lines.
    telling = task.observations.shape[1] > 1 and task.observations.holes is None
    telling &= not hasattr(inference.estimate, "interpolates") and inference.time_axis is None
    sentences = structure_warnings(task.observations) if telling else ()
    if sentences:
        for sentence, grave in zip(sentences, _gravity(task.observations), strict=False):
            (warnings if grave else notes).append(sentence)
    return tuple(dict.fromkeys(warnings)), tuple(notes)


def category_of(sentence: str) -> type[FitWarning]:
    return ConvergenceWarning if isinstance(sentence, Unconverged) else FitWarning


def _unconverged(diagnostics: Diagnostics) -> Unconverged:
    """Names the tests that failed, and no other."""
    rhat, ess = extremes(diagnostics)
    failed = []
    if rhat > MAX_RHAT:
        failed.append(f"R-hat reaches {rhat:.3f} (at most {MAX_RHAT} is wanted)")
    if ess < MIN_ESS:
        failed.append(
            f"the effective sample size falls to {np.floor(ess):.0f} "
            f"(at least {MIN_ESS:.0f} is wanted)"
        )
    if (tail := tail_extreme(diagnostics)) < MIN_ESS:
        failed.append(
            f"the tails' effective sample size falls to {np.floor(tail):.0f} "
            f"(at least {MIN_ESS:.0f} is wanted)"
        )
    # Each test alone may pass in enough cells, and the two together not.
    why = " and ".join(failed) or "too many cells miss either R-hat or the effective sample size"
    return Unconverged(
        f"The chains have not converged: {why}. Intervals may be too narrow. Run longer with "
        "draws= and warmup=, or keep more of the draws with memory=."
    )


def _gravity(observations: Observations) -> list[bool]:
    """Whether each of `structure_warnings` touches enough of the matrix to be raised."""
    grave = []
    blocks = find_blocks(observations)
    if blocks.count > 1:
        cells = np.bincount(blocks.of_row + 1, weights=observations.row_counts)
        grave.append(bool(cells.max() < (1 - _STRANDED_CELLS) * observations.count))
    sides = zip(thin_lines(observations, 1), observations.shape, observations.features, strict=True)
    empty = [(lines, size) for lines, size, features in sides if features is None]
    return [*grave, any(len(lines) > max(1, _EMPTY_LINES * size) for lines, size in empty)]
