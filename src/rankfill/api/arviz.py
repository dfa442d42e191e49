"""A fit's draws as an ArviZ DataTree."""

from __future__ import annotations

from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.layout import Layout

_SAMPLER_STATISTICS = ("acceptance", "step_size", "steps", "settled")


def data_tree(
    trace: dict[str, Array], signal: Array, rows: Array, cols: Array, layout: Layout
) -> Any:
    """`posterior` holds `signal`, which is (chains, stored draws, cells), and the trace.

    A group's variables must agree on the number of draws, so there the trace is thinned as the
    draws were. `predictions` has the signal with each cell's row and column.
    """
    try:
        from arviz_base import from_dict
    except ImportError as error:
        raise ImportError('to_arviz needs: pip install arviz-base "arviz-stats[xarray]"') from error

    known = ~np.isnan(signal).all(axis=(0, 1))  # A nominal cell has no signal.
    posterior = {"signal": signal[..., known]} if known.any() else {}
    for name, values in trace.items():
        if name not in _SAMPLER_STATISTICS:
            steps = np.linspace(0, values.shape[1] - 1, signal.shape[1]).round().astype(int)
            posterior[name] = values[:, steps]
    groups = {
        "posterior": posterior,
        "sample_stats": {name: v for name, v in trace.items() if name in _SAMPLER_STATISTICS},
        "predictions": {"signal": signal},
    }
    tree = from_dict(
        {name: group for name, group in groups.items() if group},
        sample_dims=["chain", "draw"],
        dims={"signal": ["cell"]},
        pred_dims={"signal": ["cell"]},
        check_conventions=False,
    )
    labels = {
        axis.kind: ("cell", at if axis.labels is None else axis.labels[at])
        for axis, at in ((layout.rows, rows), (layout.columns, cols))
    }
    if known.any():
        names = np.array([layout.cell_name(*cell) for cell in zip(rows, cols, strict=True)])
        tree["posterior"] = tree["posterior"].to_dataset().assign_coords(cell=names[known])
    tree["predictions"] = tree["predictions"].to_dataset().assign_coords(labels)
    return tree
