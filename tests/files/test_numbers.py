import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankfill.files import numbers
from rankfill.files.frames import defused


def parse(text):
    values, kinds = numbers.parse(pl.Series([text]))
    return values[0], kinds[0]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" 12 ", 12),
        ("-1.5e-3", -0.0015),
        ("12,5", 12.5),
        ("1,234,567.5", 1234567.5),
        ("1.234.567,5", 1234567.5),
        ("1\xa0234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567", 1234567),
        ("−3", -3),
        ("(3.5)", -3.5),
        ("3.5-", -3.5),
        ("１２．５", 12.5),
        ("-$1,200.50", -1200.5),
        ("12,5 %", 12.5),
        ("< 0,05", 0.05),
    ],
)
def test_numbers_as_people_type_them(text, value):
    assert parse(text)[0] == value


@pytest.mark.parametrize(
    "text",
    ["inf", "1e999", "1,2,3", "31.01.2024", "2024-01-31", "1 2", "5-6", "$", "e", "<", "1$2"],
)
def test_near_misses_are_text(text):
    value, kind = parse(text)
    assert np.isnan(value)
    assert kind == numbers.TEXT


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_written_numbers_read_back_exactly(values):
    np.testing.assert_array_equal(numbers.parse(numbers.as_text(np.array(values)))[0], values)


@given(st.integers(-20, 20), st.integers(0, 1000))
def test_rounding_a_fill_moves_it_by_a_negligible_share_of_the_spread(exponent, seed):
    rng = np.random.default_rng(seed)
    column, fills = (1000 + rng.normal(size=(2, 50, 1))) * 10.0**exponent
    tidy = numbers.tidy(fills[:, 0], numbers.useful_decimals(column))
    assert np.abs(tidy - fills[:, 0]).max() <= 1e-3 * column.std()


def test_fills_keep_the_decimals_that_the_column_was_typed_with():
    columns = np.array([[1.000001, 1], [3.5, 5], [np.nan, 3]])
    tidy = numbers.tidy(np.full(2, np.pi), numbers.useful_decimals(columns))
    assert tidy.tolist() == [3.141593, 3.142]


@pytest.mark.parametrize(
    "text", ["=1+1", "=A1", "+1+1", "-2+3", "@SUM(A1)", "+cmd|' /C x'!A0", "-B2"]
)
def test_formulas_are_defused(text):
    assert defused(pl.Series([text, f'"{text}"']))[0].to_list() == [f"'{text}", f'"\'{text}"']


@pytest.mark.parametrize("text", ["-5", "-1e-5", "-1,234.5", "-", "+/+", "-control", "@ana", "a=b"])
def test_other_text_is_left(text):
    assert defused(pl.Series([text]))[1] == 0
