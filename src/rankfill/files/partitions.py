"""Parquet files with a line for each cell, which together are one matrix."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from rankfill.data import memory
from rankfill.data.cells import Cells
from rankfill.errors import InputError
from rankfill.files import limits
from rankfill.files.document import Reading
from rankfill.files.long import ROLES, by_name
from rankfill.files.options import ReadOptions, find_columns

_PARTITION_ROWS = 4_000_000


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
    with limits.refusing_damage(path, "Parquet"):
        dataset = ds.dataset(path.resolve(), _common_schema(dataset, chosen), partitioning="hive")
    frame: Any
    if lazily:
        import dask.dataframe as dd

        groups = [part for each in dataset.get_fragments() for part in _row_groups(each)]
        frame = dd.from_map(partial(_read, dataset.schema), groups, enforce_metadata=False)
    else:
        with limits.refusing_damage(path, "Parquet"):
            count = dataset.count_rows()
            memory.require(48 * count, f"reading {count:,} cells", "Give --scheduler.")
            frame = _read(dataset.schema, dataset)
    left = [(name, "not a row, column or value") for name in names if name not in chosen]
    facts = {
        "files": f"{len(dataset.files):,}",
        "row labels": chosen[0],
        "column labels": chosen[1],
    }
    return Cells(*(frame[name] for name in chosen)), Reading(facts, chosen[2:], left)


def _common_schema(dataset: Any, names: list[str]) -> Any:
    """Types that hold every file's values, as when one has whole stars and another halves."""
    common = pa.schema([(name, pa.null()) for name in names])
    for fragment in dataset.get_fragments():
        own = fragment.physical_schema
        kinds = [(own if name in own.names else dataset.schema).field(name).type for name in names]
        plain = [getattr(kind, "value_type", kind) for kind in kinds]  # Of a dictionary.
        try:
            both = [common, pa.schema(zip(names, plain, strict=True))]
            common = pa.unify_schemas(both, promote_options="permissive")
        except pa.ArrowTypeError as error:
            raise InputError(
                f"{fragment.path} differs from the files before it. Give each column one type. "
                f"{error}"
            ) from None
    return common


def _row_groups(fragment: Any) -> list[Any]:
    """A file in parts that a worker can hold."""
    count, parts = fragment.num_row_groups, 1 + fragment.metadata.num_rows // _PARTITION_ROWS
    return [fragment.subset(row_group_ids=list(range(at, count, parts))) for at in range(parts)]


def _read(schema: Any, source: Any) -> Any:
    scan = source if isinstance(source, ds.Dataset) else source.scanner(schema)
    return scan.to_table().to_pandas()
