"""The operators of `linalg.shrink` for a caller's own matrix, which is checked first."""

from __future__ import annotations

from typing import Any

from rankfill.arrays import Array
from rankfill.convex.checks import at_least_zero
from rankfill.data.intake import take_in
from rankfill.data.structure import first_hole
from rankfill.errors import InputError
from rankfill.linalg import shrink as operators


def shrink(matrix: Any, threshold: float) -> Array:
    """Soft-threshold the singular values: argmin ½‖X − matrix‖² + threshold·‖X‖*.

    Parameters
    ----------
    matrix
        (rows, columns), complete.
    threshold
        What each singular value loses, stopping at zero.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> convex.shrink(matrix, 3.0)
    """
    threshold = at_least_zero(threshold, "threshold")
    return operators.shrink(_complete(matrix), threshold)


def project(matrix: Any, radius: float) -> Array:
    """The nearest matrix, in Frobenius norm, whose nuclear norm is at most `radius`.

    Parameters
    ----------
    matrix
        (rows, columns), complete.
    radius
        Of the ball.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> convex.project(matrix, 10.0)
    """
    radius = at_least_zero(radius, "radius")
    return operators.project(_complete(matrix), radius)


def nuclear_norm(matrix: Any) -> float:
    """The sum of the singular values.

    Parameters
    ----------
    matrix
        (rows, columns), complete.

    Returns
    -------
    float

    Examples
    --------
    >>> convex.nuclear_norm(matrix)
    """
    return float(operators.nuclear_norm(_complete(matrix)))


def _complete(matrix: Any) -> Array:
    observations, layout = take_in(matrix)
    if observations.density < 1:
        raise InputError(
            f"The cell at {layout.cell_name(*first_hole(observations))} is missing, and this "
            "operator needs every cell. With holes, use convex.penalized or convex.ball."
        )
    return observations.values.reshape(observations.shape)
