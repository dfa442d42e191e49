"""Whether the imputations of a million rows are unbiased, and no more variable than they need be.

python -m benchmarks.tall [--rows COUNT] [--seeds COUNT]

Eight normal columns lose 30% of their cells at random given the first. A ninth is observed in a
thousandth of the rows, and a tenth has a level as rare.
"""

import argparse

import numpy as np
from scipy import stats

import rankfill as rf

COPIES = 10
COVARIANCE = 0.6 ** np.abs(np.subtract.outer(np.arange(8), np.arange(8)))


def simulated(rng, count):
    normal = rng.multivariate_normal(np.zeros(8), COVARIANCE, count)
    thin, rare = 0.7 * normal[:, [2, 5]].T + 0.7 * rng.normal(size=(2, count))
    whole = np.column_stack([normal, thin, rare > np.quantile(rare, 0.999)])
    hidden = rng.random(whole.shape) < 0.6 * stats.norm.cdf(whole[:, :1])
    hidden[:, 0], hidden[:, 8] = False, rng.random(count) > 0.001
    return whole, np.where(hidden, np.nan, whole)


def estimates(table):
    """The means and second moments of the eight, and then those that involve the other two."""
    table = np.column_stack([np.ones(len(table)), table])
    moments, (rows, cols) = table.T @ table / len(table), np.triu_indices(9)
    return np.r_[moments[rows, cols][cols > 1], moments[[0, 3, 0, 6], [9, 9, 10, 10]]]


def least_variances(data):
    """Between imputations of the means of columns 1 to 7, if the eight's own law were known."""
    patterns, counts = np.unique(np.isnan(data[:, :8]) @ 2 ** np.arange(8), return_counts=True)
    precision, total = np.linalg.inv(COVARIANCE), np.zeros(8)
    for holes, count in zip(patterns[:, None] >> np.arange(8) & 1 > 0, counts, strict=True):
        total[holes] += count * np.diag(np.linalg.inv(precision[np.ix_(holes, holes)]))
    return total[1:] / len(data) ** 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, default=3)
    options, limit = parser.parse_args(), stats.t.ppf(0.975, COPIES - 1)
    for seed in range(options.seeds):
        whole, data = simulated(np.random.default_rng(seed), options.rows)
        fit = rf.fit(data, seed=seed)
        found = np.array([estimates(each) for each in fit.imputations(COPIES)])
        between = found.var(axis=0, ddof=1)
        scores = (found.mean(axis=0) - estimates(whole)) / np.sqrt(between * (1 + 1 / COPIES))
        print(
            f"{np.mean(np.abs(scores[:-4]) < limit):.0%} of 95% intervals hold the estimate",
            f"without holes, {np.sqrt(np.mean(scores[:-4] ** 2)):.2f} errors off;",
            f"{np.mean(between[:7] / least_variances(data)):.2f} times the least variance;",
            f"thin and rare off by {scores[-4:].round(1)};",
            fit.inference.findings.get("trees", "no trees"),
            flush=True,
        )


if __name__ == "__main__":
    main()
