"""Which columns of a table are quantities to model, and why each of the others is left."""

from __future__ import annotations

import re

import numpy as np

from rankfill.arrays import Array
from rankfill.errors import InputError
from rankfill.files.options import ReadOptions
from rankfill.files.table import Table

_IDENTIFIER = re.compile(
    r"(.* )?(id|ids|uid|uuid|code|zip|zipcode|postcode|plz|phone|fips|sku|isbn|ean|ssn)( no)?"
    r"|id .*|(user|item|movie|customer|patient|subject|sample|row|case|record)id"
    r"|(user|item|customer|patient|subject|sample|row|case|record|account|serial|order|phone"
    r"|participant|respondent) (no|number|num)|unnamed 0|rownames?|telephone"
)
_ENTITY = re.compile(
    "user|item|customer|patient|subject|sample|row|case|record|participant|respondent|site"
    "|station|store|plot|batch|obs|observation|number|name|label"
)
_SERIAL = re.compile(r"(.* )?nr|no|index|idx|key")
"""Names of identifiers, but also of nitric oxide and of air quality."""
_DATE = re.compile(
    r"(.* )?(date|datum|fecha|timestamp|datetime)|date .*"
    r"|year|yr|jahr|année|año|month|monat|quarter"
)
_CLOCK = re.compile(r"(time|t|day|week|hour|minute|period|step|epoch)( (s|ms|sec|min|h))?")
_USUAL_MARKERS = (-99, -999, -9999, -99999, -999999, 999, 9999, 99999, 999999)
_COUNTER_ROWS = 8
_SAMPLE_ROWS = 1000


def choose_columns(table: Table, options: ReadOptions) -> tuple[list[int], dict[int, str]]:
    """The columns to model, and the reason for leaving each of the others."""
    if options.columns:
        left = dict.fromkeys(range(len(table.names)), "not in --columns")
    else:
        left = _left_unaided(table)
    for column in table.find(options.columns, "--columns") + table.find(
        options.include, "--include"
    ):
        left.pop(column, None)
    left |= dict.fromkeys(table.find(options.exclude, "--exclude"), "excluded")
    modelled = [column for column in range(len(table.names)) if column not in left]
    if not modelled:
        reasons = ", ".join(f"{table.title(at)} ({why})" for at, why in sorted(left.items())[:6])
        raise InputError(
            f"{table.path.name} has no column to model: {reasons}. Name some with --include."
        )
    return modelled, dict(sorted(left.items()))


def _left_unaided(table: Table) -> dict[int, str]:
    left = {at: content for at, content in enumerate(table.contents) if content != "numbers"}
    numeric = [at for at in range(len(table.names)) if at not in left]
    top = table.peek(numeric, _SAMPLE_ROWS)
    for column, values in zip(numeric, top.T, strict=True):
        if reason := _not_a_quantity(table, column, values):
            left[column] = reason
    modelled = [at for at in numeric if at not in left]
    for column in range(min(modelled, default=0), max(modelled, default=0)):
        # An empty column amid the numbers is a hole; one off to the side is not.
        if left.get(column) == "empty" and bool(table.names[column]) == table.has_header:
            del left[column]
    return left


def _not_a_quantity(table: Table, column: int, values: Array) -> str | None:
    """Why a column of numbers is left, judged by its name and its first rows."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", table.names[column]).strip().lower()
    complete = not np.isnan(values).any()
    if _DATE.fullmatch(name) or (_CLOCK.fullmatch(name) and (np.diff(values) > 0).all()):
        return "date"
    if (np.nan_to_num(values) % 1).any():
        return None
    if _IDENTIFIER.fullmatch(name) or (complete and _ENTITY.fullmatch(name)):
        return "identifier"
    if table.names[column] and np.nanmax(np.abs(values), initial=0) > 2**53:
        return "identifier"  # As floats they would lose digits.
    if not complete or name.replace(" ", "").isdecimal():  # Under a year or a wavelength.
        return None
    if _SERIAL.fullmatch(name) and len(np.unique(values)) == len(values):
        return "identifier"
    month, day = values // 100 % 100, values % 100
    if ((abs(values - 2e7) < 1e6) & (abs(month - 6.5) < 6) & (abs(day - 16) < 16)).all():
        return "date"
    unnamed = table.has_header and column == 0 and table.names[0] in ("", "#")
    counts = len(values) >= _COUNTER_ROWS and (np.diff(values) == 1).all()
    return "identifier" if unnamed or (counts and (table.has_header or column == 0)) else None


def marker_warnings(values: Array, names: list[str]) -> list[str]:
    """A warning for the first column whose extreme is a number like -999, far from all others."""
    for extremes in (np.fmin.reduce(values), np.fmax.reduce(values)):
        for at in np.flatnonzero(np.isin(extremes, _USUAL_MARKERS)).tolist():
            column, marker = values[:, at], extremes[at]
            if 0 < np.nanmax(np.abs(column[column != marker]), initial=0) < abs(marker) / 3:
                return [
                    f"{names[at]} holds {marker:g}, far from its other values, and it counted as "
                    f"data. If it marks a hole, give --missing {marker:g}."
                ]
    return []
