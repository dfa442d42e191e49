"""Categories, types and markers, and tables through the standard streams."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rankfill as rf
from rankfill.cli import main
from rankfill.cli.terminal import in_command_words

QUICK = "--draws 60 --warmup 60"


@pytest.fixture
def truth(run):
    """The whole of the table in trial.csv."""
    rng = np.random.default_rng(0)
    arm = rng.integers(3, size=150)
    numbers = np.array([[0, 0, 4], [4, 0, 0], [0, 4, 0]])[arm] + rng.normal(size=(150, 3))
    truth = pd.DataFrame(numbers.round(2), columns=list("xyz"))
    truth["arm"] = np.array(["drug", "none", "placebo"])[arm]
    truth["size"] = pd.cut(truth.x, [-9, 0, 3, 9], labels=["S", "M", "L"]).astype(str)
    data = truth.mask(rng.random(truth.shape) < 0.12)
    data.insert(0, "id", [f"p{row}" for row in range(150)])
    data.to_csv("trial.csv", index=False)
    return truth


def test_categories_are_filled_counted_and_given_probabilities(run, truth):
    summary = run(
        "complete trial.csv -o out.csv --type size=ordinal:S,M,L --intervals ends.csv --json "
        f"--imputations 3 --stacked all.parquet --save trial.fit {QUICK}"
    )
    data, out, ends = (pd.read_csv(f"{name}.csv") for name in ("trial", "out", "ends"))
    holes = data.arm.isna()
    assert out.notna().all(axis=None)
    assert (out.arm == truth.arm)[holes].mean() > 0.7
    assert summary["filled_categories"] == data[["arm", "size"]].isna().sum().to_dict()
    kinds = {"id": "ignore", "arm": "nominal", "size": "ordinal"}
    assert kinds.items() <= summary["types"].items()

    arms = ends[ends.column == "arm"]
    assert arms.label.tolist() == out.arm[holes].tolist()
    assert arms.probability.between(1 / 3, 1).all()
    assert arms.value.isna().all() == ends[ends.column == "x"].label.isna().all() == np.True_
    held = [true in some for true, some in zip(truth.arm[holes], arms.plausible, strict=True)]
    assert np.mean(held) > 0.9 - 4 * np.sqrt(0.09 / len(held))

    copies = pd.read_parquet("all.parquet")
    assert copies.imputation.tolist() == np.repeat([1, 2, 3], 150).tolist()
    assert set(copies["size"]) == {"S", "M", "L"}
    assert copies.arm[300:].reset_index(drop=True)[~holes].equals(data.arm[~holes])
    assert not Path("out-1.csv").exists()

    ends[["row", "column"]].to_csv("cells.csv", index=False)
    run("predict trial.fit cells.csv -o answers.csv")
    assert pd.read_csv("answers.csv").label.equals(ends.label)


def test_a_file_is_filled_as_its_frame_is(run, truth):
    text = run(f"complete trial.csv -o out.parquet {QUICK}")
    data = pd.read_csv("trial.csv")
    assert f"{data.arm.isna().sum()} in arm" in text
    assert "id (identifier)" in text
    with pytest.warns(rf.ConvergenceWarning):
        filled = rf.fit(data, draws=60, warmup=60).completed()
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), filled, atol=1e-3)


def test_a_marker_stops_the_command_until_it_is_named(run, truth):
    truth.assign(x=truth.x.mask(truth.index % 9 == 0, -999)).to_csv("lab.csv", index=False)
    command = "complete lab.csv -o out.csv --model soft-impute"
    assert "give --missing -999. If every value is data, give --no-markers" in run(command, 2)
    assert run(f"{command} --missing -999 --json")["filled"] == 17
    assert run(f"{command} --no-markers --json")["filled"] == 0


def test_presences_are_not_filled_with_ones(run):
    Path("seen.csv").write_text("site,bird,seen\na,owl,1\nb,owl,1\nb,jay,1\nc,tit,1\n")
    command = f"denoise seen.csv --long -o out.npy {QUICK}"
    assert "--absent zero" in run(command, 2)
    run(f"{command} --absent zero")
    assert np.load("out.npy").mean() < 0.7


def test_a_table_goes_from_stdin_to_stdout(run, truth, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("trial.csv").read_bytes())))
    assert main(["complete", "-", "-o", "-", "--model", "soft-impute"]) == 0
    out, err = capsys.readouterr()
    assert pd.read_csv(io.StringIO(out))[["x", "y", "z"]].notna().all(axis=None)
    assert err.startswith("Filled")


@pytest.mark.parametrize(
    ("library", "command"),
    [
        ("Run longer with draws= and warmup=.", "Run longer with --draws and --warmup."),
        ("give missing=[-999, 99.5].", "give --missing -999 --missing 99.5."),
        ("sampler='svd' needs device=\"cpu\".", "--sampler svd needs --device cpu."),
        ("run_length must be whole", "--run-length must be whole"),
        ("give --missing 'rank=NA'", "give --missing 'rank=NA'"),
    ],
)
def test_messages_name_options(library, command):
    assert in_command_words(library) == command
