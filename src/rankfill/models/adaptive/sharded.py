"""The fit of cells in shards: those on a cluster, and very many sparse ones in this process."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rankfill.arrays import Array
from rankfill.cores import core_count
from rankfill.data.cluster.observations import RemoteObservations
from rankfill.data.observations import Observations
from rankfill.data.shards import local_shards
from rankfill.data.units import spread_sample
from rankfill.errors import InputError
from rankfill.factor.backends.local import is_sparse
from rankfill.factor.backends.sharded import ShardedBackend
from rankfill.factor.evidence import Evidence
from rankfill.factor.selection import trial
from rankfill.factor.specification import Specification
from rankfill.models.adaptive.sampled import sample_factors
from rankfill.models.adaptive.setup import choose_setup, has_one_unit
from rankfill.models.base import Inference, Task
from rankfill.models.factor_options import check_task
from rankfill.threads import Threads

MANY_CELLS = 10_000_000
"""From here on, arrays by cell miss the cache, and keeping them costs more than it saves."""
_SAMPLE_CELLS = 400_000


def suits_shards(cells: Observations) -> bool:
    plain = not (cells.groups or cells.declared) and is_sparse(cells)
    return isinstance(cells, RemoteObservations) or (plain and cells.count >= MANY_CELLS)


def infer_sharded(task: Task, spec: Specification, units: str, given: Array) -> Inference | None:
    """None if the cells are in this process, and the job needs them whole. `given` are bounds."""
    cells, settings = task.observations, task.settings
    remote = isinstance(cells, RemoteObservations)
    noise = None if task.noise is None else np.broadcast_to(task.noise, cells.shape[1])
    places = np.union1d(spread_sample(cells.count, _SAMPLE_CELLS), cells.extremes())
    sample = Evidence(cells.select(places), None, noise)
    if obstacle := _obstacle(task, spec, units, given, sample):
        if remote:
            raise InputError(f"{obstacle} Or fit on one machine, after the frame's compute().")
        return None

    check_task(
        task,
        "Adaptive",
        min(16, *cells.shape) if spec.rank is None else spec.rank,
        cell_bytes=0 if remote else 20,
    )
    rng, spec = np.random.default_rng([settings.seed, 1]), replace(spec, ordered=(False, False))
    with Threads(core_count(settings.workers)) as threads:
        block = trial.excerpt(Evidence(_middle_rows(cells), None, noise))
        setup = choose_setup(sample, spec, "numbers", given, rng, threads, block)
        excerpt = sample.backend(setup.encoding)
        if isinstance(cells, RemoteObservations):
            data = ShardedBackend.of(cells, excerpt, setup.encoding, *cells.shards)
        else:
            sides = (local_shards(cells, axis, threads) for axis in (0, 1))
            data = ShardedBackend.of(cells, excerpt, setup.encoding, *sides)
        found = sample_factors(Evidence(cells, None, noise), data, setup, settings, rng)[0]
    return found if task.noise is None else replace(found, noise=task.noise)


def _obstacle(task: Task, spec: Specification, units: str, given: Array, sample: Evidence) -> str:
    """Why shards cannot do this job, or nothing."""
    timed = any(each is not None for each in task.observations.times)
    options = {
        "below=": task.censored is not None,
        "ordered= or period=": any(spec.ordered) or (timed and None in spec.ordered),
        "bounds= by column": np.unique(np.nan_to_num(given, nan=np.pi), axis=1).shape[1] > 1,
        "units or a noise= by column": units == "columns" or isinstance(task.noise, np.ndarray),
    }
    for option in (name for name, used in options.items() if used):
        return f"A fit on a cluster takes no {option}. Leave it out."
    if np.ptp(sample.cells.values) == 0 or min(sample.cells.shape) < 2:
        return "A fit on a cluster needs values that vary, in at least two rows and two columns."
    if units == "auto" and not has_one_unit(sample, given):
        return (
            "A fit on a cluster needs all cells in one unit, and these columns differ widely in "
            'spread. Standardise them, or give units="shared".'
        )
    return ""


def _middle_rows(cells: Observations) -> Observations:
    first = max(0, (cells.count - _SAMPLE_CELLS) // 2)
    part = cells.select(slice(first, first + _SAMPLE_CELLS))
    return part.of_rows(np.arange(part.rows[0], part.rows[-1] + 1))
