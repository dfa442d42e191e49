"""From options as they are typed to the arguments of `rankfill.fit`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import rankfill
from rankfill.arrays import Array
from rankfill.cli.options import Modelling, Running, Source
from rankfill.data.layout import Layout
from rankfill.errors import InputError
from rankfill.files.formats import STDIN
from rankfill.files.options import ReadOptions, find_columns
from rankfill.models.base import Model

POINT_MODELS = ("soft-impute", "shrinkage")


def check_exists(*paths: Path | None) -> None:
    for path in paths:
        if path is not None and path != STDIN and not path.exists():
            raise InputError(f"There is no file {path}.")


def or_stream(path: Any, stream: Path) -> Any:
    return stream if str(path) == "-" else path


def read_options(source: Source, modelling: Modelling) -> ReadOptions:
    return source.checked(numbers_only=modelling.model != "adaptive")


def build_model(options: Modelling, layout: Layout | None = None, **defaults: Any) -> Model:
    """The model with the options given. It takes those of `defaults` that it has a use for."""
    kind = getattr(rankfill, options.model.title().replace("-", ""))
    takes = {field.name for field in dataclasses.fields(kind)}
    names = ("rank", "units", "ordered", "penalty", "sampler")
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    if options.period:
        lengths = [steps_or_span(part) for entry in options.period for part in entry.split(",")]
        given["period"] = {"none": None, "auto": "auto"}.get(" ".join(options.period), lengths)
    if options.bounds:
        given["bounds"] = _bounds(options.bounds, layout)
    if unused := sorted(given.keys() - takes):
        raise InputError(f"--{unused[0]} does not apply to --model {options.model}. Drop one.")
    model: Model = kind(
        **{name: value for name, value in defaults.items() if name in takes} | given
    )
    return model


def steps_or_span(text: str) -> Any:
    """A number as one, and other text as it is."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def fit_arguments(
    options: Modelling, running: Running, layout: Layout | None = None, limits: Array | None = None
) -> dict[str, Any]:
    """All but the data and the model. `limits` are those of the file's own censored cells."""
    below = _per_column(options.below, "--below", layout)
    if limits is not None:
        below = limits if below is None else np.where(np.isnan(limits), below, limits)
    return dataclasses.asdict(running) | {
        "noise": _per_column(options.noise, "--noise", layout),
        "below": below,
        "progress": "auto" if running.progress is None else running.progress,
    }


def _per_column(entries: Sequence[str], option: str, layout: Layout | None) -> float | Array | None:
    """One number, or (columns,) of them if any entry names a column."""
    numbers = {
        column: _number(text, option)
        for column, text in _by_column(entries, option, layout).items()
    }
    if layout is None or numbers.keys() <= {None}:
        return numbers.get(None)
    return np.array([numbers.get(at, numbers.get(None, np.nan)) for at in range(layout.shape[1])])


def _bounds(entries: Sequence[str], layout: Layout | None) -> Any:
    if len(entries) == 1 and entries[0] in ("none", "auto"):
        return None if entries[0] == "none" else "auto"
    pairs = {}
    for column, text in _by_column(entries, "--bounds", layout).items():
        if text.count(",") != 1:
            raise InputError(f"--bounds takes LOW,HIGH such as 1,5 or 0,inf, not {text!r}.")
        low, high = (end.strip() for end in text.split(","))
        pairs[column] = _number(low or "-inf", "--bounds"), _number(high or "inf", "--bounds")
    if layout is None or pairs.keys() == {None}:
        return pairs[None]
    labels = layout.columns.labels
    keys = range(layout.shape[1]) if labels is None else labels.tolist()
    chosen = ((key, pairs.get(at, pairs.get(None))) for at, key in enumerate(keys))
    return {key: pair for key, pair in chosen if pair is not None}


def _by_column(entries: Sequence[str], option: str, layout: Layout | None) -> dict[int | None, str]:
    """The text of each COLUMNS=TEXT by the columns' positions; that of a bare TEXT under None."""
    names: list[str] = []
    if layout is not None and any("=" in entry for entry in entries):
        labels = layout.columns.labels
        names = list(map(str, range(1, layout.shape[1] + 1) if labels is None else labels))
    found: dict[int | None, str] = {}
    for entry in entries:
        name, equals, text = entry.rpartition("=")
        columns = (
            find_columns(names, [name], f"{option} goes by modelled columns") if equals else [None]
        )
        found |= dict.fromkeys(columns, text)
    return found


def _number(text: str, option: str) -> float:
    try:
        if not math.isnan(number := float(text)):
            return number
    except ValueError:
        pass
    raise InputError(f"{option} takes a number such as 0.5, not {text!r}.")
