"""Where a dense sampler keeps its arrays, with the few things that the array API leaves out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from rankfill.arrays import Array
from rankfill.data import memory
from rankfill.errors import InputError
from rankfill.linalg.polar import newton_schulz, norm_by_eigenvalues, norm_by_products

# These lift singular values from 0.0003 of the largest; smaller ones would drown in float16.
_HALF_PRECISION_STEPS = 10


@dataclass(frozen=True)
class Device:
    """Any library of the array API standard whose arrays live in main memory."""

    library: str
    halley_rows: ClassVar[int] = 0
    """`polar` takes Halley steps up to this many rows."""

    @property
    def xp(self) -> Any:
        return import_module(self.library)

    def require(self, nbytes: int, what: str, mend: str) -> None:
        """Raise `InputError` unless the device has room."""
        memory.require(nbytes, what, mend)

    def put(self, array: Array) -> Any:
        return self.xp.asarray(array)

    def get(self, array: Any) -> Array:
        return np.from_dlpack(array)

    def normal(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        """Float64 standard normals that depend on `rng` alone."""
        return self.put(rng.standard_normal(shape))

    def polar(self, stack: Any, schedule: Array, headroom: Any) -> Any:
        """`linalg.polar.newton_schulz`, in any float type."""
        return newton_schulz(self.xp, stack, schedule, headroom)

    def nuclear_norm(self, stack: Any) -> Array:
        """(stack,) exact to rounding, on the host."""
        return self.get(norm_by_products(self.xp, stack))

    def squares(self, stack: Any) -> Array:
        """(stack,) sums of squares, on the host."""
        xp = self.xp
        flat = xp.reshape(stack, (stack.shape[0], -1))
        return self.get(xp.vecdot(flat, flat))

    def choose(self, which: Array, new: Any, old: Any) -> Any:
        """The matrices of `new` where the (stack,) host mask is true, and elsewhere of `old`."""
        return self.xp.where(self.put(which[:, None, None]), new, old)


@dataclass(frozen=True)
class Processor(Device):
    """NumPy, with the compiled polar force."""

    library: str = "numpy"
    # A float32 Gram matrix summed over more rows may be too rough to invert.
    halley_rows: ClassVar[int] = 2000
    xp = np

    def put(self, array: Array) -> Array:
        return array

    def get(self, array: Array) -> Array:
        return array

    def polar(self, stack: Array, schedule: Array, headroom: Array) -> Array:
        from rankfill.kernels.polar import polar_steps

        out = np.empty(stack.shape)
        polar_steps(stack, schedule, headroom, out)
        return out

    def nuclear_norm(self, stack: Array) -> Array:
        return norm_by_eigenvalues(stack)


@dataclass(frozen=True)
class Torch(Device):
    """PyTorch on the device called `name`."""

    library: str = "array_api_compat.torch"
    name: str = "cuda"

    def require(self, nbytes: int, what: str, mend: str) -> None:
        if self.name == "cpu":
            return super().require(nbytes, what, mend)
        cuda = import_module("torch").cuda
        # What PyTorch holds and does not use is free too.
        idle = cuda.memory_reserved(self.name) - cuda.memory_allocated(self.name)
        if nbytes > (free := cuda.mem_get_info(self.name)[0] + idle):
            raise InputError(
                f"{what} would need {memory.readable(nbytes)} on {self.name}, and "
                f"{memory.readable(free)} is free there. {mend}"
            )
        return None

    def put(self, array: Array) -> Any:
        return import_module("torch").as_tensor(array, device=self.name)

    def get(self, array: Any) -> Array:
        return np.asarray(array.cpu())

    def normal(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        torch = import_module("torch")
        generator = torch.Generator(self.name).manual_seed(int(rng.integers(2**63)))
        return torch.randn(shape, generator=generator, dtype=torch.float64, device=self.name)

    def polar(self, stack: Any, schedule: Array, headroom: Any) -> Any:
        """The same steps, the last few in float16 and padded for the tensor cores."""
        torch, (_, rows, columns) = import_module("torch"), stack.shape
        small = rows <= 128 and columns <= 64 and len(schedule) <= _HALF_PRECISION_STEPS
        if small and stack.is_cuda and (fused := _triton_polar(self.name)):
            return fused(stack, _coefficients(schedule.tobytes(), self.name), headroom)
        early = max(1, len(schedule) - _HALF_PRECISION_STEPS)
        work = newton_schulz(self.xp, stack, schedule[:early], headroom).half()
        work = torch.nn.functional.pad(work, (0, -columns % 8, 0, -rows % 8))
        for linear, cubic in schedule[early:, :2].tolist():
            work = torch.baddbmm(work, work, work.mT @ work, beta=linear, alpha=cubic)
        return work[:, :rows, :columns]


@lru_cache(maxsize=16)
def _coefficients(schedule: bytes, name: str) -> Any:
    """A schedule on the GPU. Sending it at every step would make the host wait for the device."""
    return Torch(name=name).put(np.frombuffer(schedule).reshape(-1, 3).astype(np.float32))


@cache
def _triton_polar(name: str) -> Callable[..., Any] | None:
    """The fused kernel, if it runs: it needs Triton, a C compiler and compute capability 8."""
    if import_module("torch").cuda.get_device_capability(name)[0] < 8:
        return None
    put = Torch(name=name).put
    try:
        from rankfill.kernels.polar_triton import polar_steps

        polar_steps(put(np.ones((1, 2, 2))), put(np.ones((2, 3), np.float32)), put(np.ones(1)))
    except Exception:
        return None
    return polar_steps


def open_device(name: str) -> Device:
    """The device that users call "cpu", "cuda" or "cuda:N"."""
    if name == "cpu":
        return Processor()
    kind, colon, index = name.partition(":")
    if kind != "cuda" or (colon and not index.isdecimal()):
        raise InputError(f'device must be "cpu", "cuda" or "cuda:N", not {name!r}.')
    try:
        torch = import_module("torch")
    except ImportError:
        raise InputError(
            f"device={name!r} needs PyTorch, which is not installed. Run pip install torch, "
            'or use device="cpu".'
        ) from None
    if int(index or 0) >= (count := torch.cuda.device_count()):
        raise InputError(
            f"device={name!r} is not available: PyTorch {torch.__version__} finds {count} CUDA "
            'devices on this machine. Check the driver and the build, or use device="cpu".'
        )
    return Torch(name=name)
