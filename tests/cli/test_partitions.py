import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rankfill as rf
from rankfill.files.options import ReadOptions
from rankfill.files.partitions import read_partitions

pytestmark = pytest.mark.filterwarnings("ignore::rankfill.ConvergenceWarning")
COMMAND = "complete ratings --long --save fit --draws 4 --warmup 2"


@pytest.fixture
def frame(run):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 20))
    user, item = np.nonzero(rng.random(signal.shape) < 0.5)
    frame = pd.DataFrame({"rating": rng.normal(signal[user, item], 0.3), "item": item + 100})
    frame = frame.assign(user=[f"u{at:02}" for at in user], day=np.arange(len(user)) % 3)
    frame.to_parquet("ratings", partition_cols=["day"])
    Path("ratings/_SUCCESS").touch()  # As Spark leaves it.
    return frame


def test_a_folder_is_fitted_like_the_frame_that_it_holds(run, frame):
    pd.DataFrame({"film": range(100, 121), "year": range(21)}).to_csv("films.csv", index=False)
    assert "40 rows by 21 columns" in run(f"{COMMAND} --column-features films.csv")
    cells = rf.Cells(frame["user"], frame["item"], frame["rating"])
    films = pd.read_csv("films.csv", index_col=0)
    expected = rf.fit(cells, column_features=films, draws=4, warmup=2)
    np.testing.assert_array_equal(rf.load("fit").completed(), expected.completed())


@pytest.mark.parametrize("lazily", [False, True])
def test_files_may_differ_in_types_that_mean_the_same(run, frame, lazily):
    Path("parts").mkdir()
    frame = frame.drop(columns="day").assign(rating=(2 * frame["rating"]).round() / 2)
    whole = frame["rating"] % 1 == 0
    pd.DataFrame(columns=frame.columns).to_parquet("parts/0.parquet")
    frame[whole].astype({"rating": "int8", "user": "category"}).to_parquet("parts/1.parquet")
    frame[~whole].astype({"item": "Int32"}).to_parquet("parts/2.parquet")
    cells = read_partitions(Path("parts"), ReadOptions(), lazily=lazily)[0]
    found = [each.compute() if lazily else each for each in (cells.rows, cells.cols, cells.values)]
    assert set(zip(*found, strict=True)) == set(
        zip(frame.user, frame.item, frame.rating, strict=True)
    )
    assert cells.values.dtype == float

    frame.astype({"item": str}).to_parquet("parts/3.parquet")
    with pytest.raises(rf.InputError, match=r"3\.parquet differs.*item"):
        read_partitions(Path("parts"), ReadOptions(), lazily=lazily)


def test_a_scheduler_that_does_not_answer_is_named(run, frame, monkeypatch):
    monkeypatch.setattr("rankfill.cli.partitions._CONNECT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        message = run(f"{COMMAND} --scheduler {address}", status=2)
    assert f"No Dask scheduler answered at '{address}'" in message
    assert not Path("fit").exists()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("-o filled.csv", "--save FILE alone"),
        ("--checkpoint ratings", "ratings"),
        ("--columns user,item", "a column for each of"),
        ("--missing NA", "takes a number"),
    ],
)
def test_options_that_do_not_suit_partitions_are_refused(run, frame, more, message):
    assert message in run(f"{COMMAND} {more}", status=2)


def test_a_damaged_partition_is_refused(run, frame):
    Path("ratings/day=1/more.parquet").write_bytes(b"PAR1 cut short")
    assert "Parquet" in run(COMMAND, status=2)
    assert not Path("fit").exists()
