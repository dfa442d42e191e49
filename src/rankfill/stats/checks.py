"""Validation of what callers hand to a distribution."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rankfill.arrays import Array
from rankfill.checks import is_whole
from rankfill.errors import InputError

RandomState: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"
Size: TypeAlias = "int | tuple[int, ...] | None"


def matrix_shape(shape: tuple[int, int]) -> tuple[int, int]:
    sides = tuple(shape) if np.iterable(shape) else ()
    if len(sides) != 2 or not all(is_whole(side, 1) for side in sides):
        raise InputError(f"shape must be two positive integers, such as (10, 30); got {shape!r}.")
    return int(sides[0]), int(sides[1])


def square_side(shape: tuple[int, int], what: str) -> int:
    if shape[0] != shape[1]:
        raise InputError(f"{what} is known only for square matrices; the shape is {shape}.")
    return shape[0]


def inner_dimension(rank: int | None, shape: tuple[int, int]) -> int:
    if rank is None:
        return min(shape)
    if not is_whole(rank, 1):
        raise InputError(f"rank must be a positive integer, or None for full rank; got {rank!r}.")
    return int(rank)


def leading_axes(size: Size) -> tuple[int, ...]:
    """The axes that `size` puts before each draw."""
    axes = () if size is None else tuple(size) if isinstance(size, tuple | list) else (size,)
    if not all(is_whole(length, 0) for length in axes):
        raise InputError(f"size must be a count, a tuple of counts or None; got {size!r}.")
    return tuple(int(length) for length in axes)


def real_stack(values: ArrayLike, trailing: tuple[int, ...] = ()) -> Array:
    """`values` as float64, checked to end in the axes `trailing`."""
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        raise InputError("The matrices differ in shape: give a regular array.") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"Expected real numbers, got an array of {array.dtype}.")
    if array.shape[array.ndim - len(trailing) :] != trailing:
        raise InputError(
            f"Expected shape {trailing}, or a stack of those along the leading axes; "
            f"got {array.shape}."
        )
    return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))


def generator(random_state: RandomState) -> np.random.Generator:
    """A generator under SciPy's rules: None is NumPy's global state, an int seeds a RandomState."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, np.random.RandomState):
        draw = random_state.bytes
    elif random_state is None:
        draw = np.random.bytes
    elif is_whole(random_state, 0) and random_state < 2**32:
        draw = np.random.RandomState(random_state).bytes
    else:
        raise InputError(
            "random_state must be None, an integer from 0 to 2**32 - 1, a numpy Generator or a "
            f"RandomState; got {random_state!r}."
        )
    return np.random.default_rng(int.from_bytes(draw(16), "little"))
