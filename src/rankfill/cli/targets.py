"""The files that a job will write."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rankfill.cli.options import Outputs
from rankfill.files.formats import refuse_foreign
from rankfill.files.output import check_targets


def numbered(path: Path, tag: int | str) -> Path:
    return path.with_stem(f"{path.stem}-{tag}")


def written(outputs: Outputs) -> list[Path]:
    copies = range(1, 1 + (outputs.imputations or 0))
    tables = (
        [outputs.output, *(numbered(outputs.output, n) for n in copies)] if outputs.output else []
    )
    return [*tables, *filter(None, (outputs.intervals, outputs.report, outputs.save))]


def check_outputs(
    jobs: Sequence[tuple[Path, Outputs]],
    other_outputs: Sequence[Path | None] = (),
    other_inputs: Sequence[Path | None] = (),
) -> None:
    """Refuse outputs that collide with each other, or with an input unless that was asked for."""
    targets, inputs = list(filter(None, other_outputs)), list(filter(None, other_inputs))
    for path, outputs in jobs:
        targets += written(outputs)
        for table in filter(None, (outputs.output, outputs.intervals)):
            refuse_foreign(table)
        output = outputs.output
        if not (outputs.overwrite and output and output.exists() and output.samefile(path)):
            inputs.append(path)
    check_targets(targets, inputs)
