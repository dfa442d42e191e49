"""CSV and its kin, held line by line so that all but the holes is written back as it was typed."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import chardet
import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.errors import InputError
from rankfill.files import limits, numbers
from rankfill.files.formulas import defused
from rankfill.files.grid import Grid
from rankfill.files.options import ReadOptions

# A table has too little prose to tell one-byte code pages apart: given them all, the detector takes
# "Größe" for Icelandic. Text in another one still comes back byte for byte in a text output.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1252", "cp932", "gb18030", "cp949"),
]
_ACCENTED_WORD = re.compile(rb"[A-Za-z]{0,8}[\x80-\xff][\x40-\xff]*")
_ENCODING_BYTES = 2**20
_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "space"}
_HIDDEN = "\ufdd0"  # Unicode keeps this one out of files, for uses like ours.
_SAMPLE_CHARACTERS, _SAMPLE_LINES = 2**14, 60


@dataclass(frozen=True)
class Dialect:
    """How a text file is spelled."""

    separator: str = ","
    encoding: str = "utf-8"
    byte_order_mark: bytes = b""
    newline: str = "\n"
    decimal: str = "."

    def suited_to(self, path: Path) -> Dialect:
        """With the separator that the suffix of `path` promises, if it promises one."""
        suffix = path.suffix.lower()
        if suffix == ".csv" and self.separator not in ",;":
            return replace(self, separator="," if self.decimal == "." else ";")
        return replace(self, separator="\t") if suffix in (".tsv", ".tab") else self


class Delimited(Grid):
    """A text file of separated fields."""

    separator: str

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        memory.require(4 * path.stat().st_size, f"reading {path.name}")
        text, encoding, mark = _decoded(path, options.encoding)
        self.separator = options.separator or _sniffed(path, text, options)
        ending = re.search(r"\r\n?|\n", text)
        self.dialect = Dialect(self.separator, encoding, mark, ending[0] if ending else "\n")
        self._has_quotes = '"' in text
        self._lines = self._records(text)
        del text
        self.lengths = self._count_fields()
        if self.separator == " " and len(np.unique(self.lengths[self.lengths > 1])) > 1:
            # Columns lined up with runs of spaces.
            self._lines = self._lines.str.strip_chars().str.replace_all(" +", " ")
            self.lengths = self._count_fields()
        self.shape = (len(self._lines), int(self.lengths.max()))
        limits.check(path, self.shape[0] * self.shape[1], limits.TABLE_CELLS, "cells", 30)
        self.facts = {
            "separator": _SEPARATORS.get(self.separator, self.separator),
            "encoding": encoding,
        }
        self.parse(options.missing)

    def _records(self, text: str) -> pl.Series:
        """The lines without their ends, and with `_HIDDEN` for each separator in quotes.

        A CSV parser would do, but it forgets which fields were quoted and padded.
        """
        separator, padding = rf"\x{{{ord(self.separator):x}}}", " *" * (self.separator != " ")
        in_quotes = rf'{padding}"(?:[^"]|"")*"{padding}'
        lines = pl.read_lines(text.encode()).to_series()
        unclosed = self._has_quotes and (lines.str.count_matches('"', literal=True) % 2).sum()
        if unclosed or ("\r" in text and lines.str.contains("\r", literal=True).any()):
            field = rf"(?:{in_quotes}|[^{separator}\r\n]*)"
            whole = pl.Series([text if text.endswith(("\r", "\n")) else f"{text}\n"])
            records = whole.str.extract_all(rf"{field}(?:{separator}{field})*(?:\r\n|\r|\n)")
            lines = records.explode().str.strip_chars_end("\r\n")
        if not self._has_quotes:
            return lines.rechunk()
        # A piece is a quoted field, a run of fields without quotes, or a field such as: 5" disk.
        pattern = rf'(?:{in_quotes}|[^"]*|[^{separator}]*){separator}'
        piece = pl.element().str.strip_suffix(self.separator)
        hidden = piece.str.replace_all(self.separator, _HIDDEN, literal=True)
        pieces = (pl.first() + self.separator).str.extract_all(pattern)
        pieces = pieces.list.eval(pl.when(piece.str.contains('"')).then(hidden).otherwise(piece))
        return _in_parallel(lines, pieces.list.join(self.separator))

    def _count_fields(self) -> Array:
        counts = _in_parallel(
            self._lines, pl.first().str.count_matches(self.separator, literal=True)
        )
        return counts.to_numpy().astype(np.int64) + 1

    def _fields(self, rows: Array) -> pl.Series:
        """The cells of those rows as they were typed; null past the end of a short line."""
        lengths, width = self.lengths[rows], self.shape[1]
        fields = self._lines.gather(rows).str.split(self.separator).explode()
        if (lengths < width).any():
            present = (np.arange(width) < lengths[:, None]).ravel()
            fields = fields.gather(pl.Series(np.cumsum(present) - 1).set(pl.Series(~present), None))
        return fields

    def _plain(self, fields: pl.Series) -> pl.Series:
        fields = fields.fill_null("")
        if self._has_quotes:
            at = fields.str.contains('"', literal=True).arg_true()
            bare = fields.gather(at).str.strip_chars(" ")
            inner = bare.str.strip_prefix('"').str.strip_suffix('"')
            enclosed = inner.str.len_bytes() + 2 == bare.str.len_bytes()
            inner = inner.str.replace_many(['""', _HIDDEN], ['"', self.separator])
            fields = fields.scatter(at, inner.zip_with(enclosed, bare))
        return fields

    def line(self, row: int) -> int:
        return row + 1 + int(self._lines[:row].str.count_matches("\n", literal=True).sum())

    def edited(
        self, span: Array, rows: Array, cols: Array, fills: pl.Series, separator: str, defuse: bool
    ) -> Iterator[tuple[str, int]]:
        """The lines of `span`, in runs, each with the number of formulas defused in it.

        `fills` go to the cells `rows`, `cols`, which are in row order.
        """
        width = self.shape[1]
        fills = quoted(fills, separator)
        for chunk in self.chunks(span):
            first, stop = np.searchsorted(rows, [chunk[0], chunk[-1] + 1])
            fields = self._fields(chunk)
            if separator != self.separator:
                fields = quoted(self._plain(fields), separator).set(fields.is_null(), None)
            formulas = 0
            if defuse:
                words = np.flatnonzero(self.kinds[chunk] == numbers.TEXT)
                safe, formulas = defused(fields.gather(words))
                fields = fields.scatter(words, safe) if formulas else fields
            local = rows[first:stop] - chunk[0]
            fields = fields.scatter(local * width + cols[first:stop], fills[int(first) : int(stop)])
            if fields.has_nulls():  # A short line grows as far as its last fill.
                lengths = self.lengths[chunk]
                np.maximum.at(lengths, local, cols[first:stop] + 1)
                beyond = pl.Series((np.arange(width) >= lengths[:, None]).ravel())
                fields = fields.fill_null("").set(beyond, None)
            lines = fields.reshape((len(chunk), width)).arr.join(separator)
            text = lines.str.join(self.dialect.newline).item() + self.dialect.newline
            yield text.replace(_HIDDEN, self.separator), formulas


def _in_parallel(lines: pl.Series, expression: pl.Expr) -> pl.Series:
    return (
        lines.to_frame().lazy().select(expression).collect(engine="streaming").to_series().rechunk()
    )


def quoted(text: pl.Series, separator: str) -> pl.Series:
    """Fields in quotes where they need them."""
    needs = text.str.contains_any([separator, '"', "\n", "\r"]).fill_null(False)
    if not needs.any():
        return text
    return ('"' + text.str.replace_all('"', '""', literal=True) + '"').zip_with(needs, text)


def write_text(path: Path, pieces: Iterable[str], dialect: Dialect) -> None:
    with path.open("wb") as file:
        file.write(dialect.byte_order_mark)
        for piece in pieces:
            file.write(piece.encode(dialect.encoding))


def _decoded(path: Path, encoding: str | None) -> tuple[str, str, bytes]:
    """The text, a codec that writes no byte-order mark of its own, and the file's mark."""
    raw = path.read_bytes()
    if not raw:
        raise InputError(f"{path.name} is empty.")
    name = encoding or _detected_encoding(raw)
    codec = codecs.lookup(name or "utf-8").name.removesuffix("-sig").replace("ascii", "utf-8")
    if codec == "utf-16":
        codec += "-be" if raw.startswith(codecs.BOM_UTF16_BE) else "-le"
    try:
        text = raw.decode(codec) if name else None
    except UnicodeDecodeError:
        text = None
    if text is None:
        raise InputError(
            f"{path.name} is not {encoding or 'plain'} text. Unpack it if it is compressed, give "
            "it the suffix of its format, or name its encoding with --encoding."
        )
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    if not (text := text.removeprefix(mark)) or text.isspace():
        raise InputError(f"{path.name} is empty.")
    return text, codec, mark.encode(codec)


