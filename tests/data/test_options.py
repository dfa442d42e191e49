import numpy as np
import pandas as pd
import pytest

import rankfill as rf
from rankfill.data.intake import take_in
from rankfill.data.options import censored_cells, known_noise

NAN = np.nan
CELLS, LAYOUT = take_in(pd.DataFrame({"a": [1, NAN, NAN], "t": list("xyz"), "b": [NAN, 5, NAN]}))


@pytest.mark.parametrize(
    ("below", "expected"),
    [
        (2, [(0, 1, 2), (1, 0, 2), (2, 0, 2), (2, 1, 2)]),
        ([2, 3], [(0, 1, 3), (1, 0, 2), (2, 0, 2), (2, 1, 3)]),
        ([None, None, 3], [(0, 1, 3), (2, 1, 3)]),
        ({"b": 3}, [(0, 1, 3), (2, 1, 3)]),
        (pd.Series({"b": NAN, "a": 2}), [(1, 0, 2), (2, 0, 2)]),
        ([[7, NAN], [NAN, NAN], [8, 9]], [(2, 0, 8), (2, 1, 9)]),
    ],
)
def test_holes_with_a_limit_are_censored(below, expected):
    censored = censored_cells(below, CELLS, LAYOUT)
    assert list(zip(censored.rows, censored.cols, censored.limits, strict=True)) == expected


def test_limits_that_touch_no_hole_censor_nothing():
    assert censored_cells([NAN, NAN], CELLS, LAYOUT) is None
    assert censored_cells(0, *take_in(np.ones((2, 2)))) is None


def test_noise_is_one_number_or_one_for_each_modelled_column():
    assert type(known_noise(np.float32(2), LAYOUT)) is float
    for noise in ([1, 2], [1, None, 2], {"b": 2, "a": 1}, pd.Series({"b": 2, "a": 1})):
        assert known_noise(noise, LAYOUT).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (0, "positive"),
        (NAN, "positive"),
        ([1, -1], "-1 for column 'b'"),
        ({"a": 1}, "for column 'b'"),
        ({"c": 1}, "no column 'c'"),
        ([1, 2, 3, 4], "covers 4 columns"),
        ("0.1", "must be a number"),
        (True, "must be a number"),
        (np.ones((3, 2)), "one for each column"),
    ],
)
def test_bad_noise_is_refused(noise, message):
    with pytest.raises(rf.InputError, match=message):
        known_noise(noise, LAYOUT)


@pytest.mark.parametrize("below", [np.inf, NAN, "low", [1], np.ones((2, 2)), {"a": [1, 2]}])
def test_bad_limits_are_refused(below):
    with pytest.raises(rf.InputError, match="below"):
        censored_cells(below, CELLS, LAYOUT)


def test_censoring_every_hole_of_a_huge_sparse_matrix_is_refused():
    with pytest.raises(rf.InputError, match="would need 42 TB"):
        censored_cells(0, *take_in(rf.Cells([0], [0], [1], (10**6, 10**6))))
