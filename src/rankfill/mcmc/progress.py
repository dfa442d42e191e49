"""The driver's two dealings with a person: a progress bar, and Ctrl-C."""

from __future__ import annotations

import signal
import threading
import time
from collections import deque
from datetime import timedelta
from typing import Any

_QUIET_SECONDS = 0.5


class Progress:
    """A bar with the time left, on stderr. It appears once a job has taken half a second."""

    def __init__(self, enabled: bool) -> None:
        self._due = time.monotonic() + _QUIET_SECONDS if enabled else float("inf")
        self._recent: deque[tuple[float, float]] = deque(maxlen=20)
        self._bar: Any = None
        self._task: Any = None

    def show(self, label: str, done: float, total: float) -> None:
        """`total` may change from call to call, which would make rich's own estimate start over."""
        now = time.monotonic()
        self._recent.append((now, done))
        if now < self._due:
            return
        then, done_then = self._recent[0]
        left = ""
        if done > done_then:
            seconds = (total - done) * (now - then) / (done - done_then)
            left = f"time left {timedelta(seconds=round(seconds))}"
        if self._bar is None:
            from rich import progress
            from rich.console import Console

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}"),
                progress.BarColumn(),
                progress.TextColumn("{task.fields[left]}"),
                console=Console(stderr=True),
                refresh_per_second=2,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task(label, left=left)
            self._bar.start()
        self._bar.update(self._task, description=label, completed=done, total=total, left=left)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.stop()


class Interruption:
    """Turns the first Ctrl-C into a flag, so that no step is left half done. The second raises.

    A program that has set its own handler keeps it, and only the main thread gets signals.
    """

    def __init__(self, enabled: bool) -> None:
        self.requested = False
        self._listening = (
            enabled
            and threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )

    def _note(self, *signal_and_frame: object) -> None:
        if self.requested:
            raise KeyboardInterrupt
        self.requested = True

    def __enter__(self) -> Interruption:
        if self._listening:
            signal.signal(signal.SIGINT, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._listening:
            signal.signal(signal.SIGINT, signal.default_int_handler)
