"""A fit's draws as an ArviZ DataTree."""

from __future__ import annotations

from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.layout import Layout
from rankfill.models.base import Inference

_SAMPLER_STATISTICS = ("acceptance", "step_size", "steps", "settled")


def data_tree(inference: Inference, signal: Array, rows: Array, cols: Array, layout: Layout) -> Any:
    """`posterior` holds the trace, and as `watched` the draws that convergence was judged on.

    `signal` is (chains, stored draws, cells), and has the group `predictions`. A group's variables
    must agree on the number of draws, so the trace is thinned if the watched draws were.
    """
    try:
        from arviz_base import from_dict
    except ImportError as error:
        raise ImportError('to_arviz needs: pip install arviz-base "arviz-stats[xarray]"') from error

    trace, diagnostics = inference.trace, inference.diagnostics
    watched = signal if diagnostics is None or diagnostics.draws is None else diagnostics.draws
    # A cell that never moves, or of which nothing is known, has nothing to converge.
    watched = watched[..., np.ptp(watched, axis=(0, 1)) > 0]
    posterior = {"watched": watched} if watched.size else {}
    for name, values in trace.items():
        if name not in _SAMPLER_STATISTICS:
            steps = np.linspace(0, values.shape[1] - 1, watched.shape[1]).round().astype(int)
            posterior[name] = values[:, steps]
    groups = {
        "posterior": posterior,
        "sample_stats": {name: v for name, v in trace.items() if name in _SAMPLER_STATISTICS},
        "predictions": {"signal": signal},
    }
    tree = from_dict(
        {name: group for name, group in groups.items() if group},
        sample_dims=["chain", "draw"],
        dims={"watched": ["watched_cell"]},
        pred_dims={"signal": ["cell"]},
        check_conventions=False,
    )
    labels = {
        axis.kind: ("cell", at if axis.labels is None else axis.labels[at])
        for axis, at in ((layout.rows, rows), (layout.columns, cols))
    }
    tree["predictions"] = tree["predictions"].to_dataset().assign_coords(labels)
    return tree
