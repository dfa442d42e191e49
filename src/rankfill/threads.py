"""A pool for kernels that release the GIL.

Numba's own `parallel=True` is unsafe across a fork and under concurrent callers; serial kernels on
a pool that lives no longer than one job are safe in both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Threads:
    """`count` threads, as a context manager. With one, work runs in the caller's thread."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count) if count > 1 else None

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`work` on each item, results in the items' order."""
        queue = list(items)
        if self._pool is None or len(queue) < 2:
            return [work(item) for item in queue]
        return list(self._pool.map(work, queue))

    def __enter__(self) -> Threads:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
