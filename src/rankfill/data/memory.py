"""Refusing a job that cannot fit in memory, before it starts."""

from contextlib import suppress
from pathlib import Path

from rankfill.errors import InputError

SMALL = 2**26
"""Bytes that any machine is taken to have, so that small jobs never pay for asking."""

_CGROUP = Path("/sys/fs/cgroup")


def available() -> int:
    """Bytes that this process can still take, within its container and its own limit."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    with suppress(OSError, ValueError):  # No container, or one whose limit reads "max".
        room.append(int((_CGROUP / "memory.max").read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(limit - used.vms)
    return max(0, int(min(room)))


def require(nbytes: float, what: str, mend: str = "Use a smaller matrix or more memory.") -> None:
    """Raise `InputError` unless `nbytes` are free. `what` is the subject of the message."""
    if nbytes > SMALL and nbytes > (free := available()):
        raise InputError(
            f"{what[:1].upper()}{what[1:]} would need {readable(nbytes)} of memory, "
            f"and {readable(free)} is free. {mend}"
        )


def readable(nbytes: float) -> str:
    """A size such as "7.5 GB"."""
    for unit in ("bytes", "kB", "MB", "GB", "TB"):
        if nbytes < 1000:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:,.1f} PB"
