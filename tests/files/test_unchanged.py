"""In each table format, all but the holes comes back as another library reads it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.io import mmread, mmwrite
from scipy.sparse import coo_array

READ_EXCEL = partial(pd.read_excel, engine="openpyxl")
FORMATS = {
    "csv": (lambda frame, path: frame.to_csv(path, index=False), pd.read_csv),
    "tsv.gz": (lambda frame, path: frame.to_csv(path, sep="\t", index=False), pd.read_table),
    "xlsx": (lambda frame, path: frame.to_excel(path, index=False), READ_EXCEL),
    "parquet": (lambda frame, path: frame.to_parquet(path), pd.read_parquet),
    "dta": (
        lambda frame, path: frame.to_stata(path, write_index=False, version=118),
        pd.read_stata,
    ),
    "sav": (
        lambda frame, path: pytest.importorskip("pyreadstat").write_sav(frame, path),
        pd.read_spss,
    ),
}


def random_table(rng):
    rows = rng.integers(20, 40)
    makers = [
        lambda: rng.normal(size=rows) * 10.0 ** rng.integers(-8, 8),
        lambda: rng.integers(-50, 50, rows).astype(float),
        lambda: rng.choice(["Zoë", 'a "b"', "c, d;", "e\nf"], rows),
        lambda: [f"note {at}" for at in range(rows)],
        lambda: pd.date_range("2020-02-27", periods=rows).astype(str),
    ]
    frame = pd.DataFrame({f"v{at}": makers[k]() for at, k in enumerate(rng.integers(5, size=6))})
    return frame.mask(rng.random(frame.shape) < 0.1).assign(last=rng.normal(size=rows))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("suffix", FORMATS)
def test_tables(read, filled, tmp_path, suffix, seed):
    if suffix == "dta":
        pytest.importorskip("pyreadstat")
    save, load = FORMATS[suffix]
    save(random_table(np.random.default_rng(seed)), path := tmp_path / f"in.{suffix}")
    document = read(path)
    before, after = (load(at).replace("", np.nan) for at in (path, filled(document, f"o.{suffix}")))
    modelled = document.reading.modelled
    assert after[modelled].notna().all(axis=None)
    after[modelled] = after[modelled].mask(before[modelled].isna())
    pd.testing.assert_frame_equal(after, before, check_exact=True)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("suffix", ["npy", "mtx"])
def test_matrices(read, filled, tmp_path, suffix, seed):
    rng, path = np.random.default_rng(seed), tmp_path / f"in.{suffix}"
    matrix = rng.normal(size=rng.integers(4, 9, 2)) * 10.0 ** rng.integers(-20, 20)
    holes = rng.random(matrix.shape) < 0.3
    if suffix == "npy":
        np.save(path, np.where(holes, np.nan, matrix))
    else:
        mmwrite(path, coo_array(matrix * ~holes))
    out = filled(read(path))
    back = np.load(out) if suffix == "npy" else mmread(out).toarray()
    np.testing.assert_array_equal(back, np.where(holes, 7.5, matrix))
