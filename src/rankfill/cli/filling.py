"""`rankfill complete` and `rankfill denoise`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import rankfill
from rankfill.api.result import Fit
from rankfill.arrays import Array
from rankfill.checks import share, whole_number
from rankfill.cli.arguments import POINT_MODELS, build_model, check_exists, fit_arguments
from rankfill.cli.describing import describe_fit, describe_reading, was_interrupted
from rankfill.cli.options import Modelling, Outputs, Running, Source
from rankfill.cli.targets import check_outputs, numbered, written
from rankfill.cli.terminal import INTERRUPTED, Summary
from rankfill.data.axis import Axis
from rankfill.errors import InputError
from rankfill.estimates.base import Target
from rankfill.files import limits
from rankfill.files.document import Document, Fills, Request
from rankfill.files.formats import family
from rankfill.files.frames import check_table_target, write_frame
from rankfill.files.matrices import write_matrix
from rankfill.files.reading import read_document
from rankfill.phrases import counted


def fill(
    path: Path,
    outputs: Outputs,
    source: Source,
    modelling: Modelling,
    running: Running,
    as_json: bool,
    denoise: bool,
) -> int:
    """Check all that can be checked, fit, write each output and print the summary."""
    check_exists(path, source.mask)
    _check_options(outputs, modelling, denoise)
    if path.is_dir() or family(path) == "image":
        from rankfill.cli.pictures import fill_pictures

        summary, status = fill_pictures(path, outputs, source, modelling, running, denoise)
    else:
        summary, status = _fill_document(path, outputs, source, modelling, running, denoise)
    summary.show(as_json)
    return status


def _check_options(outputs: Outputs, modelling: Modelling, denoise: bool) -> None:
    share("--level", outputs.level, 0.9)
    if not (outputs.output or outputs.save or outputs.report or outputs.intervals):
        raise InputError("Nothing would be written. Name the output with -o FILE.")
    if outputs.imputations is not None:
        whole_number("--imputations", outputs.imputations, 1)
        if denoise or outputs.output is None:
            raise InputError("--imputations goes with `rankfill complete` and -o FILE.")
    if modelling.model in POINT_MODELS and (outputs.intervals or outputs.imputations):
        raise InputError(
            f"--model {modelling.model} gives no intervals or imputations. Use adaptive, "
            "nuclear-norm or normal-product."
        )


def _fill_document(
    path: Path,
    outputs: Outputs,
    source: Source,
    modelling: Modelling,
    running: Running,
    denoise: bool,
) -> tuple[Summary, int]:
    if source.mask is not None:
        raise InputError(
            "--mask goes with images. In a table, name a hole's marker with --missing."
        )
    check_outputs([(path, outputs)], [running.checkpoint])
    document = read_document(path, source.checked())
    request = Request(denoise, outputs.pairs, not outputs.verbatim)
    if outputs.output is not None:
        document.check_output(outputs.output, request)
    if outputs.intervals is not None and family(outputs.intervals) != "numpy":
        check_table_target(outputs.intervals, len(document.cells(request)[0]) + 1, 5)

    model = build_model(modelling, document.layout)
    arguments = fit_arguments(modelling, running, document.layout, document.limits)
    fit = rankfill.fit(document.observations, model, **arguments)
    # A rough fill is not worth an earlier output, and no unfinished one is worth the input.
    if was_interrupted(fit, in_warmup=not outputs.overwrite):
        raise KeyboardInterrupt

    labelled = replace(fit, layout=document.layout)
    if outputs.save is not None:
        labelled.save(outputs.save)
    fills, count = _fills(fit, denoise), 0
    if outputs.intervals is not None:
        _write_intervals(outputs.intervals, document, fit, fills, request, outputs.level)
    if outputs.output is not None:
        if outputs.imputations is not None:
            for number, matrix in enumerate(fit.imputations(outputs.imputations), 1):
                document.write(numbered(outputs.output, number), Fills(matrix.view), request)
        count = document.write(outputs.output, fills, request)  # Last: it may replace the input.
    if outputs.report is not None:
        labelled.report(outputs.report)

    size = f"{counted(fit.shape[0], 'row')} by {counted(fit.shape[1], 'column')}"
    did = f"{'Denoised' if denoise else 'Filled'} {counted(count, 'cell')} of"
    summary = Summary(f"{did if outputs.output else 'Fitted'} {path} ({size})")
    summary.record |= {"input": path, "filled": count}
    describe_reading(summary, document.reading)
    describe_fit(summary, fit)
    if not denoise and fit.observations.density == 1:
        summary.warnings.append(
            f"{path.name} has no holes. If a number marks them, give --missing; if each line is "
            "one cell, give --long; to remove noise, use `rankfill denoise`."
        )
    summary.lines.append(("wrote", ", ".join(map(str, written(outputs)))))
    summary.record["outputs"] = written(outputs)
    return summary, INTERRUPTED if was_interrupted(fit) else 0


def _fills(fit: Fit, denoise: bool) -> Fills:
    dense = fit.denoised if denoise else fit.completed
    # Whole rows are quicker than cells, and only `completed` keeps a censored cell under its limit.
    if fit.shape[0] * fit.shape[1] <= limits.PAIRS or fit.task.censored is not None:
        return Fills(dense)
    return Fills(dense, fit.predict)


def _write_intervals(
    path: Path, document: Document, fit: Fit, fills: Fills, request: Request, level: float
) -> None:
    """A line for each cell that was set; or for .npy, the lower matrix on the upper."""
    of: Target = "signal" if request.everywhere else "value"
    if family(path) == "numpy":
        write_matrix(path, np.stack(fit.interval(level=level, of=of)))
        return
    rows, cols = document.cells(request)
    lower, upper = fit.interval(rows, cols, level=level, of=of)
    frame = pl.LazyFrame(
        {
            "row": _labels(document.layout.rows, rows),
            "column": _labels(document.layout.columns, cols),
            "value": fills.at_cells(rows, cols),
            "lower": lower,
            "upper": upper,
        },
        nan_to_null=True,
    )
    names = frame.collect_schema().names()
    document.reading.warnings += write_frame(path, frame, names, document.dialect, request.defuse)


def _labels(axis: Axis, positions: Array) -> pl.Series:
    return (
        pl.Series(positions) if axis.labels is None else pl.Series(axis.labels.tolist())[positions]
    )
