"""The parts of a summary that tell how a file was read and what a fit found."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from rankfill.cli.terminal import Summary, in_command_words
from rankfill.errors import Interrupted, InterruptedInWarmup
from rankfill.mcmc.diagnostics import extremes
from rankfill.phrases import listed
from rankfill.results.summary import facts

if TYPE_CHECKING:
    from rankfill.api.result import Fit
    from rankfill.files.document import Reading


def describe_reading(summary: Summary, reading: Reading, described: Collection[str] = ()) -> None:
    """`described` are the columns that the fit's own lines account for."""
    if reading.facts:
        summary.lines.append(
            ("read", "; ".join(f"{n}: {fact}" for n, fact in reading.facts.items()))
        )
    if reading.modelled:
        summary.lines.append(("modelled", listed(reading.modelled)))
    if left := [(name, why) for name, why in reading.left if name not in described]:
        summary.lines.append(("left", listed(f"{name} ({why})" for name, why in left)))
    summary.record |= {
        "read": {name.replace(" ", "_"): fact for name, fact in reading.facts.items()},
        "modelled": reading.modelled,
        "left": [{"column": name, "reason": why} for name, why in reading.left],
    }
    summary.warnings += reading.warnings


def describe_fit(summary: Summary, fit: Fit) -> None:
    summary.lines += [
        ("model", type(fit.model).__name__),
        *facts(fit.task, fit.layout, fit.inference),
        *(("note", in_command_words(note)) for note in fit.notes),
    ]
    summary.record |= fit_record(fit)
    summary.warnings += fit.warnings


def fit_record(fit: Fit) -> dict[str, object]:
    diagnostics, censored = fit.diagnostics, fit.task.censored
    rhat, ess = (None, None) if diagnostics is None else extremes(diagnostics)
    return {
        "model": type(fit.model).__name__,
        "shape": fit.shape,
        "observed": fit.observations.count,
        "censored": 0 if censored is None else len(censored.rows),
        "types": {} if fit.layout.modelled is None else fit.types,
        "rank": fit.rank,
        "noise": fit.noise,
        "penalty": fit.penalty,
        "findings": fit.inference.findings,
        "converged": None if diagnostics is None else diagnostics.converged,
        "rhat": rhat,
        "ess": ess,
    }


def was_interrupted(fit: Fit, *, in_warmup: bool = False) -> bool:
    """Whether Ctrl-C ended the run, or ended it during warm-up."""
    kind = InterruptedInWarmup if in_warmup else Interrupted
    return any(isinstance(warning, kind) for warning in fit.warnings)
