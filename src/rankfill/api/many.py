"""`rankfill.fit_many`: a stack of matrices, spread over processes, a cluster or a GPU."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rankfill.api.fitting import assemble, prepare
from rankfill.api.options import checked_device, checked_model, checked_settings
from rankfill.api.result import Fit
from rankfill.checks import checked_path
from rankfill.cores import core_count
from rankfill.data.absent import check_absent
from rankfill.data.cells import Cells
from rankfill.data.layout import Layout
from rankfill.data.markers import Markers
from rankfill.data.options import known_noise
from rankfill.errors import FitWarning, InputError
from rankfill.mcmc.legs import chosen_backend, spreader
from rankfill.mcmc.progress import Progress
from rankfill.models.base import Inference, Model, Task
from rankfill.results.cautions import category_of
from rankfill.results.running import infer

_WORTH_PROCESSES_SECONDS = 3.0
_MOST_POSITIONS = 10

Outcome = tuple[int, Inference | BaseException]


@dataclass(frozen=True)
class Failure:
    """Stands in the place of a matrix that could not be fitted. It is false in a condition."""

    position: int
    """Of the matrix, among those given."""
    error: BaseException
    """What its fit raised."""

    def __bool__(self) -> bool:
        return False

    def __str__(self) -> str:
        return f"Matrix {self.position} was not fitted: {self.error}"


def fit_many(
    matrices: Any,
    model: Model | None = None,
    *,
    noise: Any = None,
    below: Any = None,
    missing: Any = None,
    absent: Literal["hole", "zero"] | None = None,
    draws: int | None = None,
    warmup: int | None = None,
    chains: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: str = "cpu",
    memory: float | str | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | Literal["auto"] = "auto",
) -> list[Fit | Failure]:
    """Fit each matrix of a 3-D stack or a list, as `fit` would with the same options.

    The work goes to the backend of `joblib.parallel_config` if one is set, and else to processes
    once it is long enough for them. On the CPU each result equals that of `fit` with the same seed.
    Warnings come as one of each kind.

    Parameters
    ----------
    matrices
        A 3-D array, or a list of anything that `fit` takes.
    model, noise, below, missing, absent, draws, warmup, chains, seed, workers, device, progress
        As for `fit`.
    memory
        As for `fit`, and for each matrix.
    checkpoint
        A folder, which gets a file for each matrix.

    Returns
    -------
    list of Fit or Failure
        A matrix that fails has a `Failure` in its place, and so has each that Ctrl-C left undone.

    Examples
    --------
    >>> filled = [fit.completed() for fit in rf.fit_many([holed, holed[:30]]) if fit]
    """
    model, device = checked_model(model), checked_device(device)
    settings = checked_settings(draws, warmup, chains, seed, workers, memory, progress)
    if np.isscalar(noise):
        known_noise(noise, Layout.by_position((1, 1)))
    missing = Markers.of(missing)
    check_absent(absent, sparse=True)
    folder = None if checkpoint is None else _folder(checked_path("checkpoint", checkpoint))
    batched = device != "cpu" and hasattr(model, "infer_stack")
    each = settings if batched else replace(settings, progress=False, interruptible=False)

    results: list[Fit | Failure] = []
    tasks: dict[int, Task] = {}
    layouts: dict[int, Layout] = {}
    for position, matrix in enumerate(_as_stack(matrices)):
        own = replace(each, checkpoint=folder and folder / f"{position}.checkpoint")
        try:
            tasks[position], layouts[position] = prepare(
                matrix, model, noise, below, missing, absent, device, own
            )
            results.append(Failure(position, KeyboardInterrupt("Ctrl-C came before its end.")))
        except Exception as error:
            results.append(Failure(position, error))

    outcomes = _batched(model, tasks) if batched else _spread(model, tasks, settings.workers)
    interrupted = False
    with Progress(settings.progress and not batched) as bar:
        try:
            for done, (position, outcome) in enumerate(outcomes, 1):
                results[position] = (
                    Failure(position, outcome)
                    if isinstance(outcome, BaseException)
                    else assemble(tasks[position], layouts[position], model, outcome)
                )
                interrupted |= isinstance(outcome, KeyboardInterrupt)
                bar.show("Fitting", done, len(tasks))
        except KeyboardInterrupt:
            interrupted = True
    _warn(results, interrupted)
    return results


def _as_stack(matrices: Any) -> Iterable[Any]:
    single = isinstance(matrices, Cells) or len(getattr(matrices, "shape", ())) == 2
    if single or isinstance(matrices, str | bytes | Mapping) or not isinstance(matrices, Iterable):
        raise InputError(
            "fit_many takes a 3-D stack or a list of matrices. For one matrix, use rf.fit."
        )
    return matrices


def _folder(path: Path) -> Path:
    try:
        path.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"checkpoint must be a folder for fit_many: {error}.") from error
    return path


def _attempt(model: Model, position: int, task: Task) -> Outcome:
    try:
        return position, infer(model, task)
    except Exception as error:
        return position, error


def _batched(model: Any, tasks: dict[int, Task]) -> Iterator[Outcome]:
    try:
        outcomes = model.infer_stack(list(tasks.values())) if tasks else []
    except InputError:
        raise  # Such as a device that is not there: a fault of the call, not of a matrix.
    except Exception as error:
        outcomes = [error] * len(tasks)
    yield from zip(tasks, outcomes, strict=True)


def _spread(model: Model, tasks: dict[int, Task], workers: int | None) -> Iterator[Outcome]:
    """Each task's outcome. Steps on small matrices hold the GIL, so threads would not do."""
    waiting = list(tasks)[::-1]
    backend = None if workers == 1 else chosen_backend()
    while waiting and backend is None:
        # Fitting here first compiles the kernels once for all workers. The first fit pays for
        # that and for imports, so it is the second that tells how long the rest will take.
        started, position = time.perf_counter(), waiting.pop()
        yield _attempt(model, position, tasks[position])
        remaining = (time.perf_counter() - started) * len(waiting)
        timed = len(tasks) - len(waiting) > 1 and len(waiting) > 1
        if timed and remaining > _WORTH_PROCESSES_SECONDS and core_count(workers) > 1:
            break
    if not waiting:
        return

    import joblib

    streams = backend is None or backend.supports_return_generator
    parallel = spreader(workers, return_as="generator_unordered" if streams else "list")
    pending = dict.fromkeys(reversed(waiting))
    calls = [joblib.delayed(_attempt)(model, at, _on_one_core(tasks[at])) for at in pending]
    try:
        for position, outcome in parallel(calls):
            del pending[position]
            yield position, outcome
    except Exception as error:  # The pool itself broke, as when the system kills a worker.
        yield from ((position, error) for position in pending)


def _on_one_core(task: Task) -> Task:
    return replace(task, settings=replace(task.settings, workers=1))


def _warn(results: list[Fit | Failure], interrupted: bool) -> None:
    """One warning of each kind, however many fits have it."""
    if interrupted:
        done = f"{sum(map(bool, results))} of {len(results)} matrices"
        warnings.warn(f"Interrupted after {done}; the rest are Failures.", FitWarning, stacklevel=3)
    kinds: dict[type[FitWarning], dict[int, str]] = {}
    for position, result in enumerate(results):
        for sentence in result.warnings if isinstance(result, Fit) else ():
            kinds.setdefault(category_of(sentence), {}).setdefault(position, sentence)
    for kind, sentences in kinds.items():
        first, *others = sentences
        listed = ", ".join(map(str, others[:_MOST_POSITIONS]))
        listed += ", ..." * (len(others) > _MOST_POSITIONS)
        also = f" {len(others)} more have warnings of their own: {listed}." if others else ""
        warnings.warn(f"Matrix {first}: {sentences[first]}{also}", kind, stacklevel=3)
