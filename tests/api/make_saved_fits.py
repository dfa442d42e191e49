"""Writes the saved fits that every later version must still read, with their answers.

Run `python tests/api/make_saved_fits.py` when the format version changes. It writes the folder of
the current version and leaves those of older ones alone.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import rankfill as rf
from rankfill.api.storage import FORMAT
from rankfill.estimates.base import Posterior

SAVED = Path(__file__).parent / "saved"


def small_fits():
    """One for each model, and between them every container."""
    rng = np.random.default_rng(0)
    whole = np.outer(rng.normal(size=12), rng.normal(size=5)) + 0.1 * rng.normal(size=(12, 5))
    holed = np.where(rng.random(whole.shape) < 0.8, whole, np.nan)
    rows, cols = np.nonzero(~np.isnan(holed))
    names = list("abcde")
    frame = pd.DataFrame(holed, pd.date_range("2020", periods=12), names).assign(site="north")
    frame = frame.assign(a=np.exp(frame["a"]), b=1000 * frame["b"], c=frame["c"].round())
    triplets = rf.Cells(rows, np.array(names)[cols], holed[rows, cols])
    cases = {
        "adaptive": (frame, rf.Adaptive(), {"below": {"a": 0.1}}),
        "nuclear_norm": (holed, rf.NuclearNorm(rf.GammaPrior(2, 1)), {"noise": 0.1}),
        "normal_product": (triplets, rf.NormalProduct(rank=2), {"noise": 0.1}),
        "soft_impute": (
            pl.from_numpy(holed, names).with_columns(t=pl.lit("x")),
            rf.SoftImpute(),
            {},
        ),
        "shrinkage": (np.ma.array(whole), rf.Shrinkage(), {}),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rf.FitWarning)  # Six draws keep the files small.
        for name, (data, model, options) in cases.items():
            length = {"draws": 6, "warmup": 20} if name not in ("soft_impute", "shrinkage") else {}
            yield name, rf.fit(data, model, **options, **length)


def further_fits():
    """The other laws of the default model: for a mixed table, for series and for a picture."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 120)
    table = pd.DataFrame({"x": x, "y": x**2 + 0.1 * rng.normal(size=120), "flag": 1.0 * (x > 0)})
    table = table.assign(
        cost=np.exp(x) * (rng.random(120) < 0.5), kind=rng.choice(list("abc"), 120)
    )
    hours = pd.date_range("2020", periods=96, freq="h")
    waves = np.sin(2 * np.pi * (np.arange(96)[:, None] + [0, 2]) / 24)
    series = pd.DataFrame(waves + 0.1 * rng.normal(size=(96, 2)), hours)
    picture = np.add.outer(np.arange(16.0), np.arange(16.0) // 4)[..., None]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rf.FitWarning)
        for name, data in (("table", table), ("series", series)):
            yield name, rf.fit(data.mask(rng.random(data.shape) < 0.1), draws=4, warmup=20)
        yield "picture", rf.fit(np.where(rng.random(picture.shape) < 0.2, np.nan, picture))


def outline(fit):
    """The fills and the intervals of the numbers."""
    parts = (fit.completed(), *fit.interval())
    numbers = (
        part.select_dtypes(float) if isinstance(part, pd.DataFrame) else part for part in parts
    )
    return np.concatenate([np.ravel(part) for part in numbers])


def answers(fit):
    """All that a fit says about its cells, as one array."""
    rows, cols = (
        np.arange(size) if labels is None else labels
        for size, labels in zip(fit.shape, (fit.row_labels, fit.column_labels), strict=True)
    )
    cells = (rows[:, None], cols)
    parts = [fit.predict(*cells), fit.noise]
    if isinstance(fit.inference.estimate, Posterior):
        parts += [fit.interval(*cells), fit.std(*cells, of="signal"), fit.sample(*cells)]
    return np.concatenate([np.ravel(part) for part in parts])


if __name__ == "__main__":
    folder = SAVED / f"format{FORMAT.version}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, fit in small_fits():
        fit.save(folder / f"{name}.rankfill")
        np.save(folder / f"{name}.npy", answers(fit))
    (folder / "default").mkdir(exist_ok=True)
    for name, fit in further_fits():
        fit.save(folder / "default" / f"{name}.rankfill")
        np.save(folder / "default" / f"{name}.npy", outline(fit))
