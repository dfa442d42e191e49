"""`rankfill complete` on a folder of Parquet files with a line for each cell."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import rankfill
from rankfill.cli.arguments import build_model, fit_arguments
from rankfill.cli.describing import describe_fit, describe_reading, was_interrupted
from rankfill.cli.options import Modelling, Outputs, Running, Source
from rankfill.cli.targets import check_targets, written
from rankfill.cli.terminal import INTERRUPTED, Summary
from rankfill.errors import InputError
from rankfill.files.partitions import read_partitions
from rankfill.files.reading import read_features
from rankfill.phrases import counted

_CONNECT_SECONDS = 5
_SOURCE_OPTIONS = ("long", "missing", "no_markers", "absent", "columns", "exclude")
_FEATURES = ("row_features", "column_features")


def fit_partitions(
    path: Path,
    outputs: Outputs,
    source: Source,
    modelling: Modelling,
    running: Running,
    scheduler: str | None,
) -> tuple[Summary, int]:
    """Fit and save, here or on the cluster of `scheduler`."""
    _check_options(outputs, source)
    assert outputs.save is not None
    tables = {name: getattr(source, name) for name in _FEATURES}
    inputs = [
        path,
        *filter(None, tables.values()),
        *(path.rglob("*.parquet") if path.is_dir() else ()),
    ]
    check_targets(filter(None, (outputs.save, running.checkpoint)), filter(Path.exists, inputs))
    arguments = fit_arguments(modelling, running)
    arguments |= {name: file and read_features(file) for name, file in tables.items()}
    model, missing = build_model(modelling), _markers(source)
    with _client(scheduler):
        cells, reading = read_partitions(path, source.checked(), lazily=scheduler is not None)
        fit = rankfill.fit(cells, model, missing=missing, absent=source.absent, **arguments)
        if was_interrupted(fit, in_warmup=True):
            raise KeyboardInterrupt
        fit.save(outputs.save)

    size = f"{counted(fit.shape[0], 'row')} by {counted(fit.shape[1], 'column')}"
    summary = Summary(f"Fitted {path} ({size})")
    describe_reading(summary, reading)
    describe_fit(summary, fit)
    summary.lines.append(("wrote", str(outputs.save)))
    summary.record |= {"input": path, "filled": 0, "outputs": [outputs.save]}
    return summary, INTERRUPTED if was_interrupted(fit) else 0


def _check_options(outputs: Outputs, source: Source) -> None:
    if not source.long:
        raise InputError("--scheduler goes with --long, and Parquet with a line for each cell.")
    if outputs.save is None or written(outputs) != [outputs.save]:
        raise InputError(
            "A fit of partitions is written with --save FILE alone. Then ask it with `rankfill "
            "predict` or `rankfill top`."
        )
    for field in fields(source):
        if field.name not in _SOURCE_OPTIONS + _FEATURES and getattr(source, field.name):
            option = "type" if field.name == "types" else field.name
            raise InputError(f"--{option} does not apply to Parquet partitions. Drop it.")


def _markers(source: Source) -> tuple[float, ...] | None:
    try:
        return tuple(map(float, source.missing)) or (() if source.no_markers else None)
    except ValueError:
        raise InputError("For Parquet partitions, --missing takes a number such as -999.") from None


@contextmanager
def _client(scheduler: str | None) -> Iterator[Any]:
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "rankfill[dask]".') from None
    try:
        # The client's own timeout leaves out the handshake, which a silent peer never ends.
        asyncio.run(asyncio.wait_for(_handshake(scheduler or "no address"), _CONNECT_SECONDS))
        client = Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answered at {scheduler!r} within {_CONNECT_SECONDS} seconds. Give "
            "its address, such as tcp://HOST:8786."
        ) from None
    with client:
        yield client


async def _handshake(address: str) -> None:
    from distributed import Security
    from distributed.comm import connect

    channel = await connect(address, **Security().get_connection_args("client"))
    await channel.close()
