"""Files that hold numbers and nothing else: NumPy's .npy and Matrix Market."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.atomic import replacing
from rankfill.data import memory
from rankfill.data.cells import Cells
from rankfill.errors import InputError
from rankfill.files import limits, numbers
from rankfill.files.delimited import Dialect
from rankfill.files.document import Document, Fills, Reading, Request, cells_to_set
from rankfill.files.formats import family
from rankfill.files.frames import check_table_target, write_frame
from rankfill.files.options import ReadOptions
from rankfill.files.pairs import absent_pairs, adds_pairs


def holds_bare_matrix(path: Path) -> bool:
    return family(path) in ("numpy", "market")


def write_matrix(path: Path, matrix: Any, comment: str = "") -> None:
    """A dense matrix in any table format, or a sparse one as Matrix Market."""
    if not holds_bare_matrix(path):
        frame = pl.from_numpy(matrix, orient="row").fill_nan(None).lazy()
        write_frame(path, frame, None, Dialect(), defuse=False)
        return
    with replacing(path) as draft, draft.open("wb") as file:
        if family(path) == "numpy":
            np.save(file, matrix, allow_pickle=False)
        else:
            from scipy.io import mmwrite

            mmwrite(file, matrix, comment=comment, symmetry="general")


def read_numpy(path: Path, options: ReadOptions) -> Document:
    try:  # Mapping checks the declared shape against the file's size, and reads nothing yet.
        mapped = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, EOFError) as error:
        raise InputError(
            f"{path.name} is not a whole .npy file of numbers ({error}). Save it with numpy.save."
        ) from error
    if mapped.ndim != 2 or mapped.dtype.kind not in "biuf":
        raise InputError(
            f"{path.name} holds {mapped.dtype} in the shape {mapped.shape}. Save a matrix of real "
            "numbers with 2 dimensions."
        )
    limits.check(path, mapped.size, limits.TABLE_CELLS, "cells", 30)
    return DenseDocument(path, np.array(mapped), options)


def read_market(path: Path, options: ReadOptions) -> Document:
    from scipy.io import mminfo, mmread

    try:
        height, width, entries, _, field, _ = mminfo(path)
        limits.check(path, max(height, width), limits.SIDE, "rows or columns", 64)
        if field not in ("real", "double", "integer"):
            raise InputError(f"{path.name} holds a {field} matrix, and real values are needed.")
        if entries > path.stat().st_size:
            raise InputError(f"{path.name} declares {entries:,} entries and is too short for them.")
        limits.check(path, entries, limits.TABLE_CELLS, "entries", 40)
        matrix = mmread(path, spmatrix=False)
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path.name} cannot be read as Matrix Market: {error}") from error
    kind = DenseDocument if isinstance(matrix, np.ndarray) else SparseDocument
    return kind(path, matrix, options, _comment(path, field))


def _comment(path: Path, field: str) -> str:
    """The file's comment. On the way, a check that SciPy leaves out: it reads "1,5" as 1."""
    allowed = b"0123456789+- \t\r\n" + (b"" if field == "integer" else b".eEnaNAifIFty")
    remarks = []
    with path.open("rb") as file:
        while (line := file.readline()).lstrip().startswith(b"%") or line.isspace():
            remarks.append(line.strip()[1:].decode(errors="replace"))
        while block := file.read(2**24) + file.readline():
            if stray := block.translate(None, allowed)[:1]:
                entry = next(text for text in block.splitlines() if stray in text)
                raise InputError(
                    f"{path.name} has the entry {entry[:60].decode(errors='replace')!r}, which is "
                    f"not written as {field} numbers are. Correct it."
                )
    return "\n".join(remarks[1:])


def _from_one(path: Path, shape: tuple[int, ...]) -> tuple[Array | None, Array | None]:
    """Labels for the axes of a Matrix Market file, which counts from 1."""
    if family(path) != "market":
        return None, None
    return np.arange(1, shape[0] + 1), np.arange(1, shape[1] + 1)


class DenseDocument(Document):
    def __init__(self, path: Path, matrix: Array, options: ReadOptions, comment: str = "") -> None:
        self.path, self.reading, self._comment = path, Reading(), comment
        self.values = numbers.blank_out(matrix, options.missing)
        self._take_in(self.values, *_from_one(path, matrix.shape))

    def check_output(self, path: Path, request: Request) -> None:
        if not holds_bare_matrix(path):
            check_table_target(path, *self.shape)

    def cells(self, request: Request) -> tuple[Array, Array]:
        return cells_to_set(self.values, request)

    def write(self, path: Path, fills: Fills, request: Request) -> int:
        matrix = fills.dense()
        if self.values.dtype.kind == "f" and self.values.dtype.itemsize > 2:
            matrix = matrix.astype(self.values.dtype.newbyteorder("="), copy=False)
        write_matrix(path, matrix, self._comment)
        return int(np.count_nonzero(~np.isnan(matrix[self.cells(request)])))


class SparseDocument(Document):
    """Matrix Market's coordinate form. Entries that it lacks are holes, not zeros."""

    def __init__(self, path: Path, matrix: Any, options: ReadOptions, comment: str = "") -> None:
        self.path, self.reading, self._comment = path, Reading(), comment
        self._rows, self._cols = matrix.coords
        self._values = numbers.blank_out(matrix.data.astype(np.float64), options.missing)
        rows, columns = _from_one(path, matrix.shape)
        cells = Cells(self._rows, self._cols, self._values, matrix.shape)
        self._take_in(cells, rows, columns)

    def _listed(self, request: Request) -> Array:
        return np.flatnonzero(np.isnan(self._values) | request.everywhere)

    def _absent(self, request: Request) -> tuple[Array, Array]:
        if not adds_pairs(self.shape, request, len(self._listed(request))):
            return self._rows[:0], self._cols[:0]
        return absent_pairs(self.shape, (self._rows, self._cols))

    def check_output(self, path: Path, request: Request) -> None:
        if family(path) == "market":
            adds_pairs(self.shape, request, len(self._listed(request)))
            return
        memory.require(16 * self.shape[0] * self.shape[1], f"the dense matrix for {path.name}")
        if family(path) != "numpy":
            check_table_target(path, *self.shape)

    def cells(self, request: Request) -> tuple[Array, Array]:
        listed, (rows, cols) = self._listed(request), self._absent(request)
        return np.concatenate([self._rows[listed], rows]), np.concatenate(
            [self._cols[listed], cols]
        )

    def write(self, path: Path, fills: Fills, request: Request) -> int:
        from scipy.sparse import coo_array

        if family(path) != "market":
            write_matrix(path, matrix := fills.dense())
            return matrix.size - (0 if request.everywhere else self.observations.count)
        rows, cols = self.cells(request)
        listed, new = self._listed(request), fills.at_cells(rows, cols)
        values = np.concatenate([self._values, new[len(listed) :]])
        values[listed] = new[: len(listed)]
        rows = np.concatenate([self._rows, rows[len(listed) :]])
        cols = np.concatenate([self._cols, cols[len(listed) :]])
        write_matrix(path, coo_array((values, (rows, cols)), self.shape), self._comment)
        return int(np.count_nonzero(~np.isnan(new)))
