import datetime

import numpy as np
import pandas as pd
import pytest

from rankfill import InputError

pyreadstat = pytest.importorskip("pyreadstat")

LABELS = {"mood": {1: "sad", 2: "fine", 5: "glad"}, "trust": {0: "none", 10: "full"}}
TITLES = {"mood": "How are you?", "trust": "Trust", "age": "Age", "name": "Name", "born": "Born"}


def people(refused):
    return pd.DataFrame(
        {
            "mood": [1.0, 5.0, refused, 2.0] * 3,
            "trust": [0, 4, 10, np.nan] * 3,
            "age": [refused, *np.arange(20.5, 31).tolist()],
            "name": [f"p{at}" for at in range(12)],
            "born": [datetime.date(1990, 1, 1 + 2 * at) for at in range(12)],
        }
    )


@pytest.fixture(params=["in.sav", "in.zsav", "in.dta"])
def survey(request, tmp_path):
    path = tmp_path / request.param
    about = {"file_label": "Poll", "column_labels": TITLES, "variable_value_labels": LABELS}
    if path.suffix == ".dta":
        codes = {"mood": ["a"], "age": ["a"]}
        pyreadstat.write_dta(people("a"), path, missing_user_values=codes, **about)
    else:
        about |= {"missing_ranges": {"mood": [-9], "age": [-9]}, "compress": "z" in path.suffix}
        pyreadstat.write_sav(people(-9), path, variable_measure={"mood": "ordinal"}, **about)
    return path


def load(path):
    return getattr(pyreadstat, f"read_{path.suffix[-3:]}")(path, user_missing=True)


def test_labelled_codes_are_categories_and_missing_codes_are_holes(read, survey):
    document = read(survey)
    assert document.reading.modelled == ["mood", "trust", "age"]
    assert document.observations.column_counts.tolist() == [9, 9, 11]
    assert set(document.layout.role(0).labels) == {"sad", "fine", "glad"}
    assert document.layout.role(0).kind == ("nominal" if survey.suffix == ".dta" else "ordinal")
    assert read(survey, types=("mood=continuous",)).observations.dense()[1, 0] == 5


def test_all_but_the_holes_comes_back(read, filled, survey):
    document = read(survey, exclude=("age",), types=("mood=ordinal",))
    (before, old), (after, new) = load(survey), load(filled(document))
    assert after.mood.tolist() == [1, 5, 5, 2] * 3
    assert after.trust.tolist() == [0, 4, 10, 7.5] * 3
    pd.testing.assert_frame_equal(after.iloc[:, 2:], before.iloc[:, 2:])
    for name in ("file_label", "column_labels", "variable_value_labels", "missing_ranges"):
        assert getattr(new, name) == getattr(old, name)
    assert new.variable_measure == old.variable_measure


def test_another_format_gets_the_labels(read, filled, survey):
    lines = filled(read(survey, types=("mood=ordinal",)), "out.csv").read_text().splitlines()
    assert lines[3] == "glad,10.0,21.5,p2,1990-01-05"


def test_a_sas_transport_file(read, filled, tmp_path):
    pyreadstat.write_xport(people(np.nan), path := tmp_path / "in.xpt", column_labels=TITLES)
    (before, _), (after, about) = map(pyreadstat.read_xport, (path, filled(read(path))))
    pd.testing.assert_frame_equal(after, before.fillna(7.5))
    assert about.column_names_to_labels == TITLES


@pytest.mark.parametrize("name", ["in.sav", "in.dta", "in.sas7bdat", "in.xpt", "in.por"])
def test_a_damaged_file_is_refused(read, name):
    with pytest.raises(InputError, match="cannot be read"):
        read("a,b\n1,2\n", name)


def test_columns_without_any_value_come_back(read, filled, tmp_path):
    frame = pd.DataFrame({"x": [1.5, np.nan, 3], "blank": np.nan, "skipped": ["a", "a", 1.0]})
    pyreadstat.write_dta(frame, path := tmp_path / "in.dta", missing_user_values={"skipped": ["a"]})
    one = np.float64(1).tobytes()  # pyreadstat cannot write a column of missing codes alone.
    head, _, tail = path.read_bytes().rpartition(one)
    path.write_bytes(head + bytes.fromhex("000000000001e07f") + tail)
    (before, _), (after, about) = map(load, (path, filled(read(path))))
    assert "string" not in about.readstat_variable_types.values()
    assert before.skipped.tolist() == ["a"] * 3
    pd.testing.assert_frame_equal(after, before.fillna({"x": 7.5}))
