from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toys import offset_table

import rankfill as rf
from rankfill.cli import main


@pytest.fixture
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    users = ["=1+1", "Lee, Ann", *(f"u{at}" for at in range(28))]
    fit = rf.fit(
        pd.DataFrame(offset_table(observed=0.6)[0], users, list("abcdefgh")), rf.SoftImpute()
    )
    fit.save("fit")
    return fit


def test_top_lists_what_the_fit_does(fit):
    assert main(["top", "fit", "--count", "2", "-o", "best.csv"]) == 0
    written, expected = pd.read_csv("best.csv"), fit.top(count=2)
    assert list(written) == ["row", "column", "prediction"]
    assert written["row"].tolist() == expected["row"].replace("=1+1", "'=1+1").tolist()
    assert written["column"].tolist() == expected["column"].tolist()
    np.testing.assert_allclose(written["prediction"], expected["prediction"])


def test_rows_are_chosen_by_label(fit, capfd):
    assert main(["top", "fit", "--rows", "Lee, Ann", "--rows", "u3,u1", "--count", "1"]) == 0
    lines = capfd.readouterr().out.splitlines()
    assert [line.rsplit(",", 2)[0] for line in lines] == ["row", '"Lee, Ann"', "u3", "u1"]
    assert main(["top", "fit", "--rows", "u99", "-o", "best.csv"]) == 2
    assert "no row 'u99'" in capfd.readouterr().err
    assert not Path("best.csv").exists()
