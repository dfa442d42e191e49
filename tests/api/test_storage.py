import datetime
import json
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rankfill as rf
from rankfill.api import storage
from rankfill.atomic import replacing

VALUES = np.array([[1.0, 2.5], [2.0, 3.5], [4.0, 9.0]])
DAYS = pd.date_range("2020-03-28", periods=3)


def fitted(data):
    return rf.fit(data, rf.Shrinkage(), noise=0.1)


def reloaded(data, folder):
    fit = fitted(data)
    fit.save(folder / "fit")
    return fit, rf.load(folder / "fit")


@pytest.fixture
def saved(tmp_path):
    fitted(VALUES).save(tmp_path / "fit")
    return tmp_path / "fit"


def rewritten(path, member, change):
    with zipfile.ZipFile(path) as old:
        members = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(path, "w") as new:
        for name, content in members.items():
            new.writestr(name, change(content) if name == member else content)
    return path


LABELS = [
    pd.RangeIndex(10, 4, -2, name="r"),
    pd.Index(["a", "b", None]),
    pd.Index([1, "1", (2, 3)]),
    pd.Index([1, None, 3], dtype="Int64"),
    pd.Index([day.date() for day in DAYS]),
    DAYS,
    DAYS.tz_localize("Europe/Paris"),
    DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=-3))),
    pd.DatetimeIndex(["2020-01-01", None, "2021-01-01"], tz="UTC"),
    DAYS - DAYS[0],
    pd.period_range("2020", periods=3, freq="Q"),
    pd.interval_range(0, 3),
    pd.CategoricalIndex(["lo", "hi", "mid"], ["lo", "mid", "hi"], ordered=True),
    pd.cut([1, 5, 9], 3),
    pd.MultiIndex.from_arrays([["x", "x", "y"], DAYS], names=["site", None]),
]


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(labels.dtype))
def test_pandas_labels_come_back_on_either_axis(labels, tmp_path):
    for frame in (pd.DataFrame(VALUES, labels), pd.DataFrame(VALUES.T, columns=labels)):
        fit, loaded = reloaded(frame, tmp_path)
        pd.testing.assert_frame_equal(loaded.completed(), frame, check_exact=True)
        cell = (frame.index[0], frame.columns[0])
        assert loaded.predict(*cell) == fit.predict(*cell) == fit.denoised().iloc[0, 0]


def test_pandas_columns_come_back(tmp_path):
    frame = pd.DataFrame(VALUES, columns=["x", "y"]).assign(
        whole=pd.array([1, 2, 3], "Int8"),
        single=np.float32(1),
        text=pd.array(["é", None, "=1"], "string"),
        arrow=pd.array(["a", None, "b"], "large_string[pyarrow]"),
        things=[Decimal("NaN"), b"\xff", datetime.time(3)],
        group=pd.Categorical(["a", None, "a"]),
        zoned=DAYS.tz_localize("Asia/Tokyo"),
        span=DAYS - DAYS[0],
    )
    loaded = reloaded(frame, tmp_path)[1].completed()
    pd.testing.assert_frame_equal(loaded.drop(columns="things"), frame.drop(columns="things"))
    assert repr(loaded["things"].tolist()) == repr(frame["things"].tolist())


@pytest.mark.parametrize(
    "extra", [{}, {"n": [1, 2, 3], "t": ["a", None, "b"], "l": [[1], [], [2]]}]
)
def test_a_polars_frame_comes_back(extra, tmp_path):
    frame = pl.DataFrame({"x": VALUES[:, 0], "y": VALUES[:, 1]} | extra)
    assert_frame_equal(reloaded(frame, tmp_path)[1].completed(), frame)


def test_labels_of_cells_come_back(tmp_path):
    cells = rf.Cells(np.repeat(DAYS, 2), ["u", "v"] * 3, VALUES.ravel())
    fit, loaded = reloaded(cells, tmp_path)
    assert loaded.predict("2020-03-29", "v") == fit.denoised()[1, 1]
    assert str(loaded) == str(fit)


def test_what_would_need_a_pickle_is_refused_and_the_old_file_stays(saved):
    before = saved.read_bytes()
    with pytest.raises(rf.InputError, match="cannot hold a range"):
        fitted(pd.DataFrame(VALUES).assign(odd=[range(1)] * 3)).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_private_file_stays_private_while_it_is_replaced(saved):
    saved.chmod(0o600)
    with replacing(saved) as draft:
        draft.write_text("secret")
        assert draft.stat().st_mode & 0o777 == 0o600
    assert (saved.stat().st_mode & 0o777, saved.read_text()) == (0o600, "secret")


def test_a_file_cut_anywhere_is_refused(saved):
    content = saved.read_bytes()
    for size in range(0, len(content), 97):
        saved.write_bytes(content[:size])
        with pytest.raises(rf.InputError, match="truncated" if size else "not a rankfill fit"):
            rf.load(saved)


def test_a_changed_number_is_noticed(saved):
    saved.write_bytes(saved.read_bytes().replace(VALUES.tobytes(), (VALUES + 1).tobytes()))
    with pytest.raises(rf.InputError, match="damaged"):
        rf.load(saved)


def test_foreign_and_absent_files_are_refused(tmp_path):
    np.savez(tmp_path / "arrays.npz", VALUES)
    pd.to_pickle(VALUES, tmp_path / "pickle")
    for name in ("arrays.npz", "pickle"):
        with pytest.raises(rf.InputError, match="is not a rankfill fit"):
            rf.load(tmp_path / name)
    with pytest.raises(rf.InputError, match="no file"):
        rf.load(tmp_path / "absent")


def test_a_newer_file_asks_for_an_upgrade(saved):
    newer = json.dumps({"kind": "rankfill fit", "version": storage.FORMAT.version + 1})
    with pytest.raises(rf.InputError, match=r"newer.*Upgrade"):
        rf.load(rewritten(saved, "header.json", lambda header: newer))


def test_a_class_outside_the_registry_is_never_built(saved):
    foreign = rewritten(saved, "tree.json", lambda tree: tree.replace(b'"Axis"', b'"pathlib:Path"'))
    with pytest.raises(rf.InputError, match="damaged"):
        rf.load(foreign)


def test_every_registered_name_leads_to_a_class():
    assert all(isinstance(storage._registered(name), type) for name in storage.REGISTRY)
