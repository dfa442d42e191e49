"""`rankfill evaluate`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import rankfill
from rankfill.cli.arguments import build_model, check_exists, fit_arguments, or_stream, read_options
from rankfill.cli.describing import describe_reading
from rankfill.cli.options import Modelling, Running, Source
from rankfill.cli.terminal import Summary
from rankfill.data.intake import take_in_picture
from rankfill.data.layout import Layout
from rankfill.data.observations import Observations
from rankfill.data.structure import find_blocks, structure_warnings, thin_lines
from rankfill.errors import InputError
from rankfill.files.formats import STDIN, family
from rankfill.phrases import counted, listed
from rankfill.results.scores import Evaluation


def evaluate_file(
    path: Path, hiding: dict[str, Any], source: Source, modelling: Modelling, running: Running
) -> Summary:
    check_exists(path := or_stream(path, STDIN), source.mask)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Evaluate one of its files at a time.")
    if running.checkpoint is not None:
        raise InputError("--checkpoint does not apply to `rankfill evaluate`. Drop it.")
    summary, limits = Summary(""), None
    if family(path) == "image":
        from rankfill.cli.pictures import picture_model
        from rankfill.files.images import read_picture

        picture = read_picture(path, source.mask, source.missing)
        observations, layout = take_in_picture(picture.values())
        model = picture_model(modelling)
    else:
        from rankfill.files.reading import read_document

        document = read_document(path, read_options(source, modelling))
        observations, layout, limits = document.observations, document.layout, document.limits
        model = build_model(modelling, layout)
        describe_reading(summary, document.reading)

    arguments = fit_arguments(modelling, running, layout, limits)
    del arguments["checkpoint"]
    result = rankfill.evaluate(observations, model=model, **hiding, **arguments)
    summary.heading = f"Hid and filled {result.count:,} of {observations.count:,} cells of {path}"
    summary.record |= {"input": path, "shape": observations.shape, "observed": observations.count}
    summary.lines.append(("model", f"{type(model).__name__}, rank {result.fit.rank}"))
    describe_scores(summary, result)
    _describe_structure(summary, observations, layout, result.fit.rank)
    # What hiding cells did to the pattern says nothing about the file.
    of_hiding = structure_warnings(result.fit.observations)
    summary.warnings += [warning for warning in result.fit.warnings if warning not in of_hiding]
    return summary


def describe_scores(summary: Summary, result: Evaluation) -> None:
    scale = "column standard deviations" if result.standardised else "the data's units"
    if not np.isnan(result.rmse):
        summary.lines += [
            ("error", f"{result.rmse:.4g} (root mean square, in {scale})"),
            ("column means", f"{result.baseline_rmse:.4g} (the same error, filling with those)"),
        ]
    if result.error_rate is not None:
        commonest = f"{result.baseline_error_rate:.1%} filling with the commonest"
        summary.lines.append(("wrong labels", f"{result.error_rate:.1%} ({commonest})"))
    if result.coverage is not None:
        held = f"{result.coverage:.1%} of true values lay in their {100 * result.level:g}% interval"
        summary.lines.append(("coverage", held))
    if result.interval_score is not None:
        summary.lines.append(("interval score", f"{result.interval_score:.4g}"))
    errors = ("rmse", "baseline_rmse", "error_rate", "baseline_error_rate")
    names = (*errors, "coverage", "interval_score", "level", "standardised")
    summary.record |= {name: getattr(result, name) for name in names}
    summary.record |= {"hidden": result.count, "rank": result.fit.rank}


def _describe_structure(summary: Summary, cells: Observations, layout: Layout, rank: int) -> None:
    for axis, thin in zip((layout.rows, layout.columns), thin_lines(cells, rank), strict=True):
        labels = (thin if axis.labels is None else axis.labels[thin]).tolist()
        lack = "no cell" if rank <= 1 else f"fewer cells than the rank, {rank}"
        text = f"{len(labels):,} with {lack}: {listed(labels)}" if labels else "none"
        summary.lines.append((f"thin {axis.kind}s", text))
        summary.record[f"thin_{axis.kind}s"] = labels
    blocks = find_blocks(cells)
    heights, widths = (np.bincount(of[of >= 0]) for of in (blocks.of_row, blocks.of_column))
    order = np.argsort(-heights * widths, kind="stable")
    sizes = [f"{counted(heights[at], 'row')} by {counted(widths[at], 'column')}" for at in order]
    apart = f"{blocks.count:,} disconnected: {listed(sizes)}"
    summary.lines.append(("blocks", apart if blocks.count > 1 else "1: all cells are connected"))
    summary.record["blocks"] = blocks.count
    if blocks.count > 1:
        summary.warnings.append(structure_warnings(cells)[0])
