"""`rankfill.fit`: from any input, through a model, to a `Fit`."""

from __future__ import annotations

import os
import warnings
from dataclasses import replace
from typing import Any, Literal

from rankfill.api.options import checked_device, checked_model, checked_settings
from rankfill.api.result import Fit
from rankfill.checks import checked_path
from rankfill.data.cells import Cells
from rankfill.data.cluster import is_on_cluster
from rankfill.data.intake import TakenIn, take_in
from rankfill.data.layout import Layout
from rankfill.data.options import censored_cells, known_noise, named_columns
from rankfill.errors import InputError
from rankfill.mcmc.sampler import Settings
from rankfill.models.adaptive import Adaptive
from rankfill.models.base import Inference, Model, Task
from rankfill.results.cautions import category_of, cautions
from rankfill.results.running import infer


def fit(
    data: Any,
    model: Model | None = None,
    *,
    noise: Any = None,
    below: Any = None,
    missing: Any = None,
    absent: Literal["hole", "zero"] | None = None,
    row_features: Any = None,
    column_features: Any = None,
    draws: int | None = None,
    warmup: int | None = None,
    chains: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "cpu",
    memory: float | str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | Literal["auto"] = "auto",
) -> Fit:
    """Fill and clean a matrix.

    Parameters
    ----------
    data
        An array with NaN for missing, a masked array, a pandas or polars frame or Series, a SciPy
        sparse array (stored entries are observed, zeros too) or `Cells`; or a picture as
        (height, width, bands). It is never changed.
    model
        `Adaptive()` if left out.
    noise
        A known standard deviation in the data's units: one number, which implies shared units, or
        one for each column as a sequence or a mapping.
    below
        Says that holes are values under a detection limit: one limit, one for each column, or a
        matrix with one for each cell. None or NaN marks a column or cell that has none.
    missing
        Numbers or texts that mark a hole, such as `[-999]`, or a mapping from columns to such.
        A value that is repeated far outside its column stops the fit, unless it is named here or
        `()` says that every value is data.
    absent
        What an absent entry of sparse input is, "hole" or "zero". Left out it is a hole, but data
        whose stored values are all the same is refused.
    row_features
        What else is known of each row: a frame, an array or a sparse matrix, of any
        column types and with holes. A pandas index, or a polars frame's first column, is matched
        to the data's labels, and a label that only the features have becomes a line to predict.
    column_features
        The same for the columns.
    draws
        Iterations for each chain. Left out, the run goes on until it has converged.
    warmup
        Iterations that each chain discards before those. Left out, the model decides.
    chains
        Two if left out.
    seed
        The same seed gives the same result, whatever `workers` is.
    workers
        The most cores to use; all of them if left out.
    device
        "cuda" runs `NuclearNorm` on a GPU.
    memory
        What the stored draws may take, in bytes or as text such as "2 GB". If left out, 1 GiB,
        or up to 4 GiB where a large fit needs that to converge.
    checkpoint
        A file that the run keeps up to date. The same call resumes from it.
    progress
        Whether to draw a bar on stderr; by default only on a terminal.

    Returns
    -------
    Fit

    Examples
    --------
    >>> fit = rf.fit(frame, missing=[-999])
    >>> filled = fit.completed()
    """
    model, device = checked_model(model), checked_device(device)
    settings = checked_settings(draws, warmup, chains, seed, workers, memory, progress)
    if checkpoint is not None:
        settings = replace(settings, checkpoint=checked_path("checkpoint", checkpoint))
    options = (noise, below, missing, absent, device, settings)
    task, layout = prepare(data, model, *options, (row_features, column_features))
    del data  # A caller who passed a temporary gets its memory back for the run.
    result = assemble(task, layout, model, infer(model, task))
    for sentence in result.warnings:
        warnings.warn(sentence, category_of(sentence), stacklevel=2)
    return result


def prepare(
    data: Any,
    model: Model,
    noise: Any,
    below: Any,
    missing: Any,
    absent: str | None,
    device: str,
    settings: Settings,
    features: tuple[Any, Any] = (None, None),
) -> tuple[Task, Layout]:
    """One matrix, validated with the options that depend on it."""
    if featured := any(each is not None for each in features):
        from rankfill.data.side_information import with_features, with_lines_of

        data = with_lines_of(data, features)

    def extended(taken: TakenIn) -> TakenIn:
        return with_features(taken, features, extend=isinstance(data, Cells)) if featured else taken

    if is_on_cluster(data):
        from rankfill.data.cluster.intake import take_in_on_cluster

        if not isinstance(model, Adaptive) or model.types or below is not None:
            raise InputError(
                "A fit on a cluster is by rf.Adaptive(), without types= or below=. Leave those "
                "out, or fit on one machine."
            )
        taken = take_in_on_cluster(data, missing, absent, extended)
    else:
        taken = extended(
            take_in(
                data,
                (model.types or {}) if hasattr(model, "types") else None,
                missing=missing,
                absent=absent,
                quantities=named_columns(noise, below, getattr(model, "bounds", None)),
                keep_empty=getattr(model, "units", None) == "shared" or features[1] is not None,
                series=True,
            )
        )
    observations, layout = taken
    if any(observations.features) and (not hasattr(model, "types") or observations.holes):
        raise InputError(
            'Features of rows and columns need rf.Adaptive, and do not go with absent="zero" on a '
            "large matrix. Leave them out."
        )
    censored = censored_cells(below, observations, layout)
    return Task(observations, known_noise(noise, layout), censored, device, settings), layout


def assemble(task: Task, layout: Layout, model: Model, inference: Inference) -> Fit:
    """The `Fit`, with its warnings listed but not raised."""
    return Fit(task, layout, model, inference, *cautions(task, inference))
