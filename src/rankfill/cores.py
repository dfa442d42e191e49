"""How many cores a job may use, and keeping BLAS from starting threads of its own on them."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController


def core_count(workers: int | None) -> int:
    """`workers`, or else the cores that this process may use, a container's quota included."""
    if workers is not None:
        return workers
    import joblib

    return int(joblib.cpu_count())


def _set_threads(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # For OpenBLAS, threadpoolctl obeys only the thread that first set a limit, until that thread
    # lets go. The fit that restores the limit, or the next to set it, may run in another.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


class _BlasLimit:
    """Holds BLAS at one thread from the first holder's arrival until the last one has left.

    The setting belongs to the process, so concurrent fits that each restored what they had found
    would lift the limit under one another, or leave it on for good.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.originals: dict[str, tuple[Any, int]] = {}
        self.libraries: list[Any] = []
        self.modules_seen = 0

    def acquire(self) -> None:
        with self.lock:
            self.holders += 1
            # Looking for libraries takes milliseconds, and only an import can have added one.
            if self.modules_seen != len(sys.modules):
                self.modules_seen = len(sys.modules)
                self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            for library in self.libraries:
                if library.filepath not in self.originals:
                    self.originals[library.filepath] = (library, library.num_threads)
                    _set_threads(library, 1)

    def release(self) -> None:
        with self.lock:
            self.holders -= 1
            while self.holders == 0 and self.originals:
                library, count = self.originals.popitem()[1]
                _set_threads(library, count)

    def after_fork(self) -> None:
        self.lock = threading.Lock()  # The thread that held it does not exist in the child.


_LIMIT = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LIMIT.after_fork)


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """One BLAS thread, so that results do not depend on the cores, and our threads have them."""
    _LIMIT.acquire()
    try:
        yield
    finally:
        _LIMIT.release()
