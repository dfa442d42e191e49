"""Files that hold numbers and nothing else: NumPy's .npy and Matrix Market."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.data.cells import Cells
from rankfill.errors import InputError
from rankfill.files import limits, numbers
from rankfill.files.dialect import Dialect
from rankfill.files.document import Document, Fills, Listed, Request
from rankfill.files.formats import family, read_bytes, writing
from rankfill.files.frames import check_table_target, write_frame
from rankfill.files.options import ReadOptions

_SIGNS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}


def holds_bare_matrix(path: Path) -> bool:
    return family(path) in ("numpy", "market")


def write_matrix(path: Path, matrix: Any, comment: str = "", symmetry: str = "general") -> None:
    """A dense matrix in any table format, or a sparse one as Matrix Market."""
    if not holds_bare_matrix(path):
        frame = pl.from_numpy(matrix, orient="row").fill_nan(None)
        write_frame(path, frame, None, Dialect(), defuse=False)
        return
    with writing(path) as file:
        if family(path) == "numpy":
            np.save(file, matrix, allow_pickle=False)
        else:
            from scipy.io import mmwrite

            mmwrite(text := io.BytesIO(), matrix, comment=comment, symmetry=symmetry)
            file.write(text.getbuffer())


def read_numpy(path: Path, options: ReadOptions) -> Document:
    with limits.refusing_damage(path, "a whole .npy file of numbers"):
        mapped = np.lib.format.open_memmap(path, mode="r")  # Checks the size, and reads nothing.
    if mapped.ndim != 2 or mapped.dtype.kind not in "biuf":
        raise InputError(
            f"{path.name} holds {mapped.dtype} in the shape {mapped.shape}. Save a matrix of real "
            "numbers with 2 dimensions."
        )
    limits.check(path, mapped.size, limits.TABLE_CELLS, "cells", 30)
    return DenseDocument(path, options, np.array(mapped))


def read_market(path: Path, options: ReadOptions) -> Document:
    from scipy.io import mminfo, mmread

    data = read_bytes(path)
    with limits.refusing_damage(path, "Matrix Market"):
        height, width, entries, _, field, symmetry = mminfo(io.BytesIO(data))
        limits.check(path, max(height, width), limits.SIDE, "rows or columns", 64)
        if entries > len(data):
            raise ValueError(f"it is too short for the {entries:,} entries that it declares.")
        if field == "complex" or (_SIGNS[symmetry] and height != width):
            raise ValueError(f"it holds a {field} {symmetry} matrix of {height} by {width}.")
        limits.check(path, entries, limits.TABLE_CELLS, "entries", 40)
        header = {"comment": _comment(io.BytesIO(data), field), "symmetry": symmetry}
        matrix = mmread(io.BytesIO(data + b"\n"), spmatrix=False)
    kind = DenseDocument if isinstance(matrix, np.ndarray) else SparseDocument
    return kind(path, options, matrix, **header)


def _comment(file: io.BytesIO, field: str) -> str:
    """The file's comment. On the way, a check that SciPy leaves out: it reads "1,5" as 1."""
    allowed = b"0123456789+- \t\r\n" + (b"" if field == "integer" else b".eEnaNAifIFty")
    remarks = []
    while (line := file.readline()).lstrip().startswith(b"%") or line.isspace():
        remarks.append(line.strip()[1:].decode(errors="replace"))
    while block := file.read(2**24) + file.readline():
        if stray := block.translate(None, allowed)[:1]:
            entry = next(text for text in block.splitlines() if stray in text)[:60]
            raise ValueError(f"the entry {entry.decode(errors='replace')!r} is no {field} number.")
    return "\n".join(remarks[1:])


class DenseDocument(Document):
    """Of a symmetric matrix the lower triangle is filled, and the upper one mirrors it."""

    def __init__(self, path: Path, options: ReadOptions, matrix: Any, **header: str) -> None:
        super().__init__(path, options)
        self.header, self.sign = header, _SIGNS[header.get("symmetry", "general")]
        rows, columns = (np.arange(1, side + 1) if header else None for side in matrix.shape)
        self._take_in(self._data(matrix), rows, columns)

    def _data(self, matrix: Any) -> Any:
        self.values = numbers.blank_out(matrix, self.options.markers)
        return self.values

    def _lower(self, cells: Array) -> Array:
        return np.tril(cells, min(self.sign, 0)) if self.sign else cells

    def check_output(self, path: Path, request: Request) -> None:
        memory.require(16 * self.shape[0] * self.shape[1], f"the dense matrix for {path.name}")
        if not holds_bare_matrix(path):
            check_table_target(path, *self.shape)

    def cells(self, request: Request) -> tuple[Array, Array]:
        rows, cols = np.nonzero(self._lower(np.isnan(self.values) | request.everywhere))
        return rows, cols

    def write(self, path: Path, fills: Fills, request: Request) -> int:
        matrix = fills.dense()
        if self.values.dtype.kind == "f" and self.values.dtype.itemsize > 2:
            matrix = matrix.astype(self.values.dtype.newbyteorder("="), copy=False)
        if self.sign:
            matrix = self._lower(matrix) + self.sign * np.tril(matrix, -1).T
        write_matrix(path, matrix, **self.header)
        return self._count_in(matrix, request)


class SparseDocument(Listed, DenseDocument):
    """Matrix Market's coordinate form."""

    def _data(self, matrix: Any) -> Any:
        values = numbers.blank_out(matrix.data.astype(np.float64), self.options.markers)
        own = matrix.row >= matrix.col if self.sign else slice(None)
        self._rows, self._cols, self.values = matrix.row[own], matrix.col[own], values[own]
        self.count, self.hole_lines = len(self.values), np.flatnonzero(np.isnan(self.values))
        return Cells(matrix.row, matrix.col, values, matrix.shape)

    def positions(self, lines: Array | slice) -> Sequence[Array]:
        return self._rows[lines], self._cols[lines]

    def absent(self) -> Array:
        return self._lower(super().absent())

    def check_output(self, path: Path, request: Request) -> None:
        if family(path) == "market":
            self.adds_pairs(request)
        else:
            DenseDocument.check_output(self, path, request)

    def write(self, path: Path, fills: Fills, request: Request) -> int:
        kind = Listed if family(path) == "market" else DenseDocument
        return kind.write(self, path, fills, request)

    def write_lines(self, path: Path, lines: Array, new: Sequence[Array], request: Request) -> None:
        from scipy.sparse import coo_array

        old = (self._rows, self._cols, self.values)
        rows, cols, values = (np.append(a, b[len(lines) :]) for a, b in zip(old, new, strict=True))
        values[lines] = new[2][: len(lines)]
        write_matrix(path, coo_array((values, (rows, cols)), self.shape), **self.header)
