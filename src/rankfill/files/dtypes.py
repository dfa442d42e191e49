"""Whether a sheet's column holds numbers, dates or labels. Its part in a fit is up to intake."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.files.grid import Grid
from rankfill.files.numbers import FLAGGED, NUMBER, TEXT
from rankfill.files.table import as_labels, normalized

NEVER_LABELS = ("NaN", "nan", "NAN", "<NA>", r"\N", "#N/A", "#NV", "#N/D", "#NULL!")
"""Markers that only programs write."""

_CODE = r"^\s*(?:0[0-9]+|[0-9]{16,})\s*$"
_DATE = r"^(?:\d\d?[-/.]\d\d?[-/.]|\d{4}[/.]\d\d?[/.]|\d\d?\W+\pL{3,9}\W+|\pL{3,9} \d\d?, )\d"
_ORDERS = ("%d %m %Y", "%d %b %Y", "%b %d %Y", "%Y %m %d", "%m %d %Y")
_LIST = r"^[-0-9.eE+]*(?:[;|][-0-9.eE+]*)+$"
_SAMPLE_ROWS = 200


def hold_numbers(grid: Grid, body: Array, kinds: Array, values: Array) -> tuple[Array, Array]:
    """(columns,) which are meant as numbers, and which hold any word, in the rows `body`."""
    counts, words = (np.count_nonzero(own, axis=0) for own in (kinds >= NUMBER, kinds == TEXT))
    numeric, mixed = words == 0, np.flatnonzero(counts * words).tolist()
    for at, text in zip(mixed, grid.column_text(body, mixed), strict=True):
        said = text.filter(kinds[:, at] == TEXT).unique()
        read = np.unique(values[kinds[:, at] >= NUMBER, at])
        # Readings beside "ND" are readings still, but "113803" beside "A/5 21171" is a code.
        few = len(said) <= 3 or any(read % 1) or counts[at] >= 9 * words[at]
        numeric[at] = few and (len(read) > len(said) or counts[at] >= words[at])
        numeric[at] &= not said.str.contains(_LIST).all()
    seen = kinds[: min(_SAMPLE_ROWS, 1 + 10**5 // len(counts))]
    top = grid.text(body[: len(seen)]).str.strip_chars()
    codes, digits = (top.str.contains(p).to_numpy().reshape(seen.shape) for p in (_CODE, r"^\d+$"))
    numeric &= ~(codes.any(axis=0) & (digits | (seen < TEXT)).all(axis=0))
    if ":" not in top:  # Without the statistics offices' marker of a hole, "2 b" is a label.
        numeric &= 2 * (seen & FLAGGED > 0).sum(axis=0) <= (seen >= NUMBER).sum(axis=0)
    return numeric, words > 0


def looks_like(marker: str, labels: pl.Series) -> bool:
    """Whether most labels are spelled as the marker is: "DE" as "NA", or "++" as "-"."""
    shapes = pl.concat([pl.Series([marker]), labels])
    for letters, sign in ((r"\W+", "+"), (r"\p{Ll}", "a"), (r"\p{Lu}", "A")):
        shapes = shapes.str.replace_all(letters, sign)
    return bool(2 * (shapes[1:] == shapes[0]).sum() > len(labels))


def refined(text: pl.Series) -> pl.Series:
    """Lists of numbers as lists, and dates as dates; null if day and month could be either way."""
    top = text.drop_nulls().head(_SAMPLE_ROWS)
    if top.str.contains(r"^[-0-9.eE+;|]+$").all() and text.str.contains(_LIST).any():
        return text.str.split(";")
    if not len(top) or not top.str.contains(_DATE).all():
        return normalized(text, "NFKC")  # A space that does not break makes no other label.
    clock, readings = text.str.extract(r"([ T]\d\d?:.*)").fill_null(""), []
    year = "%Y" if top.str.contains(r"\d{4}").any() else "%y"
    days = text.str.strip_suffix(clock).str.replace_all(r"\W+", " ")
    days = days.str.replace(r"(\pL{3})\pL*", "$1")
    for order in _ORDERS[: 4 if "." in top[0][:3] else 5]:  # Nobody writes month.day.year.
        with suppress(pl.exceptions.PolarsError):
            dates = days.str.to_date(order.replace("%Y", year))
            readings.append((dates.cast(pl.String) + clock).str.to_datetime())
    if readings and all(map(readings[0].equals, readings)):
        return readings[0]
    return pl.repeat(None, len(text), dtype=pl.Datetime, eager=True)


def lossless(text: pl.Series, kinds: Array) -> pl.Series:
    """A column as integers, floats or dates where nothing is lost by that."""
    if not (kinds == TEXT).any():
        if (whole := as_labels(text)).dtype != pl.String:
            return whole
        floats = text.cast(pl.Float64, strict=False)
        if floats.null_count() == (kinds < NUMBER).sum() and not text.str.contains(_CODE).any():
            return floats
    dates = text.str.to_date("%Y-%m-%d", strict=False)
    return dates if dates.cast(pl.String).equals(text) else text
