"""Local image filters, spread over threads."""

from collections.abc import Callable

import numpy as np

from rankfill.arrays import Array
from rankfill.threads import Threads

_STRIP_ROWS = 128


def in_strips(
    function: Callable[..., Array], arrays: tuple[Array, ...], reach: int, threads: Threads
) -> Array:
    """`function(*arrays)`, computed on strips of rows with `reach` more rows on either side.

    Rows are the second axis from the end, in the arrays and in the result.
    """

    def strip(start: int) -> Array:
        top, stop = max(0, start - reach), start + _STRIP_ROWS
        result = function(*(array[..., top : stop + reach, :] for array in arrays))
        return result[..., start - top : stop - top, :]

    return np.concatenate(threads.map(strip, range(0, arrays[0].shape[-2], _STRIP_ROWS)), axis=-2)
