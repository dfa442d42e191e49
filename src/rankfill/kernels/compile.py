"""The decorator behind every kernel: compiled on first use, cached where a folder allows it.

Numba's cache is keyed on the file of the outer function alone, so a kernel that calls one from
another file keeps the old callee until its own file changes or `__pycache__` is cleared.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
_OPTIONS = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
}


def kernel(function: Function) -> Function:
    """Compile `function` lazily, without the GIL, and cache the machine code."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba found no writable cache folder.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def in_place(function: Function) -> Function:
    """Mark a kernel or helper that makes no array, and so need not count references to any."""
    cast(Any, function).targetoptions["_nrt"] = False
    return function


def inlined(function: Function) -> Function:
    """A helper of an inner loop, where a call with arrays would cost more than its work."""
    compiled = in_place(helper(function))
    cast(Any, compiled).targetoptions["forceinline"] = True
    return compiled


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and so needs no Python entry or cache."""
    return cast(
        Function, numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    )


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
