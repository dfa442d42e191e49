"""Intervals where scattered holes would flatter them: gaps, limits, regressions and photographs.

python -m benchmarks.intervals DATA_FOLDER [--only STUDY ...]
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.impute import KNNImputer

import rankfill as rf
from benchmarks.sets import table_split
from benchmarks.tables import Table


def report(label, splits, **options):
    scores = []
    for data in splits:
        fit = rf.fit(data.training, workers=1, **options)
        ends = fit.interval(data.rows, data.cols)
        filled = fit.completed()[data.rows, data.cols]
        scores.append(
            (
                data.coverage(*ends),
                data.rmse(filled),
                fit.diagnostics.converged,
                len(fit.warnings) > 0,
            )
        )
    coverage, rmse, converged, warned = np.mean(scores, axis=0)
    print(
        f"{label}: coverage {coverage:.1%}, RMSE {rmse:.3f}, "
        f"converged {converged:.0%}, warned {warned:.0%}",
        flush=True,
    )


def runs(folder):
    """A fifth of each series hidden, in runs of 24 steps."""
    for name in ("birmingham", "hangzhou"):
        values = np.load(folder / f"{name}.npz")["values"]
        chosen = np.random.default_rng(0).random((len(values) // 24 + 1, values.shape[1])) < 0.2
        hidden = np.repeat(chosen, 24, axis=0)[: len(values)] & ~np.isnan(values)
        report(f"{name}, runs of 24", [table_split(values, hidden)])


def blocks(folder):
    values, splits = np.load(folder / "cigar.npz")["values"], []
    for seed in range(20):
        hidden = np.zeros(values.shape, bool)
        hidden[np.random.default_rng(seed).choice(len(values), 10, replace=False), -10:] = True
        splits.append(table_split(values, hidden))
    report("cigar, last ten years of ten states", splits)


def censored(folder):
    """The lowest fifth of each column hidden."""
    for name in ("tissue", "breast_cancer", "wine"):
        values = np.load(folder / f"{name}.npz")["values"]
        limits = np.quantile(values, 0.2, axis=0)
        data = table_split(values, values < limits)
        report(f"{name}, lowest fifth, with below=", [data], below=limits)
        report(f"{name}, lowest fifth, without", [data])


def pooled(_, repeats=200, count=200):
    """y on four correlated covariates, two of them missing more often where y is high."""
    truth, covered = np.array([1.0, 0.5, -0.5, 0.3, 0.0]), []
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        x = rng.multivariate_normal(np.zeros(4), 0.5 + 0.5 * np.eye(4), count)
        y = truth[0] + x @ truth[1:] + rng.normal(size=count)
        x[:, :2][rng.random((count, 2)) < 1 / (1 + np.exp(2 - y[:, None]))] = np.nan
        estimates, variances = [], []
        for table in rf.fit(np.column_stack([y, x]), workers=1, seed=seed).imputations(20):
            design = np.column_stack([np.ones(count), table[:, 1:]])
            slopes, squares = np.linalg.lstsq(design, y)[:2]
            estimates.append(slopes)
            variances.append(squares / (count - 5) * np.diag(np.linalg.inv(design.T @ design)))
        lower, upper = rf.pool(estimates, variances, df=count - 5).interval(0.95)
        covered.append((lower <= truth) & (truth <= upper))
    print(
        "pooled 95% intervals cover each coefficient:", *(f"{c:.1%}" for c in np.mean(covered, 0))
    )


def photos(folder):
    file = np.load(folder / "photos.npz")
    for label, masks in (("half observed", file["seen"]), ("fully observed", file["seen"] | True)):
        scores = []
        for clean, noisy, seen in zip(file["clean"], file["noisy"], masks, strict=True):
            fit = rf.fit(np.where(seen, noisy, np.nan), noise=0.1, workers=1)
            lower, upper = fit.interval(level=0.95, of="signal")
            rmse = np.sqrt(np.mean((fit.denoised() - clean) ** 2))
            scores.append((rmse, np.mean((lower <= clean) & (clean <= upper))))
        rmse, coverage = np.mean(scores, axis=0)
        print(f"photographs, {label}: RMSE {rmse:.4f}, 95% signal coverage {coverage:.1%}")


def plasma(folder):
    """Few samples of many peptides, either way round, beside column means and `KNNImputer`."""
    file = np.load(folder / "plasma.npz")
    for count in (8, 12, len(file["values"])):
        values, test = file["values"][:count].astype(float), file["test"][:count]
        kept = (~np.isnan(values) & ~test).any(axis=0)
        values, test = values[:, kept], test[:, kept]
        training = np.where(test, np.nan, values)
        peers = np.nanmean(training, axis=0), KNNImputer().fit_transform(training)
        errors = (np.sqrt(np.mean((fill - values)[test] ** 2)) for fill in peers)
        print("plasma, {} rows: column means {:.3f}, KNNImputer {:.3f}".format(count, *errors))
        for label, turn in (("  as it is", np.asarray), ("  transposed", np.transpose)):
            report(label, [replace(table_split(turn(values), turn(test)), unit=1.0)])


def probabilities(folder):
    """Stated probabilities of every level of the hidden labels, in ten bins, against the truth."""
    for path in sorted((folder / "tables").glob("*.npz")):
        table = Table.load(path)
        if table.numeric.all():
            continue
        fit, stated, actual = rf.fit(table.frame(), missing=(), workers=1), [], []
        for j in np.flatnonzero(~table.numeric):
            column, hidden = table.columns[j], table.test[:, j]
            own = fit.probabilities(column["name"])[hidden]
            truth = np.array(column["levels"], object)[table.values[hidden, j].astype(int)]
            stated.append(own.to_numpy().ravel())
            actual.append((truth[:, None] == own.columns.to_numpy(object)).ravel())
        stated, actual = np.concatenate(stated), np.concatenate(actual)
        bins = (10 * stated).astype(int).clip(max=9)
        gaps = np.bincount(bins, actual - stated)
        worst = np.abs(gaps / np.sqrt(np.bincount(bins, stated * (1 - stated)) + 1e-9)).max()
        print(
            f"{path.stem}: calibration error {np.abs(gaps).sum() / len(bins):.4f}, "
            f"worst bin {worst:.1f} standard errors",
            flush=True,
        )


def main():
    studies = {
        study.__name__: study
        for study in (runs, blocks, censored, plasma, probabilities, pooled, photos)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=studies, default=list(studies))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rf.FitWarning)
    for name in arguments.only:
        studies[name](arguments.folder)


if __name__ == "__main__":
    main()
