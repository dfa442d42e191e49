"""What a fit says about listed cells, as the columns of a table."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from rankfill.arrays import Array
from rankfill.data.axis import Axis
from rankfill.data.layout import Layout

if TYPE_CHECKING:
    from rankfill.api.result import Fit


def by_position(fit: Fit) -> Fit:
    return replace(fit, layout=Layout.by_position(fit.shape))


def axis_labels(axis: Axis, positions: Array) -> pl.Series:
    if axis.labels is None:
        return pl.Series(positions)
    return pl.Series(axis.labels.tolist())[positions]


def with_labels(
    fit: Fit, rows: Array, cols: Array, numbers: dict[str, Array], level: float
) -> dict[str, pl.Series]:
    """`numbers`, and for cells of categories three more columns in their place.

    They are the likeliest `label`, its `probability`, and the fewest `plausible` labels that hold
    `level` between them. A row past the last has the mean probabilities of all rows.
    """
    answers = {name: pl.Series(values, nan_to_null=True) for name, values in numbers.items()}
    asked = [at for at in fit.observations.categorical if (cols == at).any()]
    if not asked:
        return answers
    text, chance = (
        pl.repeat(None, len(rows), dtype=pl.String, eager=True),
        np.full(len(rows), np.nan),
    )
    label, plausible, plain = text.clone(), text.clone(), by_position(fit)
    for column in asked:
        at, role = np.flatnonzero(cols == column), fit.layout.role(column)
        levels = np.array(plain.levels(column))
        if role is not None and role.labels is not None and role.numbers is None:
            levels = role.labels[levels]
            for series in answers.values():
                series.scatter(at, None)
        chances = plain.probabilities(column)
        chances = np.vstack([chances, chances.mean(axis=0)])[rows[at]]
        order = np.argsort(-chances, axis=1, kind="stable")
        ranked, names = np.take_along_axis(chances, order, 1), levels.astype(str)[order]
        counts = 1 + (np.cumsum(ranked, axis=1) < level).sum(axis=1)
        label.scatter(at, names[:, 0].tolist())
        plausible.scatter(at, [" | ".join(own[:n]) for own, n in zip(names, counts, strict=True)])
        chance[at] = ranked[:, 0]
    probability = pl.Series(chance, nan_to_null=True)
    return answers | {"label": label, "probability": probability, "plausible": plausible}
