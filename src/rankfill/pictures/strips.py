"""Local image filters, spread over threads."""

from collections.abc import Callable

from rankfill.arrays import Array
from rankfill.threads import Threads

_STRIP_ROWS = 128


def in_strips(
    out: Array,
    function: Callable[..., Array],
    arrays: tuple[Array, ...],
    reach: int,
    threads: Threads,
) -> Array:
    """Set `out` to `function(*arrays)`, by strips of rows with `reach` more on either side.

    Rows are the second axis from the end, in the arrays and in the result.
    """

    def strip(start: int) -> None:
        top, stop = max(0, start - reach), start + _STRIP_ROWS
        result = function(*(array[..., top : stop + reach, :] for array in arrays))
        out[..., start:stop, :] = result[..., start - top : stop - top, :]

    threads.map(strip, range(0, out.shape[-2], _STRIP_ROWS))
    return out
