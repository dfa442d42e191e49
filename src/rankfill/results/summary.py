"""What `print(fit)` shows."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnType, ColumnTypes
from rankfill.data.layout import Layout
from rankfill.mcmc.diagnostics import extremes
from rankfill.models.base import Inference, Model, Task
from rankfill.phrases import counted, listed
from rankfill.results.columns import modelled_kinds

_WIDTH = 100
_MOST_NAMES = 40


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
    total, holes = cells.shape[0] * cells.shape[1], int(cells.hole_counts.sum())
    lines = [
        ("observed", f"{total - holes:,} cells ({100 * (1 - holes / total):.3g}%)"),
        ("holes", f"{holes:,}"),
    ]
    if cells.absent == "zero":
        lines.append(("absent entries", "taken as zero"))
    if task.censored is not None:
        lines.append(("censored", f"{len(task.censored.rows):,} holes lie below a limit"))
    lines += _types(task, layout, inference.types)
    lines.append(("rank", str(inference.rank)))
    lines.append(("noise", _noise(inference.noise) + ("" if task.noise is None else " (given)")))
    if inference.penalty is not None:
        lines.append(("penalty", f"{inference.penalty:.4g}"))
    lines += inference.findings.items()
    if inference.diagnostics is not None:
        lines.append(("sampling", _sampling(inference)))
    return lines


def _types(task: Task, layout: Layout, types: ColumnTypes | None) -> list[tuple[str, str]]:
    """A line for each type, with its columns and their bounds or levels."""
    cells, named = task.observations, dict[str, list[str]]()
    if types is not None or cells.declared:
        kinds = modelled_kinds(cells, types)
        shared = types is not None and len(types.distinct) == 1 < len(kinds) and not cells.declared
        for at, kind in enumerate(kinds[:1] if shared else kinds):
            names = named.setdefault(kind, [])
            if len(names) >= _MOST_NAMES:
                names.append("")  # Only counted.
                continue
            label = at if layout.columns.labels is None else layout.columns.labels[at]
            scale = "" if types is None else _scale(types[at])
            names.append(f"{'all columns' if shared else label}{f' ({scale})' if scale else ''}")
    for role in layout.roles.values():
        if not role.is_modelled:
            why = role.reason if role.labels is None else counted(len(role.labels), "label")
            heading = "not modelled" if role.kind == "ignore" else role.kind
            named.setdefault(heading, []).append(f"{role.label}{f' ({why})' if why else ''}")
    if layout.carried and not layout.roles:
        named["not modelled"] = list(layout.carried)
    return [(kind, listed(names, _MOST_NAMES)) for kind, names in named.items()]


def _scale(own: ColumnType) -> str:
    """Such as "5 levels", "from 1 to 5" or "from 0 given"."""
    if own.labelled or own.kind == "nominal":
        return counted(len(own.levels), "level") if own.kind != "binary" else ""
    if own.kind == "binary":
        return " or ".join(f"{level:g}" for level in own.levels)
    ends = [
        f"{word} {end:g}{' given' if certain and own.kind != 'count' else ''}"
        for word, end, certain in zip(("from", "to"), own.bounds, own.certain, strict=True)
        if np.isfinite(end)
    ]
    atom = "" if own.atom is None else f"mass at {own.atom:g}"
    return ", ".join(filter(None, [" ".join(ends), atom]))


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
        f"{verdict}: R-hat {rhat:.3f}, effective sample size {np.floor(ess):,.0f} "
        f"({chains} × {made:,} draws{thinned})"
    )
