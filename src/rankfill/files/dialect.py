"""How a text file is spelled: its encoding, its separator and its line ends."""

from __future__ import annotations

import codecs
import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from rankfill.errors import InputError
from rankfill.files import numbers
from rankfill.files.formats import read_bytes, suffix, writing
from rankfill.files.options import ReadOptions

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
_MARKUP = re.compile(rb'\s*(<[?!]|<html|(\[\s*)?\{\s*")')
_SAMPLE_BYTES, _SAMPLE_LINES = 2**16, 300


@dataclass(frozen=True)
class Dialect:
    separator: str = ","
    encoding: str = "utf-8"
    byte_order_mark: bytes = b""
    newline: str = "\n"
    decimal: str = "."

    def suited_to(self, path: Path) -> Dialect:
        """With the separator that the suffix of `path` promises, if it promises one."""
        if suffix(path) == ".csv" and self.separator not in ",;":
            return replace(self, separator="," if self.decimal == "." else ";")
        return replace(self, separator="\t") if suffix(path) in (".tsv", ".tab") else self


def read_text(path: Path, options: ReadOptions) -> tuple[bytes, Dialect]:
    """The file as UTF-8 without a byte-order mark, and how it was spelled."""
    data, encoding, mark, sound = read_bytes(path), "utf-8", b"", True
    if options.encoding or not data.isascii():  # ASCII is UTF-8 as it stands.
        from bs4 import UnicodeDammit

        read = UnicodeDammit(data, user_encodings=[options.encoding or "utf-8", "windows-1252"])
        encoding = codecs.lookup(read.original_encoding or "utf-8").name.removesuffix("-sig")
        mark = data[: len(data) - len(read.detector.markup)]
        given = options.encoding and codecs.lookup(options.encoding).name.removesuffix("-sig")
        expected = bool(mark) or encoding in ((given,) if given else ("utf-8", "cp1252"))
        sound = expected and not read.contains_replacement_characters
        data = (read.unicode_markup or "").encode()
    if not sound or data[:_SAMPLE_BYTES].count(0) > 4 or _MARKUP.match(data):
        raise InputError(
            f"{path.name} is not a table in {options.encoding or 'plain'} text. Give it the suffix "
            "of its format, or name its encoding with --encoding."
        )
    if not data or data.isspace():
        raise InputError(f"{path.name} is empty.")
    lines = data[:_SAMPLE_BYTES].decode(errors="ignore").splitlines()
    lines = lines[:-1] if len(lines) > 3 and len(data) > _SAMPLE_BYTES else lines
    lines = [line for line in lines[:_SAMPLE_LINES] if line.strip() and line[0] != "#"]
    ending = re.search(rb"\r\n?|\n", data)
    separator = options.separator or _separator(path, lines, options)
    return data, Dialect(separator, encoding, mark, ending[0].decode() if ending else "\n")


def write_text(path: Path, pieces: Iterable[str], dialect: Dialect) -> None:
    with writing(path) as file:
        file.write(dialect.byte_order_mark)
        for piece in pieces:
            file.write(piece.encode(dialect.encoding))


def _separator(path: Path, lines: list[str], options: ReadOptions) -> str:
    """That which cuts the most lines into equally many cells, and the most of those into numbers.

    MovieLens's "::" comes out as ":" with empty columns between.
    """
    if not options.long and _is_one_column_with_commas(path, lines, options):
        return ";"  # Any separator that the file lacks, and that suits decimal commas.

    def score(separator: str) -> float:
        trimmed = (line.strip(" ") for line in lines)
        rows = csv.reader(trimmed, delimiter=separator, skipinitialspace=True)
        split = [row for row in rows if len(row) > 1 and not any("\t" in c.strip() for c in row)]
        if not split:
            return 0
        width = np.bincount([len(row) for row in split]).argmax()
        even = [row for row in split if len(row) == width]
        cells = pl.Series([cell for row in even for cell in row][-1000:])
        share = float(np.mean(numbers.parse(cells, options.markers)[1] != numbers.TEXT))
        # Spaces and colons also stand within words and times, so only numbers speak for them.
        return len(even) * (2 * share if separator in " :" else 1 + share)

    scores = {separator: score(separator) for separator in [*SEPARATORS, *":" * options.long]}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _is_one_column_with_commas(path: Path, lines: list[str], options: ReadOptions) -> bool:
    """Whether lines such as "1,5" are one number each."""
    split = [line for line in lines if "," in line]
    if not split or not all(re.fullmatch(r"[^,]*\d,\d[^,]*", line) for line in split):
        return False
    if (numbers.parse(pl.Series(split))[1] < numbers.NUMBER).any():
        return False
    if len(split) < len(lines):  # A name, a marker or a whole number stands alone on its line.
        return True
    if options.decimal is None:
        raise InputError(
            f"{path.name} could hold one column or two: a line reads {split[0].strip()!r}. Give "
            "--decimal , if that is one number, or --separator , if it is two."
        )
    return options.decimal == ","
