"""The decorators behind every kernel: compiled on first use, cached where a folder allows it."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
_OPTIONS = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_KERNEL_IMPORT = re.compile(rb"^from rankfill\.kernels(?:\.(\w+) import| import ([\w, ]+))", re.M)


@cache
def source_digest(path: Path) -> str:
    """Of a module's source, and of all the kernel modules that it imports, however indirectly."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for module, listed in _KERNEL_IMPORT.findall(source):
        for name in (module or listed).decode().split(", "):
            digest.update(source_digest(Path(__file__).with_name(f"{name}.py")).encode())
    return digest.hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile `function` lazily, without the GIL, and cache the machine code.

    Numba checks its cache against the function's own file alone, and so would keep the old code of
    a helper from another. It names the cache after the function, so that name takes the digest.
    """
    try:
        function.__qualname__ += "_" + source_digest(Path(function.__code__.co_filename))
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except (OSError, RuntimeError):  # There is no source, or no writable cache folder.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and so needs no Python entry or cache."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def in_place(function: Function) -> Function:
    """Mark a kernel or helper that makes no array, and so need not count references to any."""
    cast(Any, function).targetoptions["_nrt"] = False
    return function


def inlined(function: Function) -> Function:
    """A helper of an inner loop, where a call with arrays would cost more than its work."""
    compiled = in_place(helper(function))
    cast(Any, compiled).targetoptions["forceinline"] = True
    return compiled


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says once why the first run is slow. Loading from the cache raises no event."""

    shown = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__
        if not self.shown and module.startswith("rankfill."):
            self.shown = True
            print("rankfill: compiling kernels for this machine (first use only)", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
