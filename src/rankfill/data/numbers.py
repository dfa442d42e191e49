"""Telling numbers from holes and from text, in arrays whose type does not."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Complex, Real
from typing import Any

import numpy as np

from rankfill.arrays import Array
from rankfill.data.axis import shown
from rankfill.errors import InputError

_NUMBER = (Real, Decimal, np.bool_)
_HOLE_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}
_TEXT_SAMPLE = 1000


def is_hole(item: object) -> bool:
    return type(item).__name__ in _HOLE_TYPES or (isinstance(item, _NUMBER) and item != item)


def refuse_complex(what: str) -> InputError:
    return InputError(
        f"{what} holds complex numbers. Fit the real and imaginary parts, or the magnitude."
    )


def as_numbers(array: Array, place: Callable[[int], str]) -> Array:
    """`array` with a real dtype and NaN for None. `place` names the cell at a flat index."""
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "c":
        raise refuse_complex("The data")
    if array.dtype.kind not in "OUST":
        raise InputError(f"The data has the type {array.dtype}. Convert it to numbers first.")
    items = array.reshape(-1).tolist()
    numbers = _numbers_only(items)
    if numbers is None:
        others = [at for at, item in enumerate(items) if not _is_number_or_hole(type(item))]
        at = next((at for at in others if not reads_as_number(items[at])), others[0])
        raise not_a_number(place(at), items[at])
    return numbers.reshape(array.shape)


def column_numbers(items: Sequence[Any], place: Callable[[int], str]) -> Array | None:
    """A frame's column of objects or text as float64, or None if it is not a number column.

    Numbers with a few stray words among them are refused: passing them through would leave a
    column unfilled that its owner takes for numeric. Codes such as "A/5 21171" beside "113803"
    have many different words, and text that is all digits was made text on purpose: both pass.
    """
    sample = [item for item in items[:: 1 + len(items) // _TEXT_SAMPLE] if not is_hole(item)]
    if len(sample) > _TEXT_SAMPLE // 10 and sum(map(reads_as_number, sample)) < len(sample) / 4:
        return None  # Plainly text: no need to read the rest.
    numbers = _numbers_only(items)
    if numbers is not None:
        return numbers
    present = [at for at, item in enumerate(items) if not is_hole(item)]
    words = [at for at in present if not reads_as_number(items[at])]
    if not words and any(isinstance(items[at], _NUMBER) for at in present):
        words = [at for at in present if not isinstance(items[at], _NUMBER)][:1]
    few_kinds = len({str(items[at]) for at in words}) <= 3
    if words and len(words) <= len(present) * (0.5 if few_kinds else 0.1):
        advice = (
            " If the word marks a hole, name it in missing=. If the column is not a quantity, "
            "make it categorical."
        )
        raise not_a_number(place(words[0]), items[words[0]], advice)
    return None


def _numbers_only(items: Sequence[Any]) -> Array | None:
    kinds = set(map(type, items))
    if not all(map(_is_number_or_hole, kinds)):
        return None
    holes = {kind for kind in kinds if kind.__name__ in _HOLE_TYPES}
    return np.array([np.nan if type(item) in holes else item for item in items], dtype=np.float64)


def _is_number_or_hole(kind: type) -> bool:
    return issubclass(kind, _NUMBER) or kind.__name__ in _HOLE_TYPES


def reads_as_number(item: Any) -> bool:
    try:
        return isinstance(item, (Complex, *_NUMBER)) or bool(np.isfinite(float(item)))
    except (TypeError, ValueError):
        return False


def not_a_number(place: str, item: object, advice: str = "") -> InputError:
    if isinstance(item, Complex):
        return refuse_complex(f"The cell at {place}")
    kind = "the text " if isinstance(item, str) else ""
    return InputError(
        f"The cell at {place} holds {kind}{shown(item)[:60]} where a number belongs. "
        f"Replace it with a number, or with NaN if it is missing.{advice}"
    )
