"""pandas and polars frames: their columns out, and the same frame back.

Neither library is imported until the caller has handed over one of its frames.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.axis import Axis
from rankfill.data.columns import Dtype, Labels, objects
from rankfill.data.layout import Container, Role
from rankfill.data.numbers import refuse_complex
from rankfill.data.times import as_times


@dataclass(frozen=True, eq=False)
class LabelColumn:
    """A column whose holes are filled with labels, in its own dtype."""

    pool: Any
    """A frame of one column: the data's cells, and then each label once."""
    holes: Array
    """(rows,) bool."""
    levels: Array
    """(labels,) the number that stands for each label in the matrix, ascending."""
    ordered: bool

    def picks(self, numbers: Array, completed: bool, ranked: bool) -> Array:
        """(rows,) positions in the pool: the cell itself, or in a hole the nearest level."""
        picks = np.arange(len(self.holes))
        if completed or (ranked and self.ordered):
            filled = self.holes & ~np.isnan(numbers)
            middles = (self.levels[1:] + self.levels[:-1]) / 2
            picks[filled] = len(picks) + np.searchsorted(middles, numbers[filled])
        return picks


@dataclass(frozen=True, eq=False)
class PandasContainer:
    index: Any
    columns: Any
    modelled: Array
    """(all columns,) bool."""
    dtypes: dict[int, str]
    """By position, the float columns that are not plain float64."""
    unchanged: Any
    """A frame, by position, of the columns that pass through and the other types without holes."""
    labelled: dict[int, LabelColumn] = field(default_factory=dict)

    def wrap(self, matrix: Array, *, completed: bool, ranked: bool = False) -> Any:
        import pandas as pd

        frame = pd.DataFrame(matrix, columns=np.flatnonzero(self.modelled), copy=False)
        kept = self.unchanged.loc[:, completed | ~self.modelled[self.unchanged.columns]]
        if len(kept.columns) or self.dtypes or self.labelled:
            replaced = [*kept.columns, *self.dtypes, *self.labelled]
            parts = [frame.drop(columns=replaced, errors="ignore"), kept.copy()]
            for dtype in set(self.dtypes.values()):
                places = [at for at, own in self.dtypes.items() if own == dtype]
                parts.append(frame[places].astype(dtype))
            for at, column in self.labelled.items():
                numbers = matrix[:, np.count_nonzero(self.modelled[:at])]
                part = column.pool.take(column.picks(numbers, completed, ranked))
                part.index = frame.index
                parts.append(part)
            frame = pd.concat(parts, axis=1).sort_index(axis=1)
        frame.index, frame.columns = self.index.copy(), self.columns.copy()
        return frame


@dataclass(frozen=True, eq=False)
class PolarsContainer:
    names: tuple[str, ...]
    modelled: tuple[str, ...]
    single_precision: tuple[str, ...]
    unchanged: Any
    """A frame of the columns that pass through, and of those of other types without holes."""
    labelled: dict[str, LabelColumn] = field(default_factory=dict)

    def wrap(self, matrix: Array, *, completed: bool, ranked: bool = False) -> Any:
        import polars as pl

        frame = pl.from_numpy(matrix, schema=list(self.modelled), orient="row")
        if np.isnan(matrix).any():
            frame = frame.fill_nan(None)
        columns = {column.name: column for column in frame}
        columns |= {name: columns[name].cast(pl.Float32) for name in self.single_precision}
        columns |= {c.name: c for c in self.unchanged if completed or c.name not in columns}
        for name, column in self.labelled.items():
            picks = column.picks(matrix[:, self.modelled.index(name)], completed, ranked)
            columns[name] = column.pool[name].gather(picks)
        return pl.DataFrame([columns[name] for name in self.names])


def are_labels(column: Any) -> bool:
    """Whether a polars column is so varied that it is meant as labels, and a repeat is a slip."""
    return (
        column is not None and not column.dtype.is_float() and column.n_unique() > 0.9 * len(column)
    )


