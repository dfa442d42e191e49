"""Shards as futures, and work on them as one task for each of the workers' threads.

Every task is a pure function of its shards and its arguments. So Dask recovers from the loss of a
worker by itself: it builds that worker's shards again, and reruns the task to the same result.
"""

from __future__ import annotations

import operator
import sys
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from rankfill import __version__
from rankfill.data import memory
from rankfill.data.shards import Item, Parts, Result, Shards
from rankfill.errors import InputError

_WAIT_FOR_WORKERS = 20


def check_workers(client: Any) -> None:
    """Refuse a cluster on which tasks would wait for ever, or run other code."""

    def version() -> str | None:  # Local, so that it travels by value.
        try:
            return str(__import__("rankfill").__version__)
        except ImportError:
            return None

    try:
        client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS)
    except TimeoutError:
        raise InputError(
            f"The Dask cluster has had no worker for {_WAIT_FOR_WORKERS} seconds. Start some first."
        ) from None
    for address, found in (
        {"the scheduler": client.run_on_scheduler(version)} | client.run(version)
    ).items():
        if found != __version__:
            has = "no rankfill" if found is None else f"rankfill {found}"
            raise InputError(f"Dask has {has} at {address}. Install rankfill {__version__} there.")
    client.run(memory.reuse_scratch)
    # Factors are the arguments of tasks, since scattered data would be lost with their worker.
    warnings.filterwarnings("ignore", "Sending large graph", UserWarning, "distributed.client")


@contextmanager
def connected(client: Any) -> Iterator[None]:
    lost = ConnectionError(
        "The Dask cluster that holds the cells is gone. A run resumes from its checkpoint, and a "
        "fit that is saved while the cluster is up opens without it."
    )
    if client.status != "running":
        raise lost
    try:
        yield
    except (CancelledError, sys.modules["distributed.comm"].CommClosedError) as error:
        raise lost from error


@dataclass(frozen=True, eq=False)
class DaskShards(Shards[Item]):
    futures: list[Any]
    client: Any

    def map(self, work: Callable[[Item, Any], Result], parts: Parts | None = None) -> list[Result]:
        with connected(self.client):
            batches = list(self._submitted(work, parts))
            done = self.client.gather([future for _, _, future in batches])
        found = {
            at: result
            for (chosen, _, _), results in zip(batches, done, strict=True)
            for at, result in zip(chosen, results, strict=True)
        }
        return [found[at] for at in (sorted(found) if parts is None else parts)]

    def derived(
        self, work: Callable[[Item, Any], Result], parts: Parts | None = None
    ) -> DaskShards[Result]:
        with connected(self.client):
            found = {
                at: self._submit(operator.itemgetter(place), worker, batch)
                for chosen, worker, batch in self._submitted(work, parts)
                for place, at in enumerate(chosen)
            }
        return DaskShards(self.lines, [found[at] for at in sorted(found)], self.client)

    def _submitted(
        self, work: Callable[[Item, Any], Result], parts: Parts | None
    ) -> Iterator[tuple[list[int], str | None, Any]]:
        """A shard goes to the same worker each time, for as long as the workers are the same."""
        own = dict.fromkeys(range(len(self.lines))) if parts is None else parts
        counts = sorted(self.client.nthreads().items())
        workers = [address for address, threads in counts for _ in range(threads)] or [None]
        for slot, worker in enumerate(workers):
            if chosen := [at for at in own if at % len(workers) == slot]:
                task = partial(_each, work, [own[at] for at in chosen])
                yield (
                    chosen,
                    worker,
                    self._submit(task, worker, *(self.futures[at] for at in chosen)),
                )

    def _submit(self, task: Callable[..., Any], worker: str | None, *futures: Any) -> Any:
        place = {} if worker is None else {"workers": [worker], "allow_other_workers": True}
        return self.client.submit(task, *futures, key=f"rankfill-{uuid.uuid4().hex}", **place)


def _each(work: Callable[[Any, Any], Result], parts: list[Any], *items: Any) -> list[Result]:
    memory.reuse_scratch()  # A worker may have joined since the start.
    return [work(item, part) for item, part in zip(items, parts, strict=True)]
