"""Series in time, as users give them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import rankfill as rf
from rankfill.cli import main
from rankfill.data.observations import Observations
from rankfill.dynamics import limits, series
from rankfill.models.adaptive.time_axis import find_time_axis


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rmse(fills, truth, holes):
    return np.sqrt(np.mean((np.asarray(fills, float) - truth)[holes] ** 2))


def coverage(fit, truth, holes, **options):
    lower, upper = (np.asarray(end, float) for end in fit.interval(**options))
    return np.mean(((lower <= truth) & (truth <= upper))[holes])


def waves(rng, steps=1440, width=4):
    signal = 5 * np.sin(2 * np.pi * (np.arange(steps)[:, None] + np.arange(width)) / 24)
    return signal + 0.5 * rng.normal(size=signal.shape), signal


def hours(count, **options):
    return pd.date_range("2021-10-01", periods=count, freq="h", **options)


@pytest.fixture(scope="module")
def sensors():
    """Hourly, across the autumn change of clocks, with a blackout of three days."""
    truth, signal = waves(np.random.default_rng(0))
    holes = np.zeros(truth.shape, bool)
    holes[300:372] = holes[500:503, 0] = True
    frame = pd.DataFrame(
        np.where(holes, np.nan, truth), hours(1440, tz="Europe/Rome"), list("abcd")
    )
    return frame, rf.fit(frame), truth, signal, holes


def test_a_cycle_crosses_a_blackout(sensors):
    _, fit, truth, signal, holes = sensors
    assert fit.inference.findings["cycles"] == "24 steps (1 day)"
    assert rmse(fit.completed(), truth, holes) < 0.58
    assert coverage(fit, truth, holes) == pytest.approx(0.9, abs=0.07)
    assert rmse(fit.denoised(), signal, ~holes) < 0.25
    assert coverage(fit, signal, ~holes, of="signal") > 0.8
    assert fit.notes == ()


def test_fills_quantiles_and_draws_share_one_law(sensors):
    frame, fit, *_ = sensors
    cells = frame.index[300:372], "b"
    draws = fit.sample(*cells).reshape(-1, 72)
    np.testing.assert_allclose(draws.mean(axis=0), fit.predict(*cells), atol=4 * 0.6 / 200**0.5)
    assert draws.std(axis=0).mean() == pytest.approx(fit.std(*cells).mean(), rel=0.03)
    assert np.mean(draws < fit.quantile(0.2, *cells)) == pytest.approx(0.2, abs=0.02)


def test_row_order_and_threads_change_nothing(sensors, rng):
    frame, fit, *_ = sensors
    shuffled = rf.fit(frame.iloc[rng.permutation(1440)], workers=1).completed().sort_index()
    np.testing.assert_allclose(shuffled, fit.completed(), atol=0.1)
    pd.testing.assert_frame_equal(rf.fit(frame, workers=1).completed(), fit.completed())


def test_time_may_run_along_the_columns_or_lie_in_a_column(sensors):
    frame, _, truth, _, holes = sensors
    assert rmse(rf.fit(frame.T).completed().T, truth, holes) < 0.58
    table = pl.from_pandas(frame.reset_index(names="when"))
    assert rmse(rf.fit(table).completed().drop("when"), truth, holes) < 0.58


def test_a_fit_is_saved_and_resumed(sensors, tmp_path):
    frame, fit, *_ = sensors
    fit.save(tmp_path / "fit")
    pd.testing.assert_frame_equal(rf.load(tmp_path / "fit").interval()[0], fit.interval()[0])
    for _ in range(2):
        again = rf.fit(frame, checkpoint=tmp_path / "run")
        pd.testing.assert_frame_equal(again.completed(), fit.completed())


def test_new_rows_of_a_fit_in_time_stand_alone(rng):
    walk = rng.normal(size=(300, 1)).cumsum(axis=0) + 0.1 * rng.normal(size=(300, 2))
    walk[100:110] = np.nan
    fit = rf.fit(walk, rf.Adaptive(period=10))
    assert fit.with_rows([[walk[5, 0], np.nan]]).completed()[0, 1] == pytest.approx(
        walk[5, 1], abs=0.5
    )


def test_a_random_walk_gets_straight_lines_and_a_brownian_bridge(rng):
    walk = rng.normal(size=6000).cumsum()
    holes = (rng.random(6000) < 0.15) & (np.abs(np.arange(6000) - 1050) > 60)
    data = pd.Series(np.where(holes, np.nan, walk))
    data[1000:1100] = np.nan
    fit = rf.fit(data)
    assert rmse(fit.completed(), walk, holes) < 1.02 * rmse(data.interpolate(), walk, holes)
    draws = fit.sample(np.arange(1000, 1100), fit.column_labels[0]).reshape(-1, 100)
    assert draws[:, 50].std() == pytest.approx(np.sqrt(101 / 4), rel=0.25)
    assert np.diff(draws).std() == pytest.approx(1, rel=0.2)


def test_a_drifting_level_widens_a_long_gap(rng):
    truth = rng.normal(size=6000).cumsum() + 4 * rng.normal(size=6000)
    truth[3000:4000] = np.nan
    assert rf.fit(truth).std()[3500] == pytest.approx(np.sqrt(250 + 16), rel=0.35)


def test_a_series_follows_the_one_that_leads_it(rng):
    leader = lfilter([1], [1, -0.3], rng.normal(size=1502))
    truth = np.column_stack([leader[2:], leader[:-2] + 0.2 * rng.normal(size=1500)])
    holes = np.outer(np.arange(1500) % 100 < 10, [False, True])
    frame = pd.DataFrame(np.where(holes, np.nan, truth), hours(1500))
    assert rmse(rf.fit(frame).completed(), truth, holes) < 0.25


def test_uneven_stamps_are_used(rng):
    minutes = np.cumsum(rng.choice([1, 1, 1, 200], 1200))
    truth = rng.normal(size=(minutes[-1] + 1, 2)).cumsum(axis=0)[minutes]
    holes = rng.random(truth.shape) < 0.15
    data = pd.DataFrame(np.where(holes, np.nan, truth), pd.to_datetime(minutes, unit="m"))
    lines, fit = data.interpolate("time", limit_direction="both"), rf.fit(data)
    assert rmse(fit.completed(), truth, holes) < 1.05 * rmse(lines, truth, holes)
    assert coverage(fit, truth, holes) == pytest.approx(0.9, abs=0.06)


@pytest.mark.filterwarnings("ignore::rankfill.errors.ConvergenceWarning")
def test_the_factor_model_uses_uneven_stamps_too(rng):
    intervals = rng.choice([1, 1, 1, 1, 200], 400)
    walks = (rng.normal(size=(400, 2)) * np.sqrt(intervals)[:, None]).cumsum(axis=0)
    truth = rng.normal(walks @ rng.normal(size=(2, 8)), 0.3)
    holes = np.broadcast_to(rng.random((400, 1)) < 0.15, truth.shape)
    data = pd.DataFrame(
        np.where(holes, np.nan, truth), pd.to_datetime(intervals.cumsum(), unit="m")
    )
    fit = rf.fit(data, rf.Adaptive(rank=2), draws=100)
    lines = data.interpolate("time", limit_direction="both")
    assert rmse(fit.completed(), truth, holes) < 1.1 * rmse(lines, truth, holes)
    assert coverage(fit, truth, holes) == pytest.approx(0.9, abs=3 * 0.3 / np.sqrt(2 * 60))


@pytest.mark.parametrize(
    ("count", "length", "named"), [(4, 400, True), (3, 300, False), (150, 12, True)]
)
def test_stacked_series_are_each_followed_on_their_own(rng, count, length, named):
    truth = rng.normal(size=(count, length)).cumsum(axis=1) + 30 * rng.normal(size=(count, 1))
    holes = rng.random(truth.shape) < 0.15
    data = np.where(holes, np.nan, truth)
    sites = np.repeat([f"s{at}" if named else at for at in range(count)], length)
    frame = pd.DataFrame({"site": sites, "at": np.tile(hours(length), count), "y": data.ravel()})
    fills = rf.fit(frame.sample(frac=1, random_state=0)).completed().sort_index().y.to_numpy()
    lines = pd.DataFrame(data.T).interpolate(limit_direction="both").T
    assert rmse(fills.reshape(truth.shape), truth, holes) < 1.06 * rmse(lines, truth, holes)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.filterwarnings("ignore::rankfill.errors.ConvergenceWarning")
def test_categories_inform_the_series_and_are_filled(rng, missing):
    running = np.repeat(rng.random(150) < 0.5, 6)
    truth = waves(rng, 900, 2)[0] + 6 * running[:, None]
    holes = np.broadcast_to((np.arange(900) % 150 < 30)[:, None], truth.shape)
    frame = pd.DataFrame(np.where(holes, np.nan, truth), hours(900), ["a", "b"])
    frame["on"] = np.where(rng.random(900) < missing * ~holes[:, 0], np.nan, running)
    fit = rf.fit(frame, draws=40, warmup=20 if missing else 0)
    filled = fit.completed()
    assert rmse(filled[["a", "b"]], truth, holes) < 1.2
    assert filled.notna().all(axis=None)
    assert np.mean(np.asarray(fit.probabilities("on")).argmax(axis=1) == running) > 0.95


def test_values_keep_to_their_type(rng):
    sun = np.sin(2 * np.pi * np.arange(1500) / 24).clip(0).round(6)
    truth = np.column_stack(
        [sun * rng.uniform(80, 120, 1500), rng.poisson(1 + 40 * sun), 0 * sun + 7]
    )
    data = truth.copy()
    data[600:648] = np.nan
    fit = rf.fit(data)
    copy = fit.imputations(1)[0][600:648]
    assert (copy >= 0).all()
    assert (copy[:, 1] % 1 == 0).all()
    assert (copy[:, 2] == 7).all()
    assert fit.completed()[600:648, 0][sun[600:648] == 0].mean() < 1.5


def test_hidden_cells_may_make_a_blackout_where_the_data_has_none(rng):
    truth = waves(rng, 720, 12)[0]
    holes = np.broadcast_to((np.arange(720) % 37 < 5)[:, None], truth.shape)
    assert rmse(rf.fit(np.where(holes, np.nan, truth)).completed(), truth, holes) < 0.58


def test_a_wild_cell_does_no_harm(rng):
    truth = waves(rng, 1000, 3)[0]
    holes = np.broadcast_to((np.arange(1000) // 24 == 20)[:, None], truth.shape)
    data = np.where(holes, np.nan, truth)
    data[437, 0] = 5000
    assert rmse(rf.fit(data).completed(), truth, holes) < 0.7


def test_many_series_are_split_into_blocks(rng, monkeypatch):
    monkeypatch.setattr(series, "_WIDEST_BLOCK", 4)
    truth = waves(rng, 600, 10)[0] * np.arange(1, 11)
    holes = (np.arange(600) // 24 == 10)[:, None] | (rng.random(truth.shape) < 0.05)
    fills = rf.fit(np.where(holes, np.nan, truth)).completed()
    assert rmse(fills / np.arange(1, 11), truth / np.arange(1, 11), holes) < 0.62


def test_a_last_block_follows_the_common_trend(rng):
    truth = np.arange(120)[:, None] / 12 * rng.uniform(0.8, 3, 8) + 0.3 * rng.normal(size=(120, 8))
    holes = np.outer(np.arange(120) >= 90, np.arange(8) == 0)
    assert rmse(rf.fit(np.where(holes, np.nan, truth)).completed(), truth, holes) < 0.55


@pytest.mark.parametrize("start", [0, -180])
def test_directions_are_filled_across_north(rng, start, tmp_path):
    turn = lfilter([1], [1, -0.95], 8 * rng.normal(size=1000)) + start
    holes, wind = rng.random(1000) < 0.2, (turn - start) % 360 + start
    data = pd.DataFrame({"wind": np.where(holes, np.nan, wind)}, hours(1000))
    model = rf.Adaptive(types={"wind": "circular"})
    rf.fit(data, model).save(tmp_path / "fit")
    fit = rf.load(tmp_path / "fit")
    fills, (lower, upper) = fit.completed().wind.to_numpy(), fit.interval()
    assert fit.types["wind"] == "circular"
    assert ((start <= fills) & (fills < start + 360)).all()
    assert rmse((fills - wind + 180) % 360, 180, holes) < 7.5
    inside = (wind - lower.wind) % 360 <= upper.wind - lower.wind
    assert inside[holes].mean() == pytest.approx(0.9, abs=0.07)
    assert rf.evaluate(data, model=model).rmse < 9


@pytest.mark.parametrize("pace", [8, 35])
def test_intervals_hold_for_a_direction_that_goes_all_round(rng, pace):
    wind, holes = pace * rng.normal(size=3000).cumsum() % 360, rng.random(3000) < 0.2
    data = pd.DataFrame({"wind": np.where(holes, np.nan, wind)}, hours(3000))
    fit = rf.fit(data, rf.Adaptive(types={"wind": "circular"}))
    lower, upper = (end.wind[holes] for end in fit.interval())
    assert np.mean((wind[holes] - lower) % 360 <= upper - lower) == pytest.approx(0.9, abs=0.05)
    draws = fit.sample(data.index[holes], "wind")
    assert np.mean((draws - lower.values) % 360 <= (upper - lower).values) == pytest.approx(
        0.9, abs=0.01
    )


def office_hours(stamps):
    return np.asarray((stamps.hour >= 8) & (stamps.hour < 18) & (stamps.day_of_week < 5), float)


def test_habits_keep_the_local_clock_and_nature_keeps_utc(rng):
    stamps = hours(1200, tz="Europe/Rome")
    signal = 20 * np.column_stack([office_hours(stamps), office_hours(stamps.tz_convert("UTC"))])
    truth = rng.normal(signal)
    holes = np.broadcast_to(np.asarray(stamps.month * 100 + stamps.day)[:, None], truth.shape)
    holes = (holes == 1101) | (holes == 1102)
    fit = rf.fit(pd.DataFrame(np.where(holes, np.nan, truth), stamps))
    assert rmse(fit.completed(), signal, holes) < 0.8


@pytest.mark.parametrize(("weeks", "idle_noise"), [(2, 1), (4, 1), (6, 0)])
def test_office_hours_cross_a_blackout(rng, weeks, idle_noise):
    stamps = hours(168 * weeks)
    busy = office_hours(stamps)[:, None]
    truth = rng.normal(10 + 40 * busy, idle_noise + 2 * busy, (len(stamps), 2))
    holes = np.broadcast_to(np.isin(stamps.day, [6, 9])[:, None], truth.shape)
    fit = rf.fit(pd.DataFrame(np.where(holes, np.nan, truth), stamps))
    # The best that can be done is to copy the mean of the other weeks.
    best = np.sqrt(weeks / (weeks - 1)) * rmse(10 + 40 * busy, truth, holes)
    assert rmse(fit.completed(), truth, holes) < 1.25 * best


def test_a_switch_that_keeps_office_hours_is_followed(rng):
    stamps = hours(168 * 4)
    switch, holes = np.where(office_hours(stamps), "on", "off"), np.isin(stamps.day, [6, 9])
    frame = pd.DataFrame({"switch": switch, "y": rng.normal(size=len(stamps)).cumsum()}, stamps)
    fit = rf.fit(frame.mask(np.outer(holes, [True, True])))
    assert fit.completed().switch.tolist() == switch.tolist()
    assert np.mean(fit.imputations(1)[0].switch[holes] == switch[holes]) > 0.95


def test_a_floor_that_was_never_tried_gives_way_to_a_first_frost(rng):
    steps = np.arange(1200)
    weather = lfilter([0.2], [1, -0.9], rng.normal(size=1200)) + 2 * np.sin(2 * np.pi * steps / 24)
    weather += 10
    weather[1000:1040] = np.minimum(weather[1000:1040], 0)
    weather[980:1060] = np.convolve(weather, np.ones(15) / 15, "same")[980:1060]
    truth = rng.normal(weather[:, None] + [0, 6, 7], 0.5)
    holes = np.outer((steps >= 970) & (steps < 1070), [True, False, False])
    data, frost = np.where(holes, np.nan, truth), np.s_[1010:1030, 0]
    assert rf.fit(data).interval()[0][frost].max() < 0
    assert rf.fit(data, rf.Adaptive(bounds=(0, None))).interval()[0][frost].min() == 0


def test_a_bound_in_doubt_is_crossed_as_often_as_it_is_unreal(rng):
    normals, margin, odds = rng.normal(size=100_000), np.array(0.5), np.array(1.0)
    crossed = limits.beyond(normals, odds, margin) > margin
    unreal = 1 / (1 + np.exp(odds) * norm.cdf(margin))
    assert crossed.mean() == pytest.approx(unreal * norm.sf(margin), abs=4 * 0.3 / 100_000**0.5)


def test_a_repeated_time_in_a_series_is_named(sensors):
    naive = sensors[0].tz_localize(None)
    with pytest.raises(rf.InputError, match=r"2021-10-31T02:00.* more than once.* zone"):
        rf.fit(naive)
    stacked = pd.concat(
        [naive[:400].assign(site="x"), naive.iloc[[*range(400), 7]].assign(site="y")]
    )
    with pytest.raises(rf.InputError, match=r"2021-10-01T07:00.* for one site"):
        rf.fit(stacked)


def test_dates_may_repeat_in_a_table_of_events(rng):
    table = pd.DataFrame(rng.normal(size=(200, 3)) + rng.normal(size=(200, 1)))
    table = table.mask(rng.random(table.shape) < 0.1).assign(day=rng.choice(hours(600), 200))
    assert rf.fit(table).inference.time_axis is None


def test_a_table_in_clusters_is_no_series(rng):
    table = rng.normal(size=(300, 6)) + 0.7 * np.repeat(rng.normal(size=(30, 6)), 10, axis=0)
    for stamps, expected in ((None, False), (np.arange(300.0), True)):
        cells = replace(Observations.from_dense(table), times=(stamps, None))
        assert (find_time_axis(cells, (None, None), insist=False)[0] is not None) == expected


def test_max_gap_leaves_longer_runs(sensors):
    frame, fit, *_ = sensors
    left = [int(fit.completed(gap).isna().sum(axis=None)) for gap in (2, 3, "3h", "150min", 72)]
    assert left == [291, 288, 288, 291, 0]
    pd.testing.assert_frame_equal(fit.completed(0), frame)
    for bad in (-1, 2.5, "soon"):
        with pytest.raises(rf.InputError, match="max_gap must be"):
            fit.completed(bad)


def test_gaps_go_by_time_and_end_with_their_group():
    values = np.array([1, 2, 3, 4, np.nan, np.nan, np.nan, 5, np.nan, np.nan, np.nan, 6])
    frame = pd.DataFrame({"g": np.repeat(["x", "y"], 6), "t": np.tile(hours(6), 2), "v": values})
    model = rf.Adaptive(types={"g": "group"}, ordered="none")
    fit = rf.fit(frame.sample(frac=1, random_state=1), model, draws=400)
    assert np.flatnonzero(fit.completed(2).sort_index().v.isna()).tolist() == [8, 9, 10]


def test_blackouts_hide_every_series_at_once(sensors):
    result = rf.evaluate(sensors[0].sample(frac=1, random_state=0), "blackouts", run_length=12)
    assert set(np.bincount(result.rows)) <= {0, 3, 4}
    assert result.count == pytest.approx(0.1 * 1440 * 4, rel=0.2)
    assert result.rmse < 0.2 * result.baseline_rmse


def test_the_command_line_takes_periods_and_gaps(sensors, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    sensors[0].rename_axis("time").to_csv("in.csv")
    options = ["--period", "1day", "--max-gap", "3h", "--report", "page.html"]
    assert main(["complete", "in.csv", "-o", "out.csv", *options]) == 0
    assert "Filled 3 cells" in capfd.readouterr().out
    assert pd.read_csv("out.csv").isna().sum(axis=None) == 288
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "The gaps in time" in page
    assert "in stretches of 72" in page
    assert main(["denoise", "in.csv", "-o", "out.csv", "--max-gap", "3"]) == 2


def test_a_growing_count_passes_its_record():
    rng = np.random.default_rng(5)
    level = np.arange(120)[:, None] / 12 * rng.uniform(0.8, 3, 8) + 2
    truth = np.round(level + 0.3 * rng.normal(size=(120, 8))) * [1, 10, 100, 1, 7, 1, 30, 1]
    holes = np.outer(np.arange(120) >= 90, np.arange(8) == 0)
    fit = rf.fit(np.where(holes, np.nan, truth))
    assert coverage(fit, truth, holes) > 0.7
    assert (fit.imputations(1)[0] % 1 == 0).all()


def test_blackouts_leave_the_stations_names(rng):
    hours = pd.date_range("2024", periods=120, freq="h")
    walks = rng.normal(size=(2, 120, 2)).cumsum(axis=1).reshape(-1, 2)
    table = pd.DataFrame(walks, columns=["a", "b"])
    table = table.assign(time=np.tile(hours, 2), station=np.repeat(["north", "south"], 120))
    assert set(rf.evaluate(table, "blackouts", run_length=6).cols) == {0, 1}


def test_intervals_hold_across_a_few_long_gaps_in_short_series():
    shares, day = [], 2 * np.pi * np.arange(336) / 24
    holes = (np.arange(336)[:, None] - [40, 110, 200, 270]) // 24 == 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        causes = np.column_stack([np.sin(day), np.cos(day), rng.normal(0, 0.1, 336).cumsum()])
        truth = rng.normal(20 + causes @ rng.normal(size=(3, 4)), 0.2)
        shares.append(coverage(rf.fit(np.where(holes, np.nan, truth)), truth, holes))
    assert np.mean(shares) == pytest.approx(0.9, abs=0.02 + 3 * np.std(shares, ddof=1) / np.sqrt(8))
