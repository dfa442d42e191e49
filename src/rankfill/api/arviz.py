"""A fit's draws as an ArviZ DataTree."""

from __future__ import annotations

from typing import Any

from rankfill.arrays import Array
from rankfill.data.layout import Layout

_SAMPLER_STATISTICS = ("acceptance", "step_size", "steps", "settled")


def data_tree(
    trace: dict[str, Array], signal: Array, rows: Array, cols: Array, layout: Layout
) -> Any:
    """The groups `posterior` and `sample_stats` from the trace, and `predictions` from `signal`.

    `signal` is (chains, stored draws, cells). It has a group of its own because the trace is never
    thinned, and a group's variables must agree on the number of draws.
    """
    try:
        from arviz_base import from_dict
    except ImportError as error:
        raise ImportError('to_arviz needs: pip install arviz-base "arviz-stats[xarray]"') from error

    groups = {
        "posterior": {name: v for name, v in trace.items() if name not in _SAMPLER_STATISTICS},
        "sample_stats": {name: v for name, v in trace.items() if name in _SAMPLER_STATISTICS},
        "predictions": {"signal": signal},
    }
    tree = from_dict(
        {name: group for name, group in groups.items() if group},
        sample_dims=["chain", "draw"],
        pred_dims={"signal": ["cell"]},
        check_conventions=False,
    )
    labels = {
        axis.kind: ("cell", at if axis.labels is None else axis.labels[at])
        for axis, at in ((layout.rows, rows), (layout.columns, cols))
    }
    tree["predictions"] = tree["predictions"].to_dataset().assign_coords(labels)
    return tree