class PandasTable:
    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.rows = Axis("row", len(frame), frame.index.to_numpy(copy=True))
        self.columns = Axis("column", frame.shape[1], frame.columns.to_numpy(copy=True))
        self.dtypes = [self._dtype(at, dtype) for at, dtype in enumerate(frame.dtypes)]

    def _dtype(self, at: int, dtype: Any) -> Dtype:
        import pandas as pd

        if dtype.kind in "biuf":
            return "floats" if dtype.kind == "f" else "integers"
        if dtype.kind == "c":
            raise refuse_complex(f"The {self.columns.name(at)}")
        if isinstance(dtype, pd.CategoricalDtype):
            return "ordered" if dtype.ordered else "categories"
        if dtype.kind in "Mm" or isinstance(dtype, pd.PeriodDtype):
            return "times"
        if pd.api.types.is_object_dtype(dtype) or pd.api.types.is_numeric_dtype(dtype):
            return "objects"
        if pd.api.types.is_string_dtype(dtype):
            return "text"
        return "categories" if str(dtype).startswith("dictionary") else "other"

    def numbers(self, places: Array) -> Array:
        return np.asarray(self.frame.iloc[:, places].to_numpy(dtype=np.float64, na_value=np.nan))

    def items(self, at: int) -> list[Any]:
        return list(self.frame.iloc[:, at].tolist())

    def lazy_items(self, at: int) -> Any:
        return self.frame.iloc[:, at].array

    def labels(self, at: int) -> Labels:
        column = self.frame.iloc[:, at]
        codes, labels = column.factorize(sort=column.dtype == "category")
        return Labels(codes.astype(np.int32), objects(labels.tolist()))

    def times(self, at: int) -> Array:
        return _pandas_times(self.frame.iloc[:, at])

    def axis_times(self) -> tuple[Array | None, Array | None]:
        rows, columns = (
            as_times(_pandas_times(index) if index.dtype.kind in "Mm" else axis.labels)
            for index, axis in ((self.frame.index, self.rows), (self.frame.columns, self.columns))
        )
        return rows, columns

    def container(
        self, modelled: Array, unchanged: Array, labelled: Mapping[int, tuple[Role, Array]]
    ) -> Container:
        import pandas as pd

        frame, places = self.frame, np.flatnonzero(unchanged)
        special = {
            at: str(dtype)
            for at, dtype in enumerate(frame.dtypes)
            if dtype.kind == "f" and dtype != np.float64 and not isinstance(dtype, pd.SparseDtype)
            if modelled[at] and at not in labelled
        }
        return PandasContainer(
            frame.index.copy(),
            frame.columns.copy(),
            modelled,
            special,
            frame.iloc[:, places].set_axis(places, axis=1).reset_index(drop=True).copy(),
            {
                at: LabelColumn(self._pool(at, role), holes, role.levels, role.kind == "ordinal")
                for at, (role, holes) in labelled.items()
            },
        )

    def _pool(self, at: int, role: Role) -> Any:
        import pandas as pd

        assert role.labels is not None
        column, labels = self.frame.iloc[:, at], role.labels.tolist()
        if column.dtype == "category":  # New rows may lack some of the fit's labels.
            known = set(column.cat.categories)
            if lacking := [label for label in labels if label not in known]:
                column = column.cat.add_categories(lacking)
        elif self.dtypes[at] != "text" and role.numbers is None and column.isna().all():
            column = column.astype(object)
        try:
            parts = [column, pd.Series(labels, dtype=column.dtype)]
        except (TypeError, ValueError):  # New rows with numbers where the fit had text.
            parts = [column.astype(object), pd.Series(labels, dtype=object)]
        return pd.concat(parts, ignore_index=True).to_frame(at)


def _pandas_times(values: Any) -> Array:
    import pandas as pd

    if isinstance(values.dtype, pd.PeriodDtype):
        values = pd.PeriodIndex(values).to_timestamp()
    if values.dtype.kind == "m":
        return np.array(pd.TimedeltaIndex(values))
    index = pd.DatetimeIndex(values)
    return np.array(index if index.tz is None else index.tz_convert(None))


class PolarsTable:
    def __init__(self, frame: Any) -> None:
        self.series = frame.get_columns()
        self.rows = Axis("row", frame.height)
        self.columns = Axis("column", frame.width, np.array(frame.columns, dtype=object))
        self.dtypes = [self._dtype(column.dtype) for column in self.series]

    @staticmethod
    def _dtype(dtype: Any) -> Dtype:
        import polars as pl

        if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
            return "floats" if dtype.is_float() else "integers"
        if dtype in (pl.Date, pl.Datetime, pl.Duration):
            return "times"
        others: dict[Any, Dtype] = {
            pl.String: "text",
            pl.Object: "objects",
            pl.Categorical: "categories",
            pl.Enum: "ordered",
        }
        return others.get(dtype.base_type(), "other")

    def numbers(self, places: Array) -> Array:
        import polars as pl

        return pl.DataFrame([self.series[at] for at in places]).cast(pl.Float64).to_numpy()

    def items(self, at: int) -> list[Any]:
        return list(self.series[at].to_list())

    def lazy_items(self, at: int) -> Any:
        return self.series[at]

    def labels(self, at: int) -> Labels:
        column, dtype = self.series[at], self.dtypes[at]
        if dtype == "objects" or column.null_count() == len(column):
            return Labels.of(column.to_list())
        column = column.fill_nan(None) if dtype == "floats" else column
        keys = column.to_physical() if dtype == "ordered" else column
        codes = keys.rank("dense").fill_null(0).to_numpy().astype(np.int32) - 1
        rows = np.zeros(codes.max() + 2, np.int64)
        rows[codes] = np.arange(len(codes))
        return Labels(codes, objects(column.gather(rows[:-1]).to_list()))

    def times(self, at: int) -> Array:
        return np.array(self.series[at].to_numpy())

    def axis_times(self) -> tuple[Array | None, Array | None]:
        return None, as_times(self.columns.labels)

    def container(
        self, modelled: Array, unchanged: Array, labelled: Mapping[int, tuple[Role, Array]]
    ) -> Container:
        import polars as pl

        fitted = [self.series[at] for at in np.flatnonzero(modelled)]
        return PolarsContainer(
            tuple(column.name for column in self.series),
            tuple(column.name for column in fitted),
            tuple(column.name for column in fitted if column.dtype == pl.Float32),
            pl.DataFrame([self.series[at] for at in np.flatnonzero(unchanged)]),
            {
                self.series[at].name: LabelColumn(
                    self._pool(at, role), holes, role.levels, role.kind == "ordinal"
                )
                for at, (role, holes) in labelled.items()
            },
        )

    def _pool(self, at: int, role: Role) -> Any:
        import polars as pl

        assert role.labels is not None
        column, labels = self.series[at], role.labels.tolist()
        if column.dtype == pl.Enum:  # New rows may lack some of the fit's labels.
            column = column.cast(pl.Enum(list(dict.fromkeys([*column.dtype.categories, *labels]))))
        elif self.dtypes[at] in ("floats", "integers") and column.null_count() == len(column):
            column = column.cast(pl.Series(labels).dtype)
        return pl.concat([column, pl.Series(labels, dtype=column.dtype, strict=False)]).to_frame()
