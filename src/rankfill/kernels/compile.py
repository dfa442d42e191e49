"""The decorators behind every kernel: compiled on first use, cached where a folder allows it."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.types.misc import unliteral

from rankfill import __version__

# Our compiler reaches into Numba's own, and so runs only on the releases it was tested with.
if numba.version_info.short <= (0, 68):
    from rankfill.kernels.pipeline import Compiler, FunctionCache
else:
    from numba.core.caching import FunctionCache  # type: ignore[no-redef]
    from numba.core.compiler import Compiler  # type: ignore[no-redef]

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
_OPTIONS = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": Compiler,
}
_KERNEL_IMPORT = re.compile(rb"^ *from rankfill\.kernels(?:\.(\w+) import| import ([\w, ]+))", re.M)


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
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(OSError, RuntimeError):  # There is no source, or no writable cache folder.
        function.__qualname__ += "_" + source_digest(Path(function.__code__.co_filename))
        compiled._cache = FunctionCache(function)
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and so needs no Python entry or cache."""
    compiled = numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)
    template = compiled.get_call_template
    # Numba would compile it anew for each constant that it is called with.
    compiled.get_call_template = lambda args, kws: template(tuple(map(unliteral, args)), kws)
    return cast(Function, compiled)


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
    """Says why the first run is slow, once for each cache. Loading from it raises no event."""

    considered = False

    def on_start(self, compilation: Any) -> None:
        compiled = compilation.data["dispatcher"]
        if self.considered or not compiled.py_func.__module__.startswith("rankfill."):
            return
        self.considered, when = True, "on every run, unless NUMBA_CACHE_DIR names a writable folder"
        if (folder := compiled.stats.cache_path) is not None:
            name = f"noticed-{__version__}-{numba.__version__}-{sys.implementation.cache_tag}"
            try:
                Path(folder, name).touch(exist_ok=False)
            except OSError:
                return
            when = "first use only"
        print(f"rankfill: compiling kernels for this machine ({when})", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
