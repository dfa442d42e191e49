"""Refusing a job that cannot fit in memory, before it starts."""

import ctypes
import os
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path

from rankfill.errors import InputError

SMALL = 2**26
"""Bytes that any machine is taken to have, so that small jobs never pay for asking."""

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def available() -> int:
    """Bytes that this process can still take, within its control groups and its own limit."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *(limit - used.rss for limit in _cgroup_limits())]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(limit - used.vms)
    return max(0, int(min(room)))


def _cgroup_limits() -> list[int]:
    """The memory limits of this process's control groups and of all their parents, v1 and v2.

    SLURM and systemd set them on a parent. A container sees its own group as the root.
    """
    lines, limits = _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else [], []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and "memory" not in controllers.split(","):
            continue
        name, own = "memory.limit_in_bytes" if controllers else "memory.max", Path(group[1:])
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # No such group here, or a limit that reads "max".
                limits.append(int((_CGROUPS / controllers / folder / name).read_text()))
    return limits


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


def release() -> None:
    """Hand freed memory back. glibc keeps it for small arrays, where a large one cannot use it."""
    if library := _glibc():
        library.malloc_trim(0)


@cache
def reuse_scratch() -> None:
    """Let freed arrays be used again, as glibc does unless MALLOC_TRIM_THRESHOLD_ is set.

    Dask sets it for its workers. Each scratch array then takes fresh pages, at twice the time.
    """
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and (library := _glibc()):
        library.mallopt(_M_MMAP_THRESHOLD, SMALL // 2)
        library.mallopt(_M_TRIM_THRESHOLD, SMALL)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
