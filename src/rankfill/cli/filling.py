"""`rankfill complete` and `rankfill denoise`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

import rankfill
from rankfill.api.result import Fit
from rankfill.checks import share, whole_number
from rankfill.cli.answers import axis_labels, with_labels
from rankfill.cli.arguments import (
    POINT_MODELS,
    build_model,
    check_exists,
    fit_arguments,
    or_stream,
    read_options,
    steps_or_span,
)
from rankfill.cli.describing import describe_fit, describe_reading, was_interrupted
from rankfill.cli.options import Modelling, Outputs, Running, Source
from rankfill.cli.targets import check_outputs, copies, written
from rankfill.cli.terminal import INTERRUPTED, Summary
from rankfill.errors import InputError
from rankfill.estimates.base import Target
from rankfill.files import limits
from rankfill.files.document import Document, Fills, Request
from rankfill.files.formats import STDIN, STDOUT, family
from rankfill.files.frames import check_table_target, write_frame
from rankfill.files.matrices import write_matrix
from rankfill.files.reading import read_document
from rankfill.files.wide import WideDocument
from rankfill.phrases import counted, listed
from rankfill.results.gaps import checked_gap

_MOST_NAMES = 40


def fill(
    path: Path,
    outputs: Outputs,
    source: Source,
    modelling: Modelling,
    running: Running,
    as_json: bool,
    denoise: bool,
    scheduler: str | None = None,
) -> int:
    """Check all that can be checked, fit, write each output and print the summary."""
    check_exists(path := or_stream(path, STDIN), source.mask)
    tables = ("output", "intervals", "stacked")
    outputs = replace(outputs, **{n: or_stream(getattr(outputs, n), STDOUT) for n in tables})
    _check_options(outputs, modelling, denoise)
    if scheduler is not None or (source.long and path.is_dir() and not denoise):
        from rankfill.cli.partitions import fit_partitions

        summary, status = fit_partitions(path, outputs, source, modelling, running, scheduler)
    elif path.is_dir() or family(path) == "image":
        from rankfill.cli.pictures import fill_pictures

        if source.row_features or source.column_features:
            raise InputError("--row-features and --column-features go with tables. Drop them.")
        if outputs.stacked or outputs.max_gap or STDOUT in written(outputs):
            raise InputError(
                "--stacked, --max-gap and - go with tables. Name a file for each image."
            )
        summary, status = fill_pictures(path, outputs, source, modelling, running, denoise)
    else:
        summary, status = _fill_document(path, outputs, source, modelling, running, denoise)
    summary.show(as_json)
    return status


def _check_options(outputs: Outputs, modelling: Modelling, denoise: bool) -> None:
    share("--level", outputs.level, 0.9)
    if not written(outputs):
        raise InputError("Nothing would be written. Name the output with -o FILE.")
    if outputs.max_gap is not None:
        checked_gap(steps_or_span(outputs.max_gap))
        if denoise or outputs.imputations:
            raise InputError("--max-gap goes with `complete`, and without --imputations.")
    if outputs.stacked is not None and outputs.imputations is None:
        raise InputError("--stacked goes with --imputations N.")
    if outputs.imputations is not None:
        whole_number("--imputations", outputs.imputations, 1)
        if denoise or (outputs.stacked is None and outputs.output in (None, STDOUT)):
            raise InputError("--imputations goes with `complete`, and -o FILE or --stacked FILE.")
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
    features = [source.row_features, source.column_features]
    check_outputs([(path, outputs)], [running.checkpoint], features)
    document = read_document(path, read_options(source, modelling))
    request = Request(denoise, outputs.pairs, not outputs.verbatim)
    if outputs.output is not None:
        document.check_output(outputs.output, request)
    if outputs.intervals is not None and family(outputs.intervals) != "numpy":
        check_table_target(outputs.intervals, len(document.cells(request)[0]) + 1, 8)
    if outputs.stacked is not None:
        _check_stacked(outputs.stacked, document, outputs.imputations or 1)

    model = build_model(modelling, document.layout)
    arguments = fit_arguments(modelling, running, document.layout, document.limits)
    fit = rankfill.fit(document.observations, model, **arguments)
    # A rough fill is not worth an earlier output, and no unfinished one is worth the input.
    if was_interrupted(fit, in_warmup=not outputs.overwrite):
        raise KeyboardInterrupt

    labelled = replace(fit, layout=document.layout)
    fills, counts = _fills(fit, denoise, outputs.max_gap), [0]
    jobs: list[Callable[[], object]] = []
    if outputs.save is not None:
        jobs.append(partial(labelled.save, outputs.save))
    if outputs.intervals is not None:
        ends = (outputs.intervals, document, fit, fills, request, outputs.level)
        jobs.append(partial(_write_intervals, *ends))
    if outputs.imputations is not None:
        drawn = [Fills(matrix.view) for matrix in fit.imputations(outputs.imputations)]
        own = zip(copies(outputs), drawn, strict=False)
        jobs += [partial(document.write, copy, draw, request) for copy, draw in own]
        if outputs.stacked is not None:
            jobs.append(partial(_write_stacked, outputs.stacked, document, drawn, request))
    if (output := outputs.output) is not None:  # After the other tables: it may replace the input.
        jobs.append(lambda: counts.append(document.write(output, fills, request)))
    if outputs.report is not None:
        jobs.append(partial(labelled.report, outputs.report))
    _run_all(jobs)
    count = counts[-1]

    size = f"{counted(fit.shape[0], 'row')} by {counted(fit.shape[1], 'column')}"
    did = f"{'Denoised' if denoise else 'Filled'} {counted(count, 'cell')} of"
    summary = Summary(f"{did if outputs.output else 'Fitted'} {path} ({size})")
    summary.record |= {"input": path, "filled": count}
    summary.on_stderr = STDOUT in written(outputs)
    described = [role.label for role in document.layout.roles.values()]
    describe_reading(summary, document.reading, described)
    if isinstance(document, WideDocument) and outputs.output and not denoise:
        _describe_categories(summary, document, request)
    describe_fit(summary, labelled)
    if not denoise and fit.observations.density == 1 and source.absent != "zero":
        summary.warnings.append(
            f"The modelled columns of {path.name} have no holes. If a number marks them, give "
            "--missing; if each line is one cell, give --long; to remove noise, use `rankfill "
            "denoise`."
        )
    summary.lines.append(("wrote", ", ".join(map(str, written(outputs)))))
    summary.record["outputs"] = written(outputs)
    return summary, INTERRUPTED if was_interrupted(fit) else 0


def _run_all(jobs: list[Callable[[], object]]) -> None:
    """An output that cannot be written, as when it is open elsewhere, costs no other."""
    failures = []
    for job in jobs:
        try:
            job()
        except BrokenPipeError:
            raise
        except OSError as error:
            failures.append(str(error if error.filename else error.strerror or error))
    if failures:
        raise OSError(" ".join(failures))


def _describe_categories(summary: Summary, document: WideDocument, request: Request) -> None:
    cols = document.cells(request)[1]
    counts = Counter(cols[np.isin(cols, document.labelled)].tolist())
    filled = {document.reading.modelled[at]: counts[at] for at in sorted(counts)}
    summary.record["filled_categories"] = filled
    if filled:
        each = listed((f"{count:,} in {name}" for name, count in filled.items()), _MOST_NAMES)
        summary.lines.append(("categories", f"{counts.total():,} filled: {each}"))


def _check_stacked(path: Path, document: Document, count: int) -> None:
    if not isinstance(document, WideDocument):
        raise InputError("--stacked goes with a wide table. Give -o FILE for a file of each copy.")
    if "imputation" in document.table.names:
        raise InputError("--stacked adds a column 'imputation', and the table has one. Rename it.")
    check_table_target(path, 1 + count * document.shape[0], 1 + len(document.table.names))
    document.table.check_output(path)


def _write_stacked(path: Path, document: Document, drawn: list[Fills], request: Request) -> None:
    assert isinstance(document, WideDocument)
    table = document.table
    frames = (
        table.frame(document.edits(fills, request)).select(pl.lit(n).alias("imputation"), pl.all())
        for n, fills in enumerate(drawn, 1)
    )
    names = ["imputation", *map(table.title, range(len(table.names)))]
    frame = pl.concat(frames, how="vertical_relaxed")
    table.warnings += write_frame(path, frame, names, document.dialect, request.defuse)


def _fills(fit: Fit, denoise: bool, max_gap: str | None) -> Fills:
    if max_gap is not None:
        return Fills(cache(partial(fit.completed, steps_or_span(max_gap))))
    dense = cache(fit.denoised if denoise else fit.completed)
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
        ends = np.stack(fit.interval(level=level, of=of))
        write_matrix(path, ends[:, :, document.numeric])
        return
    rows, cols = document.cells(request)
    values = fills.at_cells(rows, cols)
    rows, cols, values = (e[~np.isnan(values) | request.everywhere] for e in (rows, cols, values))
    lower, upper = fit.interval(rows, cols, level=level, of=of)
    numbers = {"value": values, "lower": lower, "upper": upper}
    layout = document.layout
    frame = pl.DataFrame(
        {"row": axis_labels(layout.rows, rows), "column": axis_labels(layout.columns, cols)}
        | with_labels(replace(fit, layout=layout), rows, cols, numbers, level)
    )
    warnings = write_frame(path, frame, frame.columns, document.dialect, request.defuse)
    document.reading.warnings += warnings
