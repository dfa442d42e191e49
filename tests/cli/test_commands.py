import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import rankfill as rf
from rankfill.errors import Interrupted, InterruptedInWarmup
from rankfill.files import frames
from rankfill.files.formats import writing

QUICK = "--draws 40 --warmup 40"


@pytest.fixture
def truth(run):
    """The whole of the table in data.csv."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 8)) + 0.1 * rng.normal(size=(60, 8))
    index = pd.Index([f"s{row}" for row in range(60)], name="sample")
    truth = pd.DataFrame(values.round(3), index, range(2011, 2019))
    truth.mask(rng.random(truth.shape) < 0.15).to_csv("data.csv")
    return truth


def table(path):
    return pd.read_csv(path, index_col=0).rename(columns=int)


def test_complete_writes_every_output(run, truth):
    summary = run(
        "complete data.csv -o out.csv --intervals ends.csv --imputations 2 --save data.fit --json"
    )
    data, out = table("data.csv"), table("out.csv")
    holes = data.isna().to_numpy()
    assert summary["filled"] == holes.sum()
    assert summary["left"] == [{"column": "sample", "reason": "identifier"}]
    assert out.where(~holes).equals(data)
    assert np.sqrt(np.mean((out - truth).to_numpy()[holes] ** 2)) < 0.25

    ends = pd.read_csv("ends.csv")
    actual = [truth.loc[row, column] for row, column in zip(ends.row, ends.column, strict=True)]
    covered = ((ends.lower <= actual) & (actual <= ends.upper)).mean()
    assert abs(covered - 0.9) < 4 * np.sqrt(0.09 / len(ends))
    np.testing.assert_allclose(
        rf.load("data.fit").predict(ends.row, ends.column), ends.value, atol=1e-5
    )
    first, second = table("out-1.csv"), table("out-2.csv")
    assert ((first != second).to_numpy() == holes).mean() > 0.99


def test_the_command_gives_the_numbers_of_the_library(run, truth):
    run(f"complete data.csv -o out.npy --seed 3 --rank 2 --units shared {QUICK}")
    model = rf.Adaptive(rank=2, units="shared")
    with pytest.warns(rf.ConvergenceWarning):
        fit = rf.fit(table("data.csv").to_numpy(), model, seed=3, draws=40, warmup=40)
    np.testing.assert_array_equal(np.load("out.npy"), fit.completed())


def test_denoise_brings_cells_nearer_the_signal(run):
    rng = np.random.default_rng(1)
    signal = np.outer(rng.normal(size=40), rng.normal(size=30))
    np.save("noisy.npy", signal + 0.3 * rng.normal(size=signal.shape))
    run("denoise noisy.npy -o clean.npy --noise 0.3 --model shrinkage")
    assert np.std(np.load("clean.npy") - signal) < 0.12


def test_censored_cells_are_filled_under_their_limit(run, truth):
    truth.astype(object).mask(truth < -1.5, "<-1.5").to_csv("lab.csv")
    summary = run(f"complete lab.csv -o out.csv --json {QUICK}")
    censored = (truth < -1.5).to_numpy()
    assert summary["censored"] == censored.sum() > 0
    assert table("out.csv").to_numpy()[censored].max() <= -1.5


def test_options_by_column(run, truth):
    run(f"complete data.csv -o out.csv --below 2012=-3 --bounds 2011=-50,50 --save f.fit {QUICK}")
    assert table("out.csv")[2012][table("data.csv")[2012].isna()].max() <= -3
    assert 2011 in dict(rf.load("f.fit").model.bounds)


def test_predict_goes_by_the_labels_of_the_fitted_file(run, truth):
    run(f"complete data.csv --save data.fit {QUICK}")
    Path("cells.csv").write_text("who;year;note\ns7;2013;=x(1)\ns2;2018;\n")
    run("predict data.fit cells.csv -o out.csv --of signal")
    out, fit = pd.read_csv("out.csv", sep=";"), rf.load("data.fit")
    assert list(out) == ["who", "year", "note", "prediction", "lower", "upper"]
    assert out.note[0] == "'=x(1)"
    cells = (["s7", "s2"], [2013, 2018])
    np.testing.assert_allclose(out.prediction, fit.predict(*cells))
    np.testing.assert_allclose(out[["lower", "upper"]].T, fit.interval(*cells, of="signal"))

    Path("cells.csv").write_text("s7,2013\nnew,2018\n")
    assert "line 2, field 1: the fit has no row 'new'" in run(
        "predict data.fit cells.csv -o o.csv", 2
    )
    assert run("predict data.fit cells.csv -o o.csv --unseen prior --json")["unseen"] == 1
    assert pd.read_csv("o.csv").prediction.notna().tolist() == [True, True]


def test_predict_takes_a_fit_saved_from_python(run, truth):
    frame = table("data.csv").set_axis(pd.date_range("2024-01-01", periods=60)).rename(columns=str)
    fit = rf.fit(frame.assign(note="text"), rf.SoftImpute())
    fit.save("data.fit")
    Path("cells.csv").write_text("day,year\n2024-01-03,2012\n")
    run("predict data.fit cells.csv -o out.csv")
    (line,) = pd.read_csv("out.csv").itertuples(index=False)
    assert line == pytest.approx(("2024-01-03", 2012, fit.predict("2024-01-03", "2012")))


def test_predict_finds_parquet_times_as_people_type_them(run, truth):
    times = pd.date_range("2024-01-01", periods=60, freq="12h", name="when")
    table("data.csv").set_axis(times).rename(columns=str).to_parquet("data.parquet")
    run("complete data.parquet --save data.fit --model soft-impute")
    Path("cells.csv").write_text("when,year\n2024-01-02,2012\n2024-01-02T12:00:00,2012\n")
    run("predict data.fit cells.csv -o out.csv")
    expected = rf.load("data.fit").denoised()[[2, 3], 1]
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, expected)


def test_a_long_file_is_fitted_and_predicted_as_it_comes(run, truth):
    cells = table("data.csv").reset_index(drop=True).stack().dropna()
    Path("ratings.dat").write_text(
        "".join(f"{u + 1}::{i}::{v}::9\n" for (u, i), v in cells.items())
    )
    summary = run(f"complete ratings.dat --long -o all.dat --save r.fit --json {QUICK}")
    assert summary["filled"] == truth.size - len(cells)
    run("predict r.fit ratings.dat -o out.parquet")
    assert np.std(pd.read_parquet("out.parquet").prediction - cells.to_numpy()) < 0.2


def test_evaluate_scores_and_lists_thin_lines_and_blocks(run, truth):
    summary = run("evaluate data.csv --json")
    assert summary["rmse"] < summary["baseline_rmse"] / 2
    assert summary["blocks"] == 1

    truth.iloc[:30, 4:] = truth.iloc[30:, :4] = truth.iloc[5] = np.nan
    truth.to_csv("split.csv")
    summary = run(f"evaluate split.csv --rank 2 --json {QUICK}")
    assert (summary["blocks"], summary["thin_rows"], summary["thin_columns"]) == (2, ["s5"], [])
    text = run(f"evaluate split.csv --rank 2 {QUICK}")
    assert "2 disconnected: 30 rows by 4 columns, 29 rows by 4 columns" in text


def test_demo_beats_column_means(run):
    summary = run("demo --json")
    assert summary["rmse"] < 0.6 * summary["baseline_rmse"]
    assert 0.85 < summary["coverage"] < 0.96


@pytest.fixture
def scene():
    rows, cols = np.mgrid[:24, :20]
    colours = np.dstack([128 + 90 * np.sin(rows / 5 + k) * np.cos(cols / 4) for k in range(3)])
    return colours.round().astype(np.uint8), np.random.default_rng(0).random((24, 20)) < 0.3


def test_a_colour_image_is_completed_with_intervals(run, scene):
    colours, holes = scene
    Image.fromarray(np.dstack([colours, np.uint8(255) * ~holes]) * ~holes[:, :, None]).save(
        "in.png"
    )
    run(f"complete in.png -o out.png --intervals ends.png {QUICK}")
    names = ("out", "ends-lower", "ends-upper")
    out, lower, upper = (np.asarray(Image.open(f"{name}.png"), float)[:, :, :3] for name in names)
    np.testing.assert_array_equal(out[~holes], colours[~holes])
    assert np.abs(out - colours)[holes].mean() < 3
    assert ((lower <= out) & (out <= upper)).all()
    assert (lower < upper)[holes].mean() > 0.5


def test_a_folder_is_one_job_and_a_bad_image_costs_no_other(run, scene):
    colours, holes = scene
    Path("in").mkdir()
    Image.fromarray(holes).save("mask.png")
    for name in ("a.png", "c.tif"):
        Image.fromarray(colours[:, :, 0] * ~holes).save(f"in/{name}")
    Path("in/b.png").write_text("not an image")
    summary = run(f"complete in -o out --mask mask.png --json {QUICK}", status=1)
    assert list(summary["failed"]) == ["b.png"]
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.png", "c.tif"]
    assert np.abs(np.asarray(Image.open("out/c.tif"), float) - colours[:, :, 0]).mean() < 3
    assert "is an input" in run("complete in -o in --mask mask.png", 2)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("complete absent.csv -o out.csv", "no file absent.csv"),
        ("complete data.csv", "-o FILE"),
        ("complete data.csv -o ./data.csv", "--overwrite"),
        ("complete data.csv -o link.csv", "--overwrite"),
        ("complete data.csv -o out.csv --save data.csv --overwrite", "is an input"),
        ("complete data.csv -o data.csv --report data.csv --overwrite", "Two outputs"),
        ("complete data.csv -o out.csv --imputations 2 --intervals out-2.csv", "Two outputs"),
        ("complete data.csv -o nowhere/out.csv", "does not exist"),
        ("complete data.csv -o out.png", "cannot take this table"),
        ("complete data.csv -o out.h5ad", "not supported"),
        ("complete data.csv -o out.sav", "cannot take this table"),
        ("complete data.csv -o out.csv --type 2011=colour", "The kinds are"),
        ("complete data.csv -o out.csv --type lead=count", "no column 'lead'"),
        ("complete data.csv -o out.csv --type 2011=count", "name it in --missing"),
        ("complete data.csv -o out.csv --absent zero", "--absent zero goes with a long"),
        ("complete data.csv -o out.csv --rank 99", "--rank 99 is more"),
        ("complete data.csv -o - --intervals -", "Two outputs"),
        ("complete data.csv --stacked all.csv", "--imputations"),
        ("complete data.csv -o out.csv --draws many", "--draws"),
        ("complete data.csv -o out.csv --draws 0", "--draws must be"),
        ("complete data.csv -o out.csv --level 90", "--level"),
        ("complete data.csv -o out.csv --bounds 5", "LOW,HIGH"),
        ("complete data.csv -o out.csv --below lead=1", "no column 'lead'"),
        ("complete data.csv -o out.csv --model soft-impute --intervals i.csv", "no intervals"),
        ("complete data.csv -o out.csv --model shrinkage --rank 2", "--rank does not apply"),
        ("complete data.csv -o out.csv --encoding klingon", "unknown"),
        ("complete data.csv -o out.csv --frobnicate", "--frobnicate"),
        ("predict data.csv data.csv -o out.csv", "data.csv"),
        ("compleet data.csv", "complete"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(run, truth, command, message):
    Path("link.csv").symlink_to("data.csv")
    before = Path("data.csv").read_bytes()
    (line,) = run(command, status=2).splitlines()
    assert line.startswith("rankfill: error: ")
    assert message in line
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "link.csv"]
    assert Path("data.csv").read_bytes() == before


def test_the_input_is_replaced_when_asked(run, truth):
    run(f"complete data.csv -o data.csv --overwrite {QUICK}")
    assert table("data.csv").notna().all(axis=None)


def test_a_write_that_fails_leaves_the_earlier_output(run, truth, monkeypatch):
    def fill_the_disk(path, pieces, dialect):
        with writing(path) as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(frames, "write_text", fill_the_disk)
    Path("out.csv").write_text("earlier")
    message = run(f"complete data.csv -o out.csv --intervals ends.npy {QUICK}", status=1)
    assert "out.csv could not be written: No space left" in message
    assert Path("out.csv").read_text() == "earlier"
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "ends.npy", "out.csv"]


@pytest.mark.parametrize(("kind", "writes"), [(Interrupted, True), (InterruptedInWarmup, False)])
def test_ctrl_c_writes_only_a_fill_worth_having(run, truth, monkeypatch, kind, writes):
    fit, sentence = rf.fit, kind("The run was interrupted.")
    monkeypatch.setattr(rf, "fit", lambda *a, **k: replace(fit(*a, **k), warnings=(sentence,)))
    assert "interrupted" in run(f"complete data.csv -o out.csv {QUICK}", status=130)
    assert Path("out.csv").exists() == writes


def test_names_reach_the_terminal_as_text(run, truth):
    truth.rename(columns={2011: "[red]a[/red]", 2012: "\x1b[2Jb"}).to_csv("data.csv")
    text = run(f"denoise data.csv -o out.csv {QUICK}")
    assert r"[red]a[/red], \x1b[2Jb" in text
    assert "\x1b" not in text


@pytest.mark.parametrize("command", ["", "complete", "denoise", "evaluate", "predict", "demo"])
def test_help_shows_examples(run, command):
    assert run(f"{command} --help").count(f"rankfill {command}") >= 2


def test_help_loads_no_heavy_library():
    arguments = [sys.executable, "-X", "importtime", "-m", "rankfill", "complete", "--help"]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "cyclopts" in loaded
    assert not loaded & {"numpy", "numba", "polars", "pandas", "sklearn", "matplotlib"}
