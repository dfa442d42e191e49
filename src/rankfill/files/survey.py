"""Stata, SPSS and SAS files: labelled codes are categories, and missing codes are holes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rankfill.atomic import replacing
from rankfill.errors import InputError
from rankfill.files import limits
from rankfill.files.formats import suffix
from rankfill.files.options import ReadOptions
from rankfill.files.table import QUANTITIES, Column, Edits, Table

_FORMATS = {".zsav": "sav", ".xpt": "xport"}
_KEPT = {
    "sav": "variable_value_labels missing_ranges variable_display_width variable_measure",
    "dta": "variable_value_labels missing_user_values",
    "xport": "table_name",
}
"""For each format that can be written, what its writer takes under its reader's name for it."""


class SurveyTable(Table):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        about = self._load(path, metadataonly=True)[1]
        cells = (about.number_rows or 0) * about.number_columns
        limits.check(path, cells, limits.TABLE_CELLS, "cells", 80)
        data, about = self._load(path)
        self.names, self.height = list(data), len(next(iter(data.values()), ()))
        columns = (pl.Series(cells, strict=False) for cells in data.values())
        self._codes = [self._blanked(at, codes) for at, codes in enumerate(columns)]
        self._labels, self._kinds = about.variable_value_labels, dict(about.variable_measure)
        if _format(path) == "sas7bdat" and (catalog := path.with_suffix(".sas7bcat")).exists():
            sets, names = self._load(catalog)[1].value_labels, about.variable_to_label
            self._labels = {name: sets.get(own, {}) for name, own in names.items()}

    def _load(self, path: Path, **more: Any) -> Any:
        if find_spec("pyreadstat") is None:
            raise InputError(f"{path.name} needs the extra `survey`: pip install pyreadstat")
        read = getattr(import_module("pyreadstat"), f"read_{_format(path)}")
        more |= {"encoding": self.options.encoding} if self.options.encoding else {}
        with limits.refusing_damage(path, "a Stata, SPSS or SAS file"):
            return read(path, output_format="dict", **more)

    def held(self, columns: Sequence[int]) -> list[pl.Series]:
        return [self._as_labelled(self._codes[at], self.names[at]) for at in columns]

    def _as_labelled(self, codes: pl.Series, name: str) -> pl.Series:
        """Labels where each code in use has its own. A scale labelled at its ends stays numbers."""
        used, labels = codes.drop_nulls().unique().sort(), self._labels.get(name, {})
        levels = list(dict.fromkeys(labels[code] for code in used if code in labels))
        if self._kinds.get(name) in QUANTITIES or not 0 < len(levels) == len(used):
            return codes.replace("", None) if codes.dtype == pl.String else codes
        dtype = pl.Enum(levels) if self._kinds.get(name) == "ordinal" else pl.Categorical()
        return codes.replace_strict(used, levels).cast(dtype)

    def read(self, wanted: Mapping[int, str | None]) -> dict[int, Column]:
        self._kinds |= {self.names[at]: k for at, k in wanted.items() if k not in (None, "auto")}
        return super().read(wanted)

    def check_output(self, path: Path, added_rows: int = 0) -> None:
        if added_rows or _format(path) != _format(self.path) or _format(path) not in _KEPT:
            super().check_output(path, added_rows)

    def write(self, path: Path, edits: Edits, defuse: bool) -> None:
        if (kind := _format(path)) not in _KEPT:
            super().write(path, edits, defuse)
            return
        coded = {} if kind == "xport" else {"user_missing": True}
        data, about = self._load(self.path, disable_datetime_conversion=True, **coded)
        formats = about.original_variable_types
        for at, rows, values in edits.by_column():
            cells = np.array(data[name := self.names[at]], object)
            cells[rows] = cells[values.astype(int)] if at in edits.labelled else values
            data[name] = cells.tolist()
            if kind == "sav" and (values % 1).any() and formats[name].endswith(".0"):
                formats[name] = "F8.2"  # Else SPSS would show the fills as whole numbers.
        for name, stored in about.readstat_variable_types.items():
            if name in about.missing_user_values:  # Stata's .a to .z come as letters among numbers.
                mixed = [float(cell) if isinstance(cell, int) else cell for cell in data[name]]
                data[name] = pl.Series(mixed, dtype=pl.Object)
            elif stored != "string" and all(cell is None for cell in data[name]):
                data[name] = pl.Series(data[name], dtype=pl.Float64)
        kept = {name: getattr(about, name) for name in ("column_labels", *_KEPT[kind].split())}
        kept |= {"file_label": about.file_label or "", "variable_format": formats}
        if kind == "sav":
            kept |= {"note": about.notes or None, "compress": suffix(path) == ".zsav"}
        with replacing(path) as draft:
            write = getattr(import_module("pyreadstat"), f"write_{kind}")
            write(pl.DataFrame(data, strict=False), draft, **kept)


def _format(path: Path) -> str:
    return _FORMATS.get(suffix(path), suffix(path)[1:])
