"""Labels through a fit and back."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import Marginals, Offsets

import rankfill as rf

SIZES = ["small", "medium", "unused", "large"]
FRAME = pd.DataFrame(
    {
        "id": range(100, 140),
        "x": np.tile([1.5, np.nan, 2.5, 8, 4], 8),
        "arm": ["drug", "placebo", "placebo", None, "placebo"] * 8,
        "colour": pd.Categorical(
            [None, "red", "red", "blue", "green"] * 8, ["red", "x", "green", "blue"]
        ),
        "size": pd.Categorical(["large", "small", None, "small", "medium"] * 8, SIZES, True),
        "status": pd.array([7, 3, 7, 1, None] * 8, "Int8"),
        "subject": np.repeat([f"s{at}" for at in range(10)], 4),
    },
    index=np.arange(40)[::-1],
)
MODEL = Marginals({"status": "nominal"})
FILLED = FRAME.fillna({"x": 4.0, "arm": "placebo", "colour": "red", "size": "small", "status": 7})
UNORDERED = ["arm", "colour", "status"]


def as_polars(frame):
    return pl.from_pandas(frame).with_columns(pl.col("size").cast(str).cast(pl.Enum(SIZES)))


@pytest.fixture(scope="module")
def fit():
    return rf.fit(FRAME, MODEL)


def test_labels_come_back_in_their_own_dtype(fit):
    pd.testing.assert_frame_equal(fit.completed(), FILLED)
    by_polars = rf.fit(as_polars(FRAME), MODEL)
    assert by_polars.completed().schema == as_polars(FRAME).schema
    assert by_polars.completed().equals(as_polars(FILLED))
    assert by_polars.imputations(2)[1].equals(as_polars(fit.imputations(2)[1]))


def test_types_and_the_summary_name_every_column(fit):
    kinds = ["ignore", "continuous", "binary", "nominal", "ordinal", "nominal", "group"]
    assert list(fit.types.items()) == list(zip(FRAME, kinds, strict=True))
    for fact in ("x (from 0)", "colour (3 levels)", "subject (10 labels)", "id (identifier)"):
        assert fact in str(fit)


def test_what_has_no_order_passes_through(fit):
    lower, upper = fit.interval()
    for result in (lower, upper, fit.std(), fit.denoised()):
        pd.testing.assert_frame_equal(result[UNORDERED], FRAME[UNORDERED])
    pd.testing.assert_series_equal(lower["size"], FRAME["size"].fillna("small"))
    pd.testing.assert_series_equal(upper["size"], FRAME["size"].fillna("large"))
    pd.testing.assert_series_equal(fit.std()["size"], FRAME["size"])


def test_quantiles_take_one_share_or_several(fit):
    assert fit.quantile(0.6, 38, "x") == 4
    assert fit.quantile([0.1, 0.9], [38, 39], "x").tolist() == [[1.5, 1.5], [8, 1.5]]
    assert fit.quantile([0.05, 0.95])[1].equals(fit.interval()[1])
    with pytest.raises(rf.InputError, match="q must lie between"):
        fit.quantile(50)


def test_probabilities_go_by_level(fit):
    table = fit.probabilities("colour")
    assert table.loc[39].to_dict() == {"blue": 0.25, "green": 0.25, "red": 0.5}
    assert table.loc[36].to_dict() == {"blue": 1, "green": 0, "red": 0}
    assert fit.levels("size") == ["small", "medium", "large"]
    assert fit.probabilities("status").loc[35].to_dict() == {1: 0.25, 3: 0.25, 7: 0.5}
    for column, message in (("x", "is continuous"), ("subject", "passed through"), ("q", "no col")):
        with pytest.raises(rf.InputError, match=message):
            fit.probabilities(column)


def test_any_number_of_imputations_can_be_stacked(fit):
    copies, long = fit.imputations(45), fit.imputations(45, long=True)
    assert len({copy.to_csv() for copy in copies}) == 45
    assert long.dtypes[1:].equals(FRAME.dtypes)
    assert long.notna().all(axis=None)
    pd.testing.assert_frame_equal(long[long["imputation"] == 45].iloc[:, 1:], copies[-1])
    assert rf.fit(as_polars(FRAME), MODEL).imputations(3, long=True).shape == (120, 8)


def test_an_array_takes_types_by_position():
    array = np.column_stack([np.arange(40) // 2, FRAME["x"], FRAME["status"].astype(float)])
    fit = rf.fit(array, Marginals({0: "group", 2: "nominal"}))
    assert fit.types == {0: "group", 1: "continuous", 2: "nominal"}
    np.testing.assert_array_equal(fit.completed(), np.where(np.isnan(array), [0, 4, 7], array))
    np.testing.assert_array_equal(fit.std()[:, ::2], array[:, ::2])
    assert fit.predict(1, 1) == 4
    assert list(fit.imputations(2, long=True)) == ["imputation", 0, 1, 2]


@pytest.mark.parametrize("name", ["x", "colour"])
def test_a_series_comes_back_as_one(name):
    pd.testing.assert_series_equal(rf.fit(FRAME[name], Marginals()).completed(), FILLED[name])
    by_polars = rf.fit(as_polars(FRAME)[name], Marginals()).completed()
    assert by_polars.equals(as_polars(FILLED)[name], check_names=True)
    assert rf.fit([1, None, 3], Marginals()).completed().tolist() == [1, 2, 3]


def test_holes_in_a_group_are_reported():
    with pytest.warns(rf.FitWarning, match="'arm' has 8 holes"):
        fit = rf.fit(FRAME, Marginals({"arm": "group"}))
    assert fit.completed()["arm"].equals(FRAME["arm"])


def test_a_model_without_types_passes_labels_through():
    fit = rf.fit(FRAME, Offsets())
    assert fit.column_labels.tolist() == ["id", "x", "status"]
    assert fit.completed()["arm"].equals(FRAME["arm"])


def test_options_for_the_number_columns_alone_leave_the_labels_out():
    frame = FRAME.drop(columns="status")
    for noise in ([9, 2], [9, 2, None, None, None, None], {"x": 2}):
        np.testing.assert_array_equal(
            rf.fit(frame, Marginals(), noise=noise).task.noise, [2, *[np.nan] * 3]
        )
    for below in (1, [None, 1], {"x": 1}, frame.min(numeric_only=True)):
        fit = rf.fit(frame, Marginals(), below=below)
        assert set(fit.column_labels[fit.task.censored.cols]) == {"x"}


@pytest.mark.parametrize("data", [FRAME, as_polars(FRAME), FRAME["colour"]])
def test_labels_survive_saving(data, tmp_path):
    from rankfill.api.storage import FORMAT

    fit = rf.fit(data, MODEL if len(data.shape) == 2 else Marginals())
    FORMAT.write(tmp_path / "layout", fit.layout)
    layout, matrix = FORMAT.read(tmp_path / "layout"), np.ones(fit.shape)
    loaded, own = (each.container.wrap(matrix, completed=True) for each in (layout, fit.layout))
    assert loaded.equals(own)
    assert layout.all_columns() == list(fit.types)


@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "NA", "é", "01", None]), st.sampled_from([1.5, -2, None])),
        max_size=12,
    )
)
@settings(max_examples=30, deadline=None)
@pytest.mark.filterwarnings("ignore::rankfill.FitWarning")
def test_observed_cells_stay_and_both_libraries_fill_alike(rows):
    labels, numbers = zip(("b", 0.25), ("c", 0.5), ("d", 0.5), ("e", 1.0), *rows, strict=True)
    columns = {"label": list(labels), "x": list(numbers)}
    model = Marginals({"label": "nominal"})
    filled = [rf.fit(make(columns), model).completed() for make in (pd.DataFrame, pl.DataFrame)]
    assert filled[0].to_dict("list") == filled[1].to_dict(as_series=False)
    for name, cells in columns.items():
        assert all(old in (None, new) for old, new in zip(cells, filled[1][name], strict=True))
        assert filled[1][name].null_count() == 0


@pytest.mark.filterwarnings("ignore::rankfill.FitWarning")
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (rf.Adaptive(), {"noise": 0.5}),
        (rf.Adaptive(), {"noise": [0.5, 0.5]}),
        (rf.Adaptive(), {"below": [6, None]}),
        (rf.Adaptive(bounds=(5, 20)), {}),
        (rf.Adaptive(units="shared"), {}),
    ],
)
def test_the_default_model_applies_options_for_numbers_to_them_alone(model, options):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(10 + rng.normal(size=(60, 2)), columns=["x", "y"])
    frame = frame.assign(arm=rng.choice(list("abc"), 60)).mask(rng.random((60, 3)) < 0.1)
    filled = rf.fit(frame, model, draws=10, warmup=10, **options).completed()
    assert set(filled["arm"]) == set("abc")
    assert filled["y"].between(6, 14).all()
