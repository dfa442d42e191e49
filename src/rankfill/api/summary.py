"""What `print(fit)` shows."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import numpy as np

from rankfill.arrays import Array
from rankfill.data.layout import Layout
from rankfill.mcmc.diagnostics import extremes
from rankfill.models.base import Inference, Model, Task
from rankfill.phrases import listed

_WIDTH = 100
_MOST_NAMES = 8


def summarise(
    task: Task,
    layout: Layout,
    model: Model,
    inference: Inference,
    warnings: Sequence[str],
    notes: Sequence[str],
) -> str:
    """A heading, then one fact a line."""
    height, width = task.observations.shape
    lines = facts(task, layout, inference)
    lines += [("note", note) for note in notes] + [("warning", text) for text in warnings]

    margin = max(len(name) for name, _ in lines) + 4
    body = (
        textwrap.fill(
            str(text),
            _WIDTH,
            initial_indent=f"  {name}".ljust(margin),
            subsequent_indent=" " * margin,
        )
        for name, text in lines
    )
    return "\n".join([f"{model_name(model)} fit of a {height:,} × {width:,} matrix", *body])


def facts(task: Task, layout: Layout, inference: Inference) -> list[tuple[str, str]]:
    """What was given and what was learned, as names and texts."""
    cells = task.observations
    height, width = cells.shape
    lines = [
        ("observed", f"{cells.count:,} cells ({100 * cells.density:.3g}%)"),
        ("holes", f"{height * width - cells.count:,}"),
    ]
    if task.censored is not None:
        lines.append(("censored", f"{len(task.censored.rows):,} holes lie below a limit"))
    if layout.carried:
        lines.append(("not modelled", listed(layout.carried, _MOST_NAMES)))
    lines.append(("rank", str(inference.rank)))
    lines.append(("noise", _noise(inference.noise) + ("" if task.noise is None else " (given)")))
    if inference.penalty is not None:
        lines.append(("penalty", f"{inference.penalty:.4g}"))
    lines += inference.findings.items()
    if inference.diagnostics is not None:
        lines.append(("sampling", _sampling(inference)))
    return lines


def model_name(model: Model) -> str:
    """The model with those of its options that are not the defaults."""
    changed = [
        f"{name}={getattr(model, name)!r}"
        for name, field in getattr(model, "__dataclass_fields__", {}).items()
        if repr(getattr(model, name)) != repr(field.default)
    ]
    return type(model).__name__ + (f"({', '.join(changed)})" if changed else "")


def _noise(noise: float | Array) -> str:
    if np.ndim(noise) == 0:
        return f"{noise:.3g}"
    known = np.asarray(noise)[np.isfinite(noise)]
    return f"{known.min():.3g} to {known.max():.3g}, by column" if len(known) else "unknown"


def _sampling(inference: Inference) -> str:
    assert inference.diagnostics is not None
    rhat, ess = extremes(inference.diagnostics)
    verdict = "converged" if inference.diagnostics.converged else "NOT converged"
    chains, stored = getattr(inference.estimate, "draw_shape", (0, 0))
    made = next((values.shape[1] for values in inference.trace.values()), stored)
    thinned = f", {stored:,} stored" if stored < made else ""
    return (
        f"{verdict}: R-hat {rhat:.3f}, effective sample size {ess:,.0f} "
        f"({chains} × {made:,} draws{thinned})"
    )
