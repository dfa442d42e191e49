"""Refusing, before any work is done, outputs that would destroy something or cannot be made."""

import os
from collections.abc import Iterable
from pathlib import Path

from rankfill.atomic import check_writable
from rankfill.errors import InputError


def check_targets(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    protected = {_identity(path) for path in inputs}
    seen = set()
    for target in targets:
        if str(target) == "-":
            raise InputError("Outputs go to files, and stdout takes the summary. Name a file.")
        check_writable(target)
        if target.resolve() in seen:
            raise InputError(f"Two outputs would be written to {target}. Give each its own name.")
        seen.add(target.resolve())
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
