"""Features of rows and columns: what they add, what they cost, and how they are matched."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from simulated import assert_near

import rankfill as rf
from rankfill.cli import main
from rankfill.data.intake import take_in
from rankfill.data.side_information import with_features

pytestmark = pytest.mark.filterwarnings("ignore::rankfill.errors.ConvergenceWarning")
QUICK = {"draws": 60, "workers": 1}
NOISE, OWN = 0.5, 0.3


def world(seed=0, height=150, width=120):
    """Column j is traits_j + OWN × noise, so a column without cells has a known least error."""
    rng = np.random.default_rng(seed)
    kind, size = rng.choice(list("abc"), width), rng.normal(size=width)
    traits = np.column_stack([size, (kind == "a") * 1.5 - (kind == "b")])
    tastes = rng.normal(size=(height, 2))
    signal = tastes @ (traits + OWN * rng.normal(size=traits.shape)).T
    values = signal + NOISE * rng.normal(size=signal.shape)
    table = pd.DataFrame({"size": 1990 + 7 * size, "kind": kind, "junk": rng.normal(size=width)})
    table.loc[::9, "junk"] = np.nan
    data = np.where(rng.random(values.shape) < 0.3, values, np.nan)
    data[:, ::6] = np.nan
    return data, values, table


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


LEAST = np.hypot(NOISE, OWN * np.sqrt(2))


def test_a_column_with_features_alone_gets_a_prediction_and_an_honest_interval(tmp_path):
    data, values, table = world()
    rf.fit(data, column_features=table, **QUICK).save(tmp_path / "fit")
    fit = rf.load(tmp_path / "fit")
    assert rmse((fit.completed() - values)[:, ::6]) < 1.15 * LEAST < 0.6 * values[:, ::6].std()
    lower, upper = fit.interval(level=0.9)
    assert ((lower < values) & (values < upper))[:, ::6].mean() == pytest.approx(0.9, abs=0.05)


def test_useless_features_cost_nothing():
    data, values, _ = world()
    data, values, rng = (
        np.delete(data, np.s_[::6], 1),
        np.delete(values, np.s_[::6], 1),
        np.random.default_rng(1),
    )
    junk = {"row_features": rng.normal(size=(150, 60)), "column_features": rng.random((100, 30))}
    errors = [rmse(rf.fit(data, **QUICK, **more).completed() - values) for more in (junk, {})]
    assert errors[0] < 1.01 * errors[1]


def test_wide_sparse_features_are_used():
    data, values, table = world()
    rng, codes = np.random.default_rng(2), pd.qcut(table["size"], 5, labels=False).to_numpy()
    topics = np.hstack([np.eye(5)[codes], pd.get_dummies(table["kind"])])
    tags = sp.csr_array(rng.random((120, 2000)) < 0.003 + 0.2 * np.repeat(topics, 250, axis=1))
    fit = rf.fit(data, column_features=tags, **QUICK)
    assert rmse((fit.completed() - values)[:, ::6]) < 0.65 * values[:, ::6].std()


def test_features_add_to_dynamics():
    rng = np.random.default_rng(0)
    shocks, drift = rng.normal(size=200), np.sin(np.arange(200) / 12)
    values = np.outer(shocks + drift, rng.normal(size=12)) + 0.1 * rng.normal(size=(200, 12))
    data = values.copy()
    data[5::10] = np.nan
    fit = rf.fit(data, rf.Adaptive(ordered="rows"), row_features=shocks, **QUICK)
    # The features alone, or the neighbours alone, leave more than half of the spread.
    assert rmse((fit.completed() - values)[5::10]) < 0.3 * values.std()


def test_new_rows_use_their_features():
    data, values, table = world()
    old = np.arange(120) % 6 > 0
    fit = rf.fit(data.T[old], row_features=table[old], **QUICK)
    new = fit.with_rows(data.T[~old], row_features=table[~old][["kind", "junk", "size"]])
    assert rmse(new.completed() - values.T[~old]) < 1.15 * LEAST
    one = table[~old].iloc[[3]]
    for own in (one, one.iloc[0], one.iloc[0].to_dict()):
        alone = fit.with_rows(data.T[~old][3], row_features=own).completed()
        np.testing.assert_allclose(alone[0], new.completed()[3], atol=1e-5)
    with pytest.raises(rf.InputError, match="lacks the column 'kind'"):
        fit.with_rows(data.T[~old], row_features=table[~old][["junk", "size"]])


@pytest.mark.parametrize("share", [0, 0.1])
def test_new_rows_carry_the_doubt_about_many_slopes(share):
    covered = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        features = rng.normal(size=(460, 40))
        tastes = features @ rng.normal(size=(40, 2)) / np.sqrt(40) + 0.3 * rng.normal(size=(460, 2))
        values = rng.normal(tastes @ rng.normal(size=(2, 20)), 0.3)
        fit = rf.fit(values[:60], row_features=features[:60], **QUICK)
        holes = rng.random((400, 20)) >= share
        new = fit.with_rows(np.where(holes, np.nan, values[60:]), row_features=features[60:])
        lower, upper = new.interval()
        covered.append(np.mean(((lower <= values[60:]) & (values[60:] <= upper))[holes]))
    assert_near(covered, 0.9, 0.02)


def chosen(seed=0):
    """People see what they like, and better items are seen more."""
    rng = np.random.default_rng(seed)
    tastes, traits, quality = (
        rng.normal(size=(500, 2)),
        rng.normal(size=(200, 2)),
        rng.normal(size=200),
    )
    signal = quality + 0.7 * tastes @ traits.T
    seen = rng.random(signal.shape) < 1 / (1 + np.exp(3 - 1.3 * signal))
    return signal + 1.5 * rng.normal(size=signal.shape), seen


def test_the_mask_is_not_extrapolated_to_a_column_without_cells():
    values, seen = chosen()
    cold = np.arange(200) % 5 == 0
    data = np.where(seen & ~cold, values, np.nan)
    fit = rf.fit(data, **QUICK)
    assert "columns" in fit.inference.findings["informed by the holes"]
    means = np.nansum(data, axis=1) / np.maximum((seen & ~cold).sum(axis=1), 1)
    errors = [rmse((fill - values)[seen & cold]) for fill in (fit.completed(), means[:, None])]
    assert errors[0] < 1.02 * errors[1]


def test_a_new_row_is_told_by_its_mask_as_in_a_refit():
    values, seen = chosen()
    data = np.where(seen, values, np.nan)
    new, refit = rf.fit(data[:400], **QUICK).with_rows(data[400:]), rf.fit(data, **QUICK)
    errors = [rmse(fill - values[400:]) for fill in (new.completed(), refit.completed()[400:])]
    assert errors[0] < 1.02 * errors[1]


def labelled():
    data, values, table = world()
    rows, cols = np.nonzero(~np.isnan(data))
    names = np.array([f"film {at}" for at in range(120)], object)
    return rf.Cells(rows, names[cols], data[rows, cols]), values, table.set_index(names)


@pytest.mark.parametrize("form", ["pandas", "polars", "numbered", "wide"])
def test_a_label_that_only_the_features_have_is_predicted(form):
    cells, values, table = labelled()
    wanted, table = table.index[::6].to_numpy(), table.sample(frac=1, random_state=0)
    if form == "polars":
        table = pl.from_pandas(table.reset_index())
    elif form == "numbered":
        cells = rf.Cells(cells.rows, [int(name[5:]) for name in cells.cols], cells.values)
        wanted, table = np.arange(0, 120, 6), table.rename(lambda name: int(name[5:]))
    elif form == "wide":
        cells = pd.Series(cells.values, [cells.rows, cells.cols]).unstack()
    fit = rf.fit(cells, column_features=table, **QUICK)
    assert rmse(fit.predict(np.arange(150)[:, None], wanted) - values[:, ::6]) < 1.15 * LEAST


def test_the_command_line_takes_a_file_of_features(tmp_path):
    cells, values, table = labelled()
    paths = [str(tmp_path / name) for name in ("ratings.csv", "films.csv", "out.csv")]
    pd.DataFrame({"user": cells.rows, "item": cells.cols, "rating": cells.values}).to_csv(
        paths[0], index=False
    )
    table.rename_axis("item").to_csv(paths[1])
    assert (
        main(["complete", paths[0], "--long", "--column-features", paths[1], "-o", paths[2]]) == 0
    )
    filled = pd.read_csv(paths[2]).pivot(index="user", columns="item", values="rating")
    assert rmse(filled[table.index[::6]].to_numpy() - values[:, ::6]) < 1.15 * LEAST


def test_features_that_do_not_match_are_refused():
    (cells, _, table), data = labelled(), world()[0]
    cases = [
        (data, table[:-1], "119 rows, and the data has 120 columns"),
        (pd.DataFrame(data), np.ones((121, 2)), "121 rows"),
        (pd.DataFrame(data), pd.DataFrame(np.ones((121, 2))), "121 rows"),
        (cells, table.drop("film 7"), "nothing for column 'film 7'"),
        (cells, table.reset_index(drop=True), "Index it by the data's labels"),
        (cells, table.reset_index(), r"set_index\('index'\)"),
        (
            pd.DataFrame(data),
            table[::-1].assign(id=range(119, -1, -1)).reset_index(drop=True),
            "'id' holds",
        ),
        (cells, [table, sp.eye_array(120)], "Give one table"),
        (cells, pd.concat([table, table[1:2]]), "'film 1' occurs more than once"),
        (data, table.assign(size=np.inf), "column 'size' is infinite"),
    ]
    for matrix, features, message in cases:
        with pytest.raises(rf.InputError, match=f"column_features: .*{message}"):
            rf.fit(matrix, column_features=features)
    with pytest.raises(rf.InputError, match=r"need rf\.Adaptive"):
        rf.fit(data, rf.SoftImpute(), column_features=table)


def test_an_unknown_film_is_like_those_that_get_rated():
    """The many obscure films are poor, and have few of the ratings."""
    rng, popular = np.random.default_rng(0), np.arange(100) < 15
    rows, cols = np.nonzero(rng.random((200, 100)) < np.where(popular, 0.7, 0.02))
    values = rng.normal(np.where(popular, 4.0, 2.0)[cols], 0.5)
    fit = rf.fit(rf.Cells(rows.astype(str), cols.astype(str), values), rf.Adaptive(units="shared"))
    error = 2 * np.sqrt(0.15 * 0.85 / np.prod(fit.inference.estimate.draw_shape))
    assert abs(fit.predict("0", "new", unseen="prior") - values.mean()) < 0.15 + 3 * error


@pytest.mark.parametrize("form", ["text", "lists", "polars"])
def test_tags_and_markers_are_read_as_what_they_stand_for(form):
    rng = np.random.default_rng(0)
    flags, year = rng.random((200, 3)) < 0.4, rng.normal(1990, 9, 200).round()
    tags = [[name for name, on in zip("abc", own, strict=True) if on] for own in flags]
    year[::20] = -999
    table = pd.DataFrame({"genres": ["|".join(own) or None for own in tags], "year": year})
    if form != "text":
        table = (pl if form == "polars" else pd).DataFrame({"genres": tags, "year": year})
    plain = np.c_[flags, np.where(year < 0, np.nan, year)]
    taken = take_in(rng.normal(size=(200, 4)))
    ours, theirs = (
        with_features(taken, (own, None), extend=False).observations.features[0].values
        for own in (table, plain)
    )
    np.testing.assert_allclose(np.corrcoef(ours.T, theirs.T).diagonal(5), 1, atol=1e-5)


def test_an_identifier_of_another_type_is_not_taken_for_a_new_one():
    fit = rf.fit(rf.Cells([1, 1, 2, 2, 3], ["7", "8", "7", "8", "7"], range(5)), rf.SoftImpute())
    for cell, message in ((("3", "8"), "label 3 is given as '3'"), ((3, 8), "'8' is given as 8")):
        with pytest.raises(rf.InputError, match=message):
            fit.predict(*cell, unseen="prior")
