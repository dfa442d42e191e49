"""CSV and its kin, held line by line so that all but the holes is written back as it was typed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.files import limits, numbers
from rankfill.files.dialect import SEPARATORS, read_text
from rankfill.files.frames import defused, quoted
from rankfill.files.grid import Grid
from rankfill.files.numbers import COMMA, COMMA_OR_GROUP, MISSING, NUMBER, POINT, TEXT
from rankfill.files.options import ReadOptions
from rankfill.threads import Threads

_HIDDEN = "\ufdd0"  # Unicode keeps this one out of files, for uses like ours.
_SAMPLE_LINES = 1000
_WIDEST = 1000
"""Past this many columns, reading by column is no quicker."""


class Delimited(Grid):
    """A text file of separated fields. A CSV parser alone would forget quotes and padding."""

    separator: str

    def __init__(self, path: Path, options: ReadOptions) -> None:
        data, self.dialect = read_text(path, options)
        self.path, self.separator, self._markers = path, self.dialect.separator, options.markers
        self._between, padding = rf"\x{{{ord(self.separator):x}}}", " *" * (self.separator != " ")
        self._in_quotes, self._has_quotes = rf'{padding}"(?:[^"]|"")*"{padding}', b'"' in data
        self._lines = self._records(data)
        del data
        if self.separator == " " and len(set(self._count_fields(self._lines)) - {1}) > 1:
            # Columns lined up with runs of spaces.
            self._lines = self._lines.str.strip_chars().str.replace_all('("[^"]*")|( ) +', "$1$2")
        name = SEPARATORS.get(self.separator, self.separator)
        self.facts = {"separator": name, "encoding": self.dialect.encoding}
        self._parse(int(self._count_fields(self._lines[:_SAMPLE_LINES]).max()))

    def _records(self, data: bytes) -> pl.Series:
        """The lines without their ends. One goes on past a line end in quotes."""
        lines = pl.read_lines(data).to_series()
        unclosed = self._has_quotes and (lines.str.count_matches('"', literal=True) % 2).sum()
        if unclosed or (b"\r" in data and lines.str.contains("\r", literal=True).any()):
            field = rf"(?:{self._in_quotes}|[^{self._between}\r\n]*)"
            whole = pl.Series([data.decode() + "\n" * (not data.endswith((b"\r", b"\n")))])
            records = whole.str.extract_all(rf"{field}(?:{self._between}{field})*(?:\r\n|\r|\n)")
            lines = pl.Series(records[0]).str.strip_chars_end("\r\n")
        return lines

    def _count_fields(self, lines: pl.Series) -> Array:
        count = pl.first().str.count_matches(self.separator, literal=True)
        if self._has_quotes:
            runs = rf"(?:^|{self._between})(?:{self._in_quotes}(?:{self._between}|$))+"
            within = pl.first().str.extract_all(runs).list.join("")
            count -= (
                within.str.extract_all('"[^"]*"').list.join("").str.count_matches(self._between)
            )
        return lines.to_frame().select(count).to_series().to_numpy().astype(np.int64) + 1

    def _fields(self, rows: Array) -> pl.Series:
        """The cells as typed, with `_HIDDEN` for a separator in quotes; null past a line's end."""
        lines, lengths, width = self._lines.gather(rows), self.lengths[rows], self.shape[1]
        if self._has_quotes:
            # A piece is a quoted field, a run of fields without quotes, or a field like: 5" disk.
            pattern = rf'(?:{self._in_quotes}|[^"]*|[^{self._between}]*){self._between}'
            piece = pl.element().str.strip_suffix(self.separator)
            hidden = piece.str.replace_all(self.separator, _HIDDEN, literal=True)
            pieces = (lines + self.separator).str.extract_all(pattern)
            pieces = pieces.list.eval(
                pl.when(piece.str.contains('"')).then(hidden).otherwise(piece)
            )
            lines = pieces.list.join(self.separator)
        fields = lines.str.split(self.separator).explode()
        if (lengths < width).any():
            present = (np.arange(width) < lengths[:, None]).ravel()
            fields = fields.gather(pl.Series(np.cumsum(present) - 1).set(pl.Series(~present), None))
        return fields

    def _plain(self, fields: pl.Series) -> pl.Series:
        fields = fields.fill_null("")
        if len(at := fields.str.contains('"', literal=True).arg_true()):
            bare = fields.gather(at).str.strip_chars(" ")
            inner = bare.str.strip_prefix('"').str.strip_suffix('"')
            enclosed = inner.str.len_bytes() + 2 == bare.str.len_bytes()
            inner = inner.str.replace_many(['""', _HIDDEN], ['"', self.separator])
            fields = fields.scatter(at, inner.zip_with(enclosed, bare))
        return fields

    def text(self, rows: Array) -> pl.Series:
        return self._plain(self._fields(rows))

    def quoted(self, rows: Array) -> Array:
        marks = self._fields(rows).str.contains('^ *"').fill_null(False)
        return marks.to_numpy().reshape(len(rows), -1)

    def line(self, row: int) -> int:
        return row + 1 + int(self._lines[:row].str.count_matches("\n", literal=True).sum())

    def column_text(self, rows: Array, columns: Sequence[int]) -> list[pl.Series]:
        others = [at for at in columns if at not in self._kept]
        split = dict(zip(others, super().column_text(rows, others), strict=True))
        return [split[at] if at in split else self._kept[at].gather(rows) for at in columns]

    def _parse(self, width: int) -> None:
        """Set `values` and `kinds`. The first lines show what polars can read of the others."""
        self.shape, self.lengths = (len(self._lines), width), np.full(len(self._lines), width)
        limits.check(self.path, self.shape[0] * width, limits.TABLE_CELLS, "cells", 30)
        self.values, self.kinds = (np.empty(self.shape, kind, "F") for kind in (float, np.uint8))
        first = next(self.chunks(np.arange(min(_SAMPLE_LINES, self.shape[0]))))
        text, kinds = self._by_cell(first), self.kinds[len(first) // 2 : len(first)]
        is_plain = ((kinds != TEXT) & (kinds <= COMMA_OR_GROUP)).all(axis=0)
        is_plain[0] = False  # It often names the rows, so its text is kept.
        marks = [mark for mark in (POINT, COMMA) if (kinds[:, is_plain] == mark).any()]
        marks = marks or [POINT if self.separator == "," else NUMBER]
        holes = text.filter(self.kinds[first].ravel() == MISSING).mode().sort()[:1].to_list()
        kept, quick = np.flatnonzero(~is_plain).tolist(), len(marks) == 1 and 1 < width <= _WIDEST

        def parse(rows: Array) -> list[pl.Series]:
            if quick and rows[0] and (columns := self._by_column(rows, is_plain, marks[0], holes)):
                return columns
            cells = self._by_cell(rows) if rows[0] else text
            return [cells.gather_every(width, at) for at in kept]

        with Threads(pl.thread_pool_size()) as threads:
            parts = threads.map(parse, [first, *self.chunks(np.arange(len(first), self.shape[0]))])
        self._kept = {at: pl.concat(own) for at, *own in zip(kept, *parts, strict=True)}
        if self.lengths.max() > width:
            self._parse(int(self.lengths.max()))

    def _by_cell(self, rows: Array) -> pl.Series:
        block = slice(rows[0], rows[-1] + 1)
        self.lengths[block] = self._count_fields(self._lines[block])
        if self.lengths[block].max() > self.shape[1]:  # `_parse` starts again with more columns.
            return pl.Series(dtype=pl.String)
        parsed = numbers.parse(text := self.text(rows), self._markers)
        self.values[block], self.kinds[block] = (part.reshape(len(rows), -1) for part in parsed)
        return text

    def _by_column(self, rows: Array, is_plain: Array, mark: int, holes: Any) -> list[pl.Series]:
        """The text of the columns that are not plain numbers, or nothing if any cell is unusual."""
        block, number = slice(rows[0], rows[-1] + 1), pl.Int64 if mark == NUMBER else pl.Float64
        data = self._lines[block].str.join("\n").cast(pl.Binary).item()
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=self.separator,
                schema={str(at): number if flag else pl.String for at, flag in enumerate(is_plain)},
                null_values={str(at): hole for at in np.flatnonzero(is_plain) for hole in holes},
                decimal_comma=mark == COMMA,
            )
        except pl.exceptions.PolarsError:
            return []
        words = [column.fill_null("") for column in frame if column.dtype == pl.String]
        text, values, kinds = pl.concat(words), self.values[block], self.kinds[block]

        def outside_words(sign: str) -> int:
            within = int(text.str.count_matches(sign, literal=True).sum())
            return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(sign)) - within)

        even = len(frame) == len(rows) == outside_words(self.separator) / (len(is_plain) - 1)
        if not even or (mark == COMMA and outside_words(".")) or text.str.contains('"').any():
            return []
        plain = frame.select(pl.selectors.numeric()).to_numpy().reshape(len(rows), -1)
        values[:, is_plain] = plain
        fractions = np.uint8(mark - NUMBER) * (plain != np.rint(plain))
        kinds[:, is_plain] = (plain == plain) * (NUMBER + fractions)
        parsed = (part.reshape(len(words), -1).T for part in numbers.parse(text, self._markers))
        values[:, ~is_plain], kinds[:, ~is_plain] = parsed
        return words if kinds.any(axis=1).all() and not np.isinf(plain).any() else []

    def typed(self, rows: Array, cols: Array) -> pl.Series:
        """Those cells as the file has them, with their quotes."""
        distinct, order = np.unique(rows, return_inverse=True)
        return self._fields(distinct).gather(order * self.shape[1] + cols)

    def edited(
        self, span: Array, rows: Array, cols: Array, fills: pl.Series, separator: str, defuse: bool
    ) -> Iterator[tuple[str, int]]:
        """The lines of `span`, in runs, each with the number of formulas defused in it.

        `fills`, spelled as `typed` spells cells, go to the cells `rows`, `cols`, in row order.
        """
        width = self.shape[1]
        for chunk in self.chunks(span):
            first, stop = np.searchsorted(rows, [chunk[0], chunk[-1] + 1]).tolist()
            local, own, formulas = rows[first:stop] - chunk[0], cols[first:stop], 0
            fields = self._fields(chunk).scatter(local * width + own, fills[first:stop])
            if separator != self.separator:
                fields = quoted(self._plain(fields), separator).set(fields.is_null(), None)
            if defuse:
                words = np.flatnonzero(self.kinds[chunk] == TEXT)
                safe, formulas = defused(fields.gather(words))
                fields = fields.scatter(words, safe) if formulas else fields
            if fields.has_nulls():  # A short line grows as far as its last fill.
                lengths = self.lengths[chunk]
                np.maximum.at(lengths, local, own + 1)
                beyond = pl.Series((np.arange(width) >= lengths[:, None]).ravel())
                fields = fields.fill_null("").set(beyond, None)
            lines = fields.reshape((len(chunk), width)).arr.join(separator)
            text = lines.str.join(self.dialect.newline).item() + self.dialect.newline
            yield text.replace(_HIDDEN, self.separator), formulas
