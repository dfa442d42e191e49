"""`rankfill top`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

import rankfill
from rankfill.arrays import Array
from rankfill.checks import share, whole_number
from rankfill.cli.answers import axis_labels, by_position
from rankfill.cli.arguments import check_exists, or_stream
from rankfill.cli.targets import check_targets
from rankfill.cli.terminal import Summary
from rankfill.data.axis import UNKNOWN, Axis
from rankfill.errors import InputError
from rankfill.files.dialect import Dialect
from rankfill.files.formats import STDOUT, check_suffix
from rankfill.files.frames import check_table_target, write_frame
from rankfill.files.wanted import label_positions
from rankfill.phrases import counted


def top_file(
    saved: Path, output: Path, rows: Sequence[str], count: int, level: float, verbatim: bool
) -> Summary:
    output = or_stream(output, STDOUT)
    check_exists(saved)
    check_suffix(output, saved.with_suffix(".csv"))
    share("--level", level, 0.9)
    whole_number("--count", count, 1)
    check_targets([output], [saved])
    fit = rankfill.load(saved)
    at = _rows(rows, fit.layout.rows) if rows else np.arange(fit.shape[0])
    check_table_target(output, len(at) * min(count, fit.shape[1]) + 1, 5)

    best = by_position(fit).top(at, count, level=level)
    columns = {
        axis.kind: axis_labels(axis, best[axis.kind].to_numpy())
        for axis in (fit.layout.rows, fit.layout.columns)
    }
    for name in ("prediction", "lower", "upper"):
        if name == "prediction" or best[name].notna().any():
            columns[name] = pl.Series(best[name].to_numpy())
    warnings = write_frame(output, pl.DataFrame(columns), list(columns), Dialect(), not verbatim)

    summary = Summary(
        f"Listed {counted(len(best), 'cell')} for {counted(len(at), 'row')} of {saved}"
    )
    summary.on_stderr = output == STDOUT
    summary.lines.append(("wrote", f"{output}, with {', '.join(columns)}"))
    summary.record = {"listed": len(best), "outputs": [output]}
    summary.warnings = warnings
    return summary


def _rows(entries: Sequence[str], axis: Axis) -> Array:
    """Each entry is one label, or else several between commas."""
    known = label_positions(pl.Series(entries), axis) != UNKNOWN
    labels = [
        label
        for entry, whole in zip(entries, known, strict=True)
        for label in ([entry] if whole else entry.split(","))
    ]
    found = label_positions(pl.Series(labels), axis)
    if found.min() == UNKNOWN:
        raise InputError(
            f"--rows: the fit has no row {labels[found.argmin()]!r}. Its first is {axis.name(0)}."
        )
    return found
