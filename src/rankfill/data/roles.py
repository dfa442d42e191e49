"""What each column of a table is taken for. Its dtype, its values and its name count together.

Plain numbers get no role here: the model tells a count from a rating. A name only ever chooses
between readings that the values allow.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from rankfill.arrays import Array
from rankfill.data.axis import shown
from rankfill.data.column_names import Hint, hint_of
from rankfill.data.column_types import Kind
from rankfill.data.columns import Column, Labels
from rankfill.data.layout import Role
from rankfill.data.numbers import reads_as_number
from rankfill.data.times import from_digits
from rankfill.errors import InputError

Given: TypeAlias = Kind | Literal["auto"]
"""What `types` may say. "auto" models a column whatever its name, as its values suggest."""
KINDS: tuple[Kind, ...] = get_args(Kind)
MOST_LEVELS = 50
"""Of a column that is filled unasked."""
MOST_GIVEN_LEVELS = 250

_MOST_PREDICTOR_LEVELS = 20
_MOST_ENTITY_LEVELS = 5
_SENTENCE_WORDS = 5
_FEWEST_ROWS = 8
_ONE_OF_A_SERIES = re.compile(r".*\d.*|\w\w?")


def checked_types(types: Any) -> dict[Any, Given] | None:
    """The option `types` as a dict of its own."""
    if types is None:
        return None
    if not hasattr(types, "items"):
        raise InputError(
            f'types must map columns to types, such as {{"note": "ignore"}}, not {types!r}.'
        )
    for column, kind in types.items():
        if not isinstance(kind, str) or kind not in (*KINDS, "auto"):
            raise InputError(
                f"The type {kind!r}, given for column {shown(column)}, is unknown. Choose from "
                f"{', '.join(KINDS)}."
            )
    return dict(types.items())


def found_role(column: Column, keep_empty: bool = False) -> Role | None:
    """The role of a column that `types` leaves out, or None for plain numbers."""
    hint = hint_of(column.label)
    if column.numbers is not None and np.isnan(column.numbers).all():
        # "item7" or "b" is one of a series, and is like the others. "reviewer" could be anything.
        named = isinstance(column.label, str) and not _ONE_OF_A_SERIES.fullmatch(column.label)
        return _left(column, "empty") if hint or (named and not keep_empty) else None
    if column.numbers is not None:
        return _of_numbers(column, column.numbers, hint)
    if column.dtype not in ("categories", "ordered") and column.times is not None:
        complete = not np.isnat(column.times).any()
        return Role(column.label, "time") if complete else _left(column, "dates with holes")
    if column.labels is None:
        return _left(column, "neither numbers nor labels")
    return _of_labels(column, column.labels, hint)


def _of_numbers(column: Column, numbers: Array, hint: Hint | None) -> Role | None:
    seen = numbers[~np.isnan(numbers)]
    if np.isinf(seen).any():
        return None  # It is refused, with its place, once it is a cell.
    complete = len(seen) == len(numbers)
    if hint in ("date", "clock"):
        # Days as digits, or seconds and smaller steps since 1970.
        stamps = hint == "date" and seen.min() > 1e8 and seen.max() < 4 * seen.min()
        if from_digits(seen) is not None or stamps:
            return Role(column.label, "time") if complete else _left(column, "dates with holes")
        rising = complete and len(seen) >= _FEWEST_ROWS and (np.diff(seen) > 0).all()
        return Role(column.label, "time") if rising else None
    if (seen % 1).any() or seen.min() < 0 or seen.max() <= 1:
        return None
    too_long = column.dtype == "integers" and seen.max() > 2**53  # Floats would lose digits.
    if hint in ("identifier", "name") or too_long:
        assert column.labels is not None
        return _of_labels(column, column.labels, "identifier")
    # Beside one or two others, a column that counts 1, 2, 3 may well be what they depend on.
    counts = complete and len(seen) >= _FEWEST_ROWS and (np.diff(seen) == 1).all()
    if counts and column.table.columns.size > 3 and not str(column.label).isdecimal():
        return _left(column, "identifier")
    if hint == "serial" and len(np.unique(seen)) == len(seen):
        consecutive = np.ptp(seen) < 1.25 * len(numbers)
        one_length = seen.min() >= 10**4 and np.ptp(np.floor(np.log10(seen))) == 0
        unnamed = complete and not any(map(str.isalpha, column.label.removeprefix("Unnamed")))
        if unnamed or consecutive or (one_length and len(seen) >= _FEWEST_ROWS):
            return _left(column, "identifier")
    return None


def _of_labels(column: Column, found: Labels, hint: Hint | None) -> Role:
    levels, cells = len(found.labels), int(found.counts.sum())
    if levels < 2:
        return _left(column, "a single level" if levels else "empty")
    repeated = found.counts[found.counts > 1].sum() / cells
    if column.dtype == "ordered" and levels <= MOST_LEVELS:
        return _labelled(column, found, "ordinal" if levels > 2 else "binary")
    if column.dtype in ("text", "objects") and (hint == "text" or _are_sentences(found)):
        return _left(column, "free text")
    if repeated < (0.05 if hint == "identifier" else 1 / 3):
        return _left(column, "identifier" if hint == "identifier" else "labels that seldom repeat")
    if cells < len(found.codes):
        most = MOST_LEVELS if hint != "name" else 0  # Nobody wants a name made up.
    else:
        most = _MOST_ENTITY_LEVELS if hint in ("identifier", "name") else _MOST_PREDICTOR_LEVELS
    if levels > most or repeated < 0.5:
        return Role(column.label, "group", labels=found.sorted().labels)
    return _labelled(column, found, "nominal" if levels > 2 else "binary")


def _are_sentences(found: Labels) -> bool:
    """Long labels, and more of them than a question has answers."""
    if len(found.labels) <= MOST_LEVELS or np.median(found.counts) > 1:
        return False
    words = [str(label).count(" ") + 1 for label in found.labels[:1000]]
    return bool(np.mean(words) >= _SENTENCE_WORDS)


def _left(column: Column, reason: str) -> Role:
    return Role(column.label, "ignore", reason)


def _labelled(column: Column, found: Labels, kind: Kind) -> Role:
    if column.dtype in ("floats", "integers"):
        labels = found.sorted().labels
        if np.abs(numbers := labels.astype(np.float64)).max() <= 2**53:
            return Role(column.label, "nominal", labels=labels, numbers=numbers)
    in_order = column.dtype == "ordered" or kind == "ordinal"
    return Role(column.label, kind, labels=(found if in_order else found.sorted()).labels)


def given_role(column: Column, kind: Given) -> Role | None:
    """The role that `types` gives a column, if its values allow it."""
    if kind == "auto":
        if column.numbers is not None:
            return None
        levels = () if column.labels is None else column.labels.labels
        if column.dtype == "text" and all(map(reads_as_number, levels)):
            return Role(column.label, "continuous")
        kind = (
            "binary" if len(levels) == 2 else "ordinal" if column.dtype == "ordered" else "nominal"
        )
    if kind == "ignore":
        return _left(column, "ignored")
    if kind == "time":
        times_of(column)
        return Role(column.label, kind)
    numeric = column.dtype in ("floats", "integers")
    if kind not in ("group", "nominal") and (numeric or kind not in ("binary", "ordinal")):
        check_values(kind, column.as_numbers(), column.name, column.place)
        return Role(column.label, kind)

    found = column.labels
    if found is None:
        raise InputError(f'The {column.name} holds no labels. Give it the type "ignore".')
    if len(found.labels) < 2:
        return _left(column, "a single level" if len(found.labels) else "empty")
    if kind == "group":
        return Role(column.label, kind, labels=found.sorted().labels)
    check_levels(kind, found.labels, column.name)
    if kind == "ordinal" and column.dtype not in ("categories", "ordered"):
        if all(map(reads_as_number, found.labels)):
            found = found.among(sorted(found.labels, key=float))
        elif len(found.labels) == 2:
            found = found.sorted()
        else:
            raise InputError(
                f"The {column.name} is to be ordinal, and its labels have no order. Make it an "
                'ordered categorical or an Enum, or give it the type "nominal".'
            )
    return _labelled(column, found, kind)


def check_values(kind: Kind, values: Array, name: str, place: Callable[[int], str]) -> None:
    """Refuse numbers that a column of this type cannot hold. NaN is a hole."""
    if kind in ("binary", "ordinal", "nominal"):
        check_levels(kind, np.unique(values[~np.isnan(values)]), name)
    rules: Mapping[str, tuple[Callable[[], Array], str]] = {
        "count": (lambda: (values < 0) | (values % 1 > 0), "a count is a whole number from 0"),
        "circular": (lambda: np.abs(values) > 360, "an angle lies within ±360 degrees"),
    }
    if kind in rules and (bad := rules[kind][0]()).any():
        at = int(bad.argmax())
        raise InputError(
            f"The cell at {place(at)} holds {values[at]:g}, and {rules[kind][1]}. Mend it, name it "
            'in missing=, or give the column the type "continuous".'
        )


def check_levels(kind: Kind, levels: Array, name: str) -> None:
    most = 2 if kind == "binary" else MOST_GIVEN_LEVELS
    if len(levels) > most:
        other = {"binary": '"nominal" or "ordinal"', "ordinal": '"continuous"'}.get(kind, '"group"')
        raise InputError(
            f"The {name} is to be {kind}, which allows {most} different values, and it holds "
            f"{len(levels):,}, such as {', '.join(map(shown, levels[:3]))}. Mend them, or give it "
            f"the type {other}."
        )


def times_of(column: Column) -> Array:
    """(rows,) the times in a column that gives each row one."""
    times = None if column.dtype in ("floats", "integers") else column.times
    if times is None:
        try:
            times = column.as_numbers()
        except InputError:
            raise InputError(
                f"The {column.name} is to be the time, and holds neither dates nor numbers. "
                "Convert it to dates, or write them like 2024-01-31."
            ) from None
    if not np.isfinite(times).all():
        raise InputError(
            f"The cell at {column.place(int(np.isfinite(times).argmin()))} holds no time. Give "
            'each row one, or give the column the type "ignore".'
        )
    days = from_digits(times) if times.dtype.kind == "f" else None
    return times if days is None else days