def _detected_encoding(raw: bytes) -> str | None:
    """Digits drown the evidence of a few accents, so the detector sees the accented words alone."""
    if not raw.isascii() and b"\0" not in raw:  # UTF-16 shows in its zero bytes.
        first = int((np.frombuffer(raw, np.uint8) > 127).argmax())
        end = raw.find(b"\n", first + _ENCODING_BYTES)
        raw = b" ".join(_ACCENTED_WORD.findall(raw[max(0, first - 8) : end if end > 0 else None]))
    return chardet.detect(raw, max_bytes=len(raw), include_encodings=_ENCODINGS)["encoding"]


def _sniffed(path: Path, text: str, options: ReadOptions) -> str:
    """The separator. MovieLens's "::" comes out as ":" with empty columns between."""
    from clevercsv import Detector

    lines = text[:_SAMPLE_CHARACTERS].replace("\0", "").splitlines()
    whole = lines[:-1] if len(lines) > 3 and len(text) > _SAMPLE_CHARACTERS else lines
    if not options.long and _is_one_column_with_commas(path, whole, options):
        return ";"  # Any separator that the file lacks, and that suits decimal commas.
    choices = [*_SEPARATORS, *([":"] if options.long else [])]
    dialect = Detector().detect("\n".join(whole[:_SAMPLE_LINES]), delimiters=choices)
    if dialect is None:
        raise InputError("The separator between fields is unclear. Name it with --separator.")
    return str(dialect.delimiter or ",")


def _is_one_column_with_commas(path: Path, lines: list[str], options: ReadOptions) -> bool:
    """Whether lines such as "1,5" are one number each, which a sniffer would split in two."""
    cells = [line for line in lines if line.strip() and not line.startswith("#")]
    split = [cell for cell in cells if "," in cell]
    if not split or not all(re.fullmatch(r"[^,]*\d,\d[^,]*", cell) for cell in split):
        return False
    if (numbers.parse(pl.Series(split))[1] < numbers.NUMBER).any():
        return False
    if len(split) < len(cells):  # A name, a marker or a whole number stands alone on its line.
        return True
    if options.decimal is None:
        raise InputError(
            f"{path.name} could hold one column or two: a line reads {split[0].strip()!r}. Give "
            "--decimal , if that is one number, or --separator , if it is two."
        )
    return options.decimal == ","
