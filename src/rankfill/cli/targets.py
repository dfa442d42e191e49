"""The files that a job will write, checked before any work is done."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from rankfill.atomic import check_writable
from rankfill.cli.options import Outputs
from rankfill.errors import InputError
from rankfill.files.formats import STDIN, STDOUT, check_suffix, suffix


def numbered(path: Path, tag: int | str) -> Path:
    """Such as "out-1.csv.gz"."""
    stem = path.stem if suffix(path) == path.suffix.lower() else Path(path.stem).stem
    return path.with_name(f"{stem}-{tag}{path.name.removeprefix(stem)}")


def copies(outputs: Outputs) -> list[Path]:
    """The imputations' files, if each has its own."""
    if outputs.output is None or outputs.stacked is not None:
        return []
    return [numbered(outputs.output, n) for n in range(1, 1 + (outputs.imputations or 0))]


def written(outputs: Outputs) -> list[Path]:
    others = (outputs.stacked, outputs.intervals, outputs.report, outputs.save)
    return list(filter(None, (outputs.output, *copies(outputs), *others)))


def check_outputs(
    jobs: Sequence[tuple[Path, Outputs]],
    other_outputs: Sequence[Path | None] = (),
    other_inputs: Sequence[Path | None] = (),
) -> None:
    """Refuse outputs that collide with each other, or with an input unless that was asked for."""
    targets, inputs = list(filter(None, other_outputs)), list(filter(None, other_inputs))
    for path, outputs in jobs:
        targets += written(outputs)
        for table in filter(None, (outputs.output, outputs.intervals, outputs.stacked)):
            check_suffix(table, path)
        output = outputs.output
        may_replace = outputs.overwrite and output and output.exists() and path.exists()
        if not (may_replace and output and output.samefile(path)):
            inputs.append(path)
    check_targets(targets, inputs)


def check_targets(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    protected = {_identity(path) for path in inputs if path != STDIN}
    seen = set()
    for target in targets:
        if str(target) == "-":
            raise InputError("Only a table can go to standard output. Name a file.")
        if target.resolve() in seen:
            raise InputError(f"Two outputs would be written to {target}. Give each its own name.")
        seen.add(target.resolve())
        if target != STDOUT:
            check_writable(target)
        if not target.exists():
            continue
        if _identity(target) in protected:
            raise InputError(
                f"{target} is an input. Name another file, or give --overwrite to let -o replace "
                "the file being filled."
            )
        if not target.is_file() or not os.access(target, os.W_OK):
            raise InputError(f"{target} is read-only or not an ordinary file. Name another.")


def _identity(path: Path) -> tuple[int, int]:
    """The same for every link to a file, and for every spelling of its name."""
    status = path.stat()
    return status.st_dev, status.st_ino
