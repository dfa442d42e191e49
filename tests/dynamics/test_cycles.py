import datetime

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import rankfill as rf
from rankfill.dynamics.cycles import find_periods
from rankfill.dynamics.periods import checked_period, in_steps
from rankfill.dynamics.timeline import Timeline


def periods_of(values, rng):
    values = np.where(rng.random(values.shape) < 0.15, np.nan, values)
    standard = (values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0)
    return find_periods(standard, Timeline.even(len(values)))


@pytest.mark.parametrize("memory", [0, 0.9, 1])
@pytest.mark.parametrize("shape", [(60, 1), (400, 3), (2000, 6)])
def test_noise_has_no_cycle(memory, shape):
    rng = np.random.default_rng(0)
    noises = (lfilter([1], [1, -memory], rng.normal(size=shape), axis=0) for _ in range(8))
    assert [periods_of(noise, rng) for noise in noises] == [()] * 8


@pytest.mark.parametrize(
    ("shape", "periods"),
    [
        (lambda t: np.sin(2 * np.pi * t / 17.3), [17.3]),
        (lambda t: 3 * (t % 7 == 0), [7]),
        (lambda t: 4 * np.isin(t % 108, [*range(10, 15), *range(70, 75)]), [108]),
        (lambda t: (2 + 2 * (t % 168 < 120)) * np.sin(np.pi * t / 24) ** 2, [24, 168]),
    ],
)
def test_cycles_are_found(shape, periods):
    rng = np.random.default_rng(1)
    values = shape(np.arange(2000))[:, None] + 0.3 * rng.normal(size=(2000, 3))
    assert periods_of(values, rng) == pytest.approx(periods, rel=0.002)


@pytest.mark.parametrize(
    "day",
    [96, "1 day", "24H", "1440min", "day", pd.Timedelta("1D"), np.timedelta64(1, "D"), [96.0]],
)
def test_a_period_may_be_given_in_any_form(day):
    assert in_steps(checked_period(day), 900.0, 1000) == (96,)


@pytest.mark.parametrize("period", [1, True, np.nan, "24", "3m", [24, None], datetime.timedelta(0)])
def test_a_bad_period_is_refused(period):
    with pytest.raises(rf.InputError, match="period must be"):
        rf.Adaptive(period=period)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "1 day"}, "no dates"),
        ({"period": 90}, "two thirds"),
        ({"period": 12, "ordered": "none"}, "period needs"),
        ({"period": 12, "rank": 1}, "period needs"),
    ],
)
def test_a_period_that_cannot_apply_is_refused(options, message):
    with pytest.raises(rf.InputError, match=message):
        rf.fit(np.random.default_rng(0).normal(size=(100, 2)), rf.Adaptive(**options))
