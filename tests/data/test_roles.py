"""What columns are taken for, the same from pandas and from polars."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rankfill as rf
from rankfill.data.column_types import Declared
from rankfill.data.intake import column_roles, take_in

N = 240
RNG = np.random.default_rng(0)
X = RNG.normal(size=N)
DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(at) for at in range(N)]


def cycle(levels, form="l{}"):
    return [form.format(at % levels) if form else 1 + at % levels for at in range(N)]


def holed(items):
    return [None if at % 7 == 0 else item for at, item in enumerate(items)]


def both(**columns):
    return pd.DataFrame({"x": X} | columns), pl.DataFrame({"x": X} | columns)


@pytest.mark.parametrize(
    ("name", "items", "kind"),
    [
        ("arm", cycle(2), "binary"),
        ("colour", cycle(6), "nominal"),
        ("colour", holed(cycle(50)), "nominal"),
        ("colour", holed(cycle(51)), "group"),
        ("colour", cycle(40), "group"),
        ("colour", cycle(1), "ignore"),
        ("colour", holed(cycle(N)), "ignore"),
        ("colour", holed(cycle(4, "00{}")), "nominal"),
        ("notes", holed(cycle(3)), "ignore"),
        ("first_name", holed(cycle(20)), "group"),
        ("subject", cycle(12), "group"),
        ("subject", cycle(60, None), "group"),
        ("SchoolID", holed(cycle(80, None)), "group"),
        ("site", holed(cycle(4, None)), "nominal"),
        ("ZIP5", holed([10_001 + 37 * at for at in range(N)]), "ignore"),
        ("employee_number", holed((1000 + RNG.permutation(9000)[:N]).tolist()), "ignore"),
        ("Unnamed: 0", list(range(N)), "ignore"),
        ("key", [2**60 + at for at in range(N)], "ignore"),
        ("email", [np.nan] * N, "ignore"),
        ("reviewer", [None] * N, "ignore"),
        ("visit", DAYS, "time"),
        ("visit", holed(DAYS), "ignore"),
        ("visit", list(map(str, DAYS)), "time"),
        ("day", [int(f"{day:%Y%m%d}") for day in DAYS], "time"),
        ("year", list(range(1780, 1780 + N)), "time"),
        # Names that the values contradict.
        ("paid_to_date", holed((100 * np.abs(X)).round().tolist()), None),
        ("sample", X.tolist(), None),
        ("phone", holed([at % 2 for at in range(N)]), None),
        ("NO", holed(RNG.poisson(30, N).tolist()), None),
        ("copy_number", holed(cycle(5, None)), None),
        ("year", cycle(10, None), None),
        ("time", RNG.exponential(size=N).tolist(), None),
        ("notes", holed(cycle(5, None)), None),
        ("item7", [np.nan] * N, None),
    ],
)
def test_dtype_values_and_name_count_together(name, items, kind):
    taken = []
    for frame in both(**{name: items}):
        role = column_roles(frame, {}).get(1)
        assert (role and role.kind) == kind
        taken.append(take_in(frame, {}).observations)
    np.testing.assert_array_equal(taken[0].dense(), taken[1].dense())
    assert taken[0].declared == taken[1].declared
    assert [g.codes.tolist() for g in taken[0].groups] == [
        g.codes.tolist() for g in taken[1].groups
    ]


def test_a_counter_is_an_identifier_unless_little_else_is_there():
    for wide, narrow in zip(both(n=range(N), y=X, z=X), both(n=range(N)), strict=True):
        assert (column_roles(wide, {})[1].kind, column_roles(narrow, {})) == ("ignore", {})


def test_ordered_labels_keep_their_order_and_unused_ones_are_dropped():
    order, items = ["none", "low", "unused", "high"], ["high", None, "none", "low"]
    by_pandas = pd.DataFrame({"dose": pd.Categorical(items, order, ordered=True)})
    for frame in (by_pandas, pl.DataFrame({"dose": items}, {"dose": pl.Enum(order)})):
        cells = take_in(frame, {}).observations
        assert cells.declared == {0: Declared("ordinal", 3)}
        assert cells.values.tolist() == [2, 0, 1]


def test_tens_of_thousands_of_groups_are_numbered_in_order():
    ids = RNG.permutation(np.repeat(np.arange(30_000), 2))
    frame = pd.DataFrame({"who": [f"{at:05}" for at in ids], "x": RNG.normal(size=len(ids))})
    (group,) = take_in(frame, {}).observations.groups
    assert (group.name, group.count) == ("who", 30_000)
    np.testing.assert_array_equal(group.codes, ids)


def test_times_are_in_utc_from_any_place():
    local = pd.date_range("2024-03-30", periods=N, freq="h", tz="Europe/Paris")
    expected = np.datetime64("2024-03-29T23") + np.arange(N)
    frame = pd.DataFrame({"x": X, "when": local})
    for data in (
        frame,
        frame.set_index("when"),
        frame.assign(when=[moment.isoformat() for moment in local]),
        pl.from_pandas(frame),
        rf.Cells(frame["when"], [0] * N, X),
    ):
        np.testing.assert_array_equal(take_in(data, {}).observations.times[0], expected)
    np.testing.assert_array_equal(take_in(frame.set_index("when").T, {})[0].times[1], expected)


def test_given_types_override():
    columns = {"subject": cycle(60, None), "arm": cycle(2), "n": cycle(3, "{}"), "t": X[::-1]}
    types = {"subject": "auto", "arm": "ignore", "n": "count", "t": "time"}
    for frame in both(**columns):
        cells, layout = take_in(frame, types)
        assert cells.column_labels == ("x", "subject", "n")
        assert cells.declared == {2: Declared("count")}
        assert layout.carried == ("arm", "t")
        np.testing.assert_array_equal(cells.times[0], X[::-1])
        np.testing.assert_array_equal(cells.dense()[:, 2], np.arange(N) % 3)


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ({"x": "real"}, "'real', given for column 'x', is unknown.*continuous"),
        (["count"], "types must map"),
        ({"y": "count"}, "no column 'y'.*keys of types"),
        ({"x": "count"}, "row 0, column 'x' holds 0.12.*whole number"),
        ({"x": "binary"}, "column 'x' is to be binary.*holds 240"),
        ({"colour": "binary"}, "holds 3, such as 'l"),
        ({"colour": "ordinal"}, "no order.*ordered categorical"),
        ({"colour": "continuous"}, "row 0, column 'colour' holds the text 'l0'"),
        ({"colour": "time"}, "neither dates nor numbers"),
        ({"visit": "time"}, "row 0, column 'visit' holds no time"),
        ({"wind": "circular"}, "row 181, column 'wind' holds 362"),
    ],
)
def test_types_that_cannot_hold_are_refused(types, message):
    for frame in both(colour=cycle(3), visit=holed(DAYS), wind=list(range(0, 2 * N, 2))):
        with pytest.raises(rf.InputError, match=message):
            rf.fit(frame, rf.Adaptive(types=types))
