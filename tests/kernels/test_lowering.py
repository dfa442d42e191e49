"""Whatever our compiler writes in place of Numba's must do what Python does."""

import itertools
import sys

import numpy as np
import pytest

from rankfill.kernels.compile import helper, kernel


def compiled(function):
    function = kernel(function)
    function._cache.disable()
    return function


def test_ranges_run_either_way_and_refuse_a_step_of_zero():
    def visited(start, stop, step):
        code = 0
        for at in range(start, stop, step):
            code = 11 * code + at + 5
        for at in range(start, stop):
            for inner in range(at):
                code += inner
        for unsigned in range(np.uint64(start + 4), np.uint64(stop + 4)):
            code += np.int64(unsigned)
        for place, at in enumerate(range(stop, start, -2)):
            code += place * at
        return code

    ours = compiled(visited)
    for ends in itertools.product([-4, 0, 3], [-4, 1, 3], [-3, -1, 1, 2]):
        assert ours(*ends) == visited(*ends)
    with pytest.raises(ValueError, match="must not be zero"):
        ours(0, 3, 0)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(24.0).reshape(2, 3, 4),
        np.arange(24).reshape(2, 3, 4) % 3 == 0,
        np.arange(24, dtype=np.int8).reshape(4, 3, 2).T,
        np.arange(48, dtype=np.float32).reshape(2, 3, 8)[..., ::2],
    ],
    ids=["floats", "booleans", "by columns", "strided"],
)
def test_elements_are_read_and_written_where_numpy_has_them(array):
    def moved(values, places, out):
        for at in range(len(places)):
            place = places[at]
            out[at, 0] = values[place, -1, np.uint64(at)]
            out[-1 - at, 1] += values[place][place, at] * values.shape[-1]
            values[0, place, at] = values[1, 0, place]

    places, ours, theirs = np.array([1, -2, 0, -1], np.int16), np.zeros((4, 2)), np.zeros((4, 2))
    expected = array.copy()
    moved(expected, places, theirs)
    compiled(moved)(array, places, ours)
    np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(array, expected)


@pytest.mark.parametrize(
    "numbers", [(3, -7, 2), (np.int8(-3), 2.5, np.float32(-4.75)), (0.5, 1.0, np.inf)]
)
def test_extremes_and_whole_parts_are_pythons(numbers):
    def found(a, b, c):
        return min(a, b), max(a, b, c), min(c, 0), int(a), int(b), int(a < b), -int(a > b)

    assert compiled(found)(*numbers) == found(*numbers)


def test_arrays_are_made_as_asked_and_freed_once():
    @helper
    def longer(first, second):
        return first if len(first) > len(second) else second

    @compiled
    def made(given, count):
        for size in range(count):
            given = longer(given, np.zeros(size))
        return given, np.zeros((2, count, 3), np.int16), np.empty((count, 0), given.dtype)

    given = np.ones(3)
    made(given, 0)
    held = sys.getrefcount(given)
    assert made(given, 2)[0] is given
    longest, zeros, nothing = made(given, 6)
    assert sys.getrefcount(given) == held
    np.testing.assert_array_equal(longest, np.zeros(5), strict=True)
    np.testing.assert_array_equal(zeros, np.zeros((2, 6, 3), np.int16), strict=True)
    np.testing.assert_array_equal(nothing, np.empty((6, 0)), strict=True)
    assert zeros.strides == (36, 6, 2)
    assert longest.base.refcount == 1
    with pytest.raises(MemoryError):
        made(given, -(2**50))
