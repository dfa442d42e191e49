"""The pairs of row and column that a list of cells lacks, and whether an output gets them."""

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.errors import InputError
from rankfill.files import limits
from rankfill.files.document import Request

_ELSE = "Use --save FILE in place of -o, and then `rankfill predict` for the cells you want."


def adds_pairs(shape: tuple[int, int], request: Request, listed: int) -> bool:
    """Whether to add every absent pair, given how many `listed` cells are to be set."""
    size = shape[0] * shape[1]
    if request.pairs == "all":
        memory.require(60 * size, f"listing all {size:,} pairs of row and column", _ELSE)
        return True
    if request.pairs == "auto" and not request.everywhere and size <= limits.PAIRS:
        return True
    if listed == 0:
        raise InputError(
            f"No line of the file lacks its value, so there is nothing to fill but the absent "
            f"pairs of {shape[0]:,} rows and {shape[1]:,} columns, which would take {size:,} "
            f"lines (--pairs all). {_ELSE}"
        )
    return False


def absent_pairs(shape: tuple[int, int], *present: tuple[Array, Array]) -> tuple[Array, Array]:
    absent = np.ones(shape, bool)
    for cells in present:
        absent[cells] = False
    rows, cols = np.nonzero(absent)
    return rows, cols
