"""Whether "1.234" and "1,234" are a little over one or over a thousand."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.errors import InputError
from rankfill.files.numbers import COMMA, COMMA_OR_GROUP, KIND, NUMBER, POINT, POINT_OR_GROUP

_UNCLEAR = "whose mark could start decimals or part thousands. Give --decimal . or --decimal ,"


def settle_marks(
    values: Array, kinds: Array, stated: str | None, separator: str | None, quotes: Sequence[Any]
) -> Array:
    """(columns,) whether the decimal mark is a comma. Thousands are mended in `values`.

    A column's own numbers decide, then those of the other columns, then the separator. Each of
    `quotes` names a row's cell in its column, with its text.
    """
    kinds = kinds & KIND
    present = np.bitwise_or.reduce(np.uint8(1) << kinds, axis=0)

    def has(kind: int) -> Array:
        return np.asarray(present & (1 << kind) > 0)

    def first(kind: int, columns: Array) -> str:
        column = int((columns & has(kind)).argmax())
        return str(quotes[column](int((kinds[:, column] == kind).argmax())))

    point, comma = has(POINT), has(COMMA)
    if stated is not None:
        other = COMMA if stated == "." else POINT
        if has(other).any():
            raise InputError(f"{first(other, has(other))}, no number with --decimal {stated}.")
        mark = stated
    elif (both := point & comma).any():
        column = kinds[:, both.argmax()]
        rare = COMMA if (column == COMMA).sum() <= (column == POINT).sum() else POINT
        raise InputError(f"{first(rare, both)}, and its column has the other decimal mark too.")
    else:
        if point.any() != comma.any():
            mark, unclear = "," if comma.any() else ".", np.zeros_like(point)
        elif point.any():
            mark = "," if comma.sum() > point.sum() else "."
            unclear = ~point & ~comma
        else:
            # Semicolons are what a spreadsheet writes where the comma is the decimal mark.
            mark = "," if separator == ";" else "."
            # With three decimals in every cell, 1.234 needs no whole numbers beside it.
            unclear = has(COMMA_OR_GROUP) | has(NUMBER) | (separator == ";")
            unclear &= separator != ","
        for kind in (POINT_OR_GROUP, COMMA_OR_GROUP):
            if (unclear & has(kind)).any():
                raise InputError(f"{first(kind, unclear)}, {_UNCLEAR}")
    by_comma: Array = comma | (~point & (mark == ","))
    grouping = np.where(by_comma, POINT_OR_GROUP, COMMA_OR_GROUP).astype(np.uint8)
    if (present & (1 << grouping)).any():
        thousands = kinds == grouping
        values[thousands] = np.rint(1000 * values[thousands])
    return by_comma
