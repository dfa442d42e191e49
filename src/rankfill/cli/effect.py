"""`rankfill effect`."""

from __future__ import annotations

import csv
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import rankfill
from rankfill.api.effect import Effect
from rankfill.api.panel import period_times
from rankfill.arrays import Array
from rankfill.atomic import replacing
from rankfill.checks import share
from rankfill.cli.answers import axis_labels
from rankfill.cli.arguments import check_exists, or_stream
from rankfill.cli.targets import check_targets
from rankfill.cli.terminal import Summary
from rankfill.data.axis import UNKNOWN, Axis
from rankfill.data.intake import TakenIn
from rankfill.errors import FitWarning, InputError
from rankfill.files.document import Document
from rankfill.files.formats import STDIN, STDOUT, check_suffix
from rankfill.files.frames import write_frame
from rankfill.files.long import LongDocument
from rankfill.files.options import ReadOptions
from rankfill.files.reading import read_document
from rankfill.files.wanted import label_positions

_FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class Targets:
    output: Path | None
    counterfactual: Path | None
    plot: Path | None


def effect_file(
    path: Path,
    treated: Sequence[str],
    covariates: Sequence[str],
    targets: Targets,
    level: float,
    options: ReadOptions,
) -> Summary:
    check_exists(path := or_stream(path, STDIN))
    share("--level", level, 0.95)
    tables = [or_stream(each, STDOUT) for each in (targets.output, targets.counterfactual)]
    for table in filter(None, tables):
        check_suffix(table, path.with_suffix(".csv"))
    if targets.plot is not None and targets.plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise InputError(f"--plot takes a file that ends in {', '.join(_PLOT_SUFFIXES)}.")
    check_targets(written := list(filter(None, (*tables, targets.plot))), [path])

    document = read_document(path, options)
    names = [name for entry in covariates for name in next(csv.reader([entry]))]
    features = {name: _column(document, name, "--covariates") for name in names}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        outcomes = TakenIn(document.observations, document.layout)
        missing = () if options.no_markers else None  # Those that were named are holes by now.
        found = rankfill.effect(outcomes, _treatment(document, treated), features, missing=missing)

    summary = Summary("Effect in {} ({:,} units by {:,} periods)".format(path, *document.shape))
    summary.on_stderr, summary.lines = STDOUT in tables, found.facts(level)
    summary.warnings = [*document.reading.warnings, *found.warnings]
    by_period, placebos = found.periods(level), found.placebo()
    frames = (pl.DataFrame(by_period), _treated_cells(found))
    for table, frame in zip(tables, frames, strict=True):
        if table is not None:
            summary.warnings += write_frame(table, frame, frame.columns, document.dialect, True)
    if targets.plot is not None:
        _write_plot(found, targets.plot)
    if written:
        summary.lines.append(("wrote", ", ".join(map(str, written))))
    names = ["estimate", "standard_error", "p_value"]
    summary.record = {name: getattr(found, name) for name in names} | {
        "interval": found.interval(level),
        "level": level,
        "by_period": by_period,
        "placebo": {
            n: getattr(placebos, n) for n in ("periods", "estimate", "interval", "p_value")
        },
        "outputs": written,
    }
    return summary


def _column(document: Document, name: str, option: str) -> Array:
    """(units, periods) a further column of a long file."""
    if not isinstance(document, LongDocument):
        raise InputError(
            f"{option} {name} names a column, which takes --long. In a wide table, give "
            "--treated UNIT=PERIOD, and no covariates."
        )
    places = [*document.columns[:2], *document.table.find([name], option)[:1]]
    read = document.table.read({places[2]: "numbers"})[places[2]]
    if read.doubt:
        (words,) = document.table.held(places[2:])
        flags = words.cast(pl.String).str.strip_chars().str.to_lowercase()
        if not flags.drop_nulls().is_in(list(_FLAGS)).all():
            raise InputError(read.doubt)
        read.cells = flags.replace_strict(_FLAGS)
    matrix = np.full(document.shape, np.nan)
    matrix[tuple(document.positions(slice(None)))] = read.cells.cast(float).to_numpy()
    return matrix


def _treatment(document: Document, entries: Sequence[str]) -> Array:
    """(units, periods) from one column's name, or from entries UNIT=FIRST and UNIT=FIRST..LAST."""
    if not entries:
        raise InputError("Say what was treated: --treated UNIT=PERIOD, or with --long a column.")
    if len(entries) == 1 and "=" not in entries[0]:
        return _column(document, entries[0], "--treated")
    layout, treated = document.layout, np.zeros(document.shape, bool)
    ranks = np.argsort(np.argsort(period_times(layout.columns)))
    for entry in entries:
        unit, _, spell = entry.rpartition("=")
        first, *last = (ranks[_position(end, layout.columns)] for end in spell.split("..", 1))
        treated[_position(unit, layout.rows)] |= (ranks >= first) & (
            ranks <= [*last, len(ranks)][0]
        )
    return treated


def _position(label: str, axis: Axis) -> int:
    found = int(label_positions(pl.Series([label]), axis)[0])
    if found == UNKNOWN:
        kind = "unit" if axis.kind == "row" else "period"
        raise InputError(
            f"--treated takes UNIT=PERIOD, and there is no {kind} {label!r}. The first is "
            f"{axis.name(0)}."
        )
    return found


def _treated_cells(found: Effect) -> pl.DataFrame:
    data, study = found.data, found.study
    units, periods = np.nonzero(study.since >= 0)
    outcomes, untreated = study.panel.outcomes[units, periods], study.untreated[units, periods]
    return pl.DataFrame(
        {
            "unit": axis_labels(data.layout.rows, data.units[units]),
            "period": axis_labels(data.layout.columns, data.periods[periods]),
            "outcome": outcomes,
            "counterfactual": untreated,
            "effect": outcomes - untreated,
        }
    )


def _write_plot(found: Effect, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = found.plot(Figure(figsize=(9, 3.6), layout="constrained"))
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=150)
