"""Parquet files with a line for each cell, which together are one matrix."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pyarrow.dataset as ds

from rankfill.data import memory
from rankfill.data.cells import Cells
from rankfill.errors import InputError
from rankfill.files import limits
from rankfill.files.document import Reading
from rankfill.files.long import ROLES, by_name
from rankfill.files.options import ReadOptions, find_columns


def read_partitions(path: Path, options: ReadOptions, *, lazily: bool) -> tuple[Cells, Reading]:
    """With `lazily`, as columns of a Dask frame, whose workers must see `path` too."""
    with limits.refusing_damage(path, "Parquet"):
        dataset = ds.dataset(path, partitioning="hive")
    if not dataset.files:
        raise InputError(f"There is no Parquet file in {path}.")
    names = [name for name in dataset.schema.names if not name.startswith("__")]  # Not an index.
    skipped = find_columns(names, options.exclude, "--exclude")
    used = [at for at in range(len(names)) if at not in skipped]
    places = find_columns(names, options.columns, "--columns") or by_name(names, used, len(ROLES))
    if len(set(places)) != len(ROLES) or len(places) != len(ROLES):
        raise InputError(
            f"{path.name} needs a column for each of: {', '.join(ROLES)}. Name them in that order "
            "with --columns."
        )
    chosen = [names[at] for at in places]
    frame: Any
    if lazily:
        import dask.dataframe as dd

        frame = dd.read_parquet(
            str(path.resolve()), columns=chosen, index=False, parquet_file_extension=None
        )
    else:
        with limits.refusing_damage(path, "Parquet"):
            count = dataset.count_rows()
            memory.require(48 * count, f"reading {count:,} cells", "Give --scheduler.")
            frame = dataset.to_table(chosen).to_pandas(ignore_metadata=True)
    left = [(name, "not a row, column or value") for name in names if name not in chosen]
    facts = {
        "files": f"{len(dataset.files):,}",
        "row labels": chosen[0],
        "column labels": chosen[1],
    }
    return Cells(*(frame[name] for name in chosen)), Reading(facts, chosen[2:], left)
