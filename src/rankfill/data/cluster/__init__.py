"""Cells that stay on the workers of a Dask cluster."""

import sys
from typing import Any

from rankfill.data.cells import Cells


def current_client() -> Any:
    """The default Dask client, or None."""
    try:
        return sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return None


def is_on_cluster(data: object) -> bool:
    """Whether these are `Cells` of Dask columns, and a client is there to run them."""
    series = getattr(sys.modules.get("dask.dataframe"), "Series", ())
    columns = (data.rows, data.cols, data.values) if isinstance(data, Cells) else ()
    return any(isinstance(each, series) for each in columns) and current_client() is not None
