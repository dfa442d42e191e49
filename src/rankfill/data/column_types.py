"""What a column's values can be."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from rankfill.arrays import Array

Kind: TypeAlias = Literal[
    "continuous",
    "binary",
    "ordinal",
    "nominal",
    "count",
    "semicontinuous",
    "circular",
    "group",
    "time",
    "ignore",
]


@dataclass(frozen=True)
class Declared:
    """What a modelled column's dtype, or `types=`, says of it. The values decide the rest."""

    kind: Kind
    labels: int = 0
    """If positive, the cells hold positions among this many labels rather than quantities."""
    sine_of: int | None = None
    """The column that holds the cosine, if this one holds the sine of a direction."""


@dataclass(frozen=True, eq=False)
class Grouping:
    """A column of repeated labels, such as subjects, that informs the others and is not filled."""

    name: str
    codes: Array
    """(rows,) int32: each row's group, or −1 where the label is missing."""
    count: int


@dataclass(frozen=True)
class ColumnType:
    """A modelled column's type, complete with its scale. Numbers are as the cells hold them."""

    kind: Kind = "continuous"
    levels: tuple[float, ...] = ()
    """The values of a binary, ordinal or nominal column, ascending."""
    labelled: bool = False
    """Whether the levels stand for labels, so that a mean of them is no fill."""
    bounds: tuple[float, float] = (-math.inf, math.inf)
    certain: tuple[bool, bool] = (False, False)
    """Whether each bound was given. One that was only inferred may give way."""
    step: float = 0.0
    """The spacing of the values that the column can hold, or 0 if it can hold any."""
    atom: float | None = None
    """The point mass of a semicontinuous column, unless its masses are just piles at its bounds."""


@dataclass(frozen=True, eq=False)
class ColumnTypes:
    """The type of each modelled column. Columns in one unit share one."""

    distinct: tuple[ColumnType, ...]
    index: Array
    """(columns,) positions in `distinct`."""

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, column: int) -> ColumnType:
        return self.distinct[int(self.index[column])]
