"""Results that are tables of their own: polars frames for polars data, and else pandas frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.arrays import SeriesContainer
from rankfill.data.frames import PandasContainer, PolarsContainer
from rankfill.data.layout import Container, Layout
from rankfill.errors import InputError


def table(layout: Layout, columns: Mapping[str, Array]) -> Any:
    """A frame of these columns."""
    if isinstance(_unwrapped(layout), PolarsContainer):
        import polars as pl

        plain = {name: v.tolist() if v.dtype.hasobject else v for name, v in columns.items()}
        return pl.DataFrame(plain, nan_to_null=True)
    import pandas as pd

    return pd.DataFrame(columns)


def by_row(layout: Layout, matrix: Array, names: Sequence[Any]) -> Any:
    """A (rows, names) matrix as a frame like the data, or as it is if the data is no frame."""
    container = _unwrapped(layout)
    if isinstance(container, PolarsContainer):
        return table(layout, dict(zip(map(str, names), matrix.T, strict=True)))
    if isinstance(container, PandasContainer):
        import pandas as pd

        columns = pd.Index(names, tupleize_cols=False)
        return pd.DataFrame(matrix, container.index.copy(), columns)
    return matrix


def stacked(layout: Layout, copies: Sequence[Any]) -> Any:
    """Completed copies under one another, numbered from 1 in a first column, "imputation"."""
    name = "imputation"
    if name in layout.all_columns():
        raise InputError(f"long=True adds a column {name!r}, and the data has one. Rename it.")
    numbers = np.repeat(np.arange(1, len(copies) + 1), layout.rows.size)
    if isinstance(_unwrapped(layout), PolarsContainer):
        import polars as pl

        return pl.concat(map(pl.DataFrame, copies)).insert_column(0, pl.Series(name, numbers))
    import pandas as pd

    if not isinstance(_unwrapped(layout), PandasContainer):
        matrices = (copy.reshape(len(copy), -1) for copy in copies)
        copies = [pd.DataFrame(each, layout.rows.labels, layout.all_columns()) for each in matrices]
    frame = pd.concat(map(pd.DataFrame, copies))
    frame.insert(0, name, numbers)
    return frame


def _unwrapped(layout: Layout) -> Container:
    container = layout.container
    return container.table if isinstance(container, SeriesContainer) else container
