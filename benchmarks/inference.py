"""Do pooled estimates and their 95% intervals match those of the same analysis with no holes?

python -m benchmarks.inference NHANES.npz [--studies ...] [--repeats 500] [--rscript RSCRIPT]

Each study draws 500 rows, hides cells at random given the observed ones, and pools ten imputations
by Rubin's rules. "Shift" is the mean move of the estimate from the one with no holes, over the
latter's standard error. `--rscript` adds mice's pmm and cart, for `--peer-repeats` repeats. The
study "long" runs only if it is named, and has `--rows` rows.
"""

import argparse
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import rankfill as rf
from benchmarks.tables import Table, as_numbers, impute_in_r

ROWS, IMPUTATIONS = 500, 10


@dataclass
class Study:
    sample: object
    """From a generator to (rows, columns) values and the chance that each is hidden."""
    kinds: list
    analysis: object
    """From a table to estimates and their variances."""
    names: list
    truth: np.ndarray


def linear(y, *terms):
    """Slopes, and their HC3 variances."""
    design = np.column_stack([np.ones(len(y)), *terms])
    solver = np.linalg.pinv(design)
    residuals = (y - design @ (solver @ y)) / (1 - np.einsum("ik,ki->i", design, solver))
    return (solver @ y)[1:], (solver**2 @ residuals**2)[1:]


def logistic(y, *terms):
    design, slopes = np.column_stack([np.ones(len(y)), *terms]), np.zeros(1 + len(terms))
    for _ in range(12):
        chances = expit(design @ slopes)
        covariance = np.linalg.inv(design.T * (chances * (1 - chances)) @ design)
        slopes += covariance @ design.T @ (y - chances)
    return slopes[1:], np.diag(covariance)[1:]


def nhanes(path):
    """Four regressions on the survey's complete rows, with a square and an interaction."""
    table = Table.load(path)
    names = ["Age", "Gender", "BMI", "BPSysAve", "TotChol", "DirectChol", "Diabetes"]
    names += ["PhysActive", "Poverty"]
    found = [[column["name"] for column in table.columns].index(name) for name in names]
    population = table.values[:, found]
    population = population[~np.isnan(population).any(axis=1)]
    centres, spreads = population.mean(axis=0), population.std(axis=0)

    def sample(rng):
        values = population[rng.choice(len(population), ROWS, replace=False)]
        age, _, _, pressure = ((values - centres) / spreads)[:, :4].T
        odds = -1.3 + 1.0 * values[:, 6] + 0.5 * pressure + 0.4 * age
        return values, np.outer(expit(odds), np.isin(np.arange(9), [2, 4, 5, 7]))

    def analysis(values):
        age, _, bmi, pressure, total, hdl = ((values - centres) / spreads)[:, :6].T
        sex, diabetes, active = values[:, [1, 6, 7]].T
        fits = (
            logistic(diabetes, age, bmi, active, hdl),
            linear(pressure, age, sex, age * sex, bmi),
            linear(total, age, age**2),
            linear(hdl, bmi, sex),
        )
        return np.concatenate(fits, axis=1)

    labels = [f"diabetes ~ {term}" for term in ("age", "BMI", "activity", "HDL")]
    labels += [f"pressure ~ {term}" for term in ("age", "sex", "age × sex", "BMI")]
    labels += ["cholesterol ~ age", "cholesterol ~ age²", "HDL ~ BMI", "HDL ~ sex"]
    kinds = [table.columns[place]["kind"] for place in found]
    return Study(sample, kinds, analysis, labels, analysis(population)[0])


def mean_of(outcome, kind, name):
    """The mean of an outcome that depends on four covariates, as its holes do."""

    def sample(rng, rows=ROWS):
        x = (rng.normal(size=(rows, 4)) + rng.normal(size=(rows, 1))) / np.sqrt(2)
        chances = np.outer(expit(-1.1 + 0.8 * x[:, 0]), np.arange(5) == 4)
        return np.c_[x, outcome(rng, 0.7 * x[:, 0] + 0.4 * x[:, 1])], chances

    def analysis(values):
        return np.array([[values[:, 4].mean()], [values[:, 4].var(ddof=1) / len(values)]])

    truth = analysis(sample(np.random.default_rng(0), 2_000_000)[0])[0]
    return Study(sample, ["numeric"] * 4 + [kind], analysis, [name], truth)


def intraclass():
    """Fisher's z of the intraclass correlation, 0.3, in 50 groups of ten."""
    groups, size = 50, 10

    def sample(rng):
        group, x = np.repeat(np.arange(groups), size), rng.normal(size=(ROWS, 2))
        y = np.sqrt(0.3) * rng.normal(size=groups)[group] + 0.5 * x[:, 0]
        y += np.sqrt(0.45) * rng.normal(size=ROWS)
        return np.c_[group, x, y], np.outer(expit(-1.1 + 0.8 * x[:, 0]), np.arange(4) == 3)

    def analysis(values):
        y = values[:, 3].reshape(groups, size)
        ratio = size * y.mean(axis=1).var(ddof=1) / y.var(axis=1, ddof=1).mean()
        return np.array([[np.log(ratio) / 2], [(1 / (groups - 1) + 1 / (ROWS - groups)) / 2]])

    truth = np.log([1 + size * 0.3 / 0.7]) / 2
    return Study(sample, ["nominal"] + ["numeric"] * 3, analysis, ["intraclass correlation"], truth)


def long_table(rows):
    """Five curved, skewed or discrete columns: their means, and their products with a cause of
    their holes and with each other."""

    def sample(rng, rows=rows):
        a, b, *noise = rng.normal(size=(5, rows))
        wave = np.cos(2 * a) + 0.4 * a * b + (0.5 + 0.2 * np.abs(a)) * noise[0]
        skewed = np.exp(0.3 * (wave + b) + 0.4 * noise[1])
        event = rng.random(rows) < expit(a + np.abs(b) - 2)
        cost = (rng.random(rows) < expit(b)) * rng.lognormal(0.3 * a, 0.6)
        grade = np.digitize(np.abs(a) + event + noise[2], [0, 1, 2])
        chances = np.outer(expit(0.8 * a - 1.1), np.arange(7) >= 2)
        return np.c_[a, b, wave, skewed, event, cost, grade], chances

    def analysis(values):
        own = values[:, 2:]
        terms = np.hstack([own, own * values[:, :1], own * np.roll(own, 1, axis=1)])
        return np.array([terms.mean(axis=0), terms.var(axis=0) / len(terms)])

    columns, rng = ["wave", "skewed", "event", "cost", "grade"], np.random.default_rng(1000)
    truth = np.mean([analysis(sample(rng, 10**6)[0])[0] for _ in range(10)], axis=0)
    names = [name + factor for factor in ("", " × a", " × the one before") for name in columns]
    return Study(sample, ["numeric"] * 7, analysis, names, truth)


def rare_event(rng, risk):
    return rng.random(len(risk)) < expit(risk - 3.35)


def spending(rng, need):
    return (rng.random(len(need)) < expit(need - 0.5)) * rng.lognormal(5 + 0.3 * need, 0.7)


def impute(table, kinds, seed):
    """Labels are given as a user would give them, with no `types=`."""
    frame = pd.DataFrame(table).add_prefix("x")
    for name in frame.columns[np.array(kinds) != "numeric"]:
        codes = frame[name].fillna(-1).astype(int)
        frame[name] = pd.Categorical.from_codes(codes, [f"v{k}" for k in range(codes.max() + 1)])
    fit = rf.fit(frame, workers=1, seed=seed, progress=False)
    return [as_numbers(copy) for copy in fit.imputations(IMPUTATIONS)]


def report(study, samples, imputed):
    """Coverage in per cent, shifts and relative widths, for as many repeats as were imputed."""
    complete = np.array([study.analysis(values) for values, _ in samples[: len(imputed)]])
    estimates, covered, widths = [], [], []
    for copies in imputed:
        pooled = rf.pool(*np.stack([study.analysis(copy) for copy in copies], axis=1))
        lower, upper = pooled.interval(0.95)
        estimates.append(pooled.estimate)
        widths.append(upper - lower)
        covered.append((lower <= study.truth) & (study.truth <= upper))
    errors = np.sqrt(complete[:, 1])
    return {
        "no holes": 100 * (np.abs(complete[:, 0] - study.truth) <= 1.96 * errors).mean(axis=0),
        "coverage": 100 * np.mean(covered, axis=0),
        "shift": (estimates - complete[:, 0]).mean(axis=0) / errors.mean(axis=0),
        "width": np.mean(widths, axis=0) / (2 * 1.96 * errors.mean(axis=0)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nhanes", type=Path)
    parser.add_argument("--studies", nargs="+")
    parser.add_argument("--repeats", type=int, default=500)
    parser.add_argument("--peer-repeats", type=int, default=100)
    parser.add_argument("--rows", type=int, default=60_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rscript")
    arguments = parser.parse_args()
    studies = {
        "nhanes": partial(nhanes, arguments.nhanes),
        "prevalence": partial(mean_of, rare_event, "nominal", "prevalence of 5%"),
        "spending": partial(mean_of, spending, "numeric", "semicontinuous mean"),
        "intraclass": intraclass,
    }
    named = studies | {"long": partial(long_table, arguments.rows)}
    for name in arguments.studies or studies:
        study, rng = named[name](), np.random.default_rng(arguments.seed)
        samples = []
        for _ in range(max(arguments.repeats, arguments.peer_repeats * bool(arguments.rscript))):
            values, chances = study.sample(rng)
            samples.append((values, np.where(rng.random(values.shape) < chances, np.nan, values)))
        tables, started, results = (
            np.array([table for _, table in samples]),
            time.process_time(),
            {},
        )
        if arguments.repeats:
            imputed = [impute(tables[k], study.kinds, k) for k in range(arguments.repeats)]
            results[f"rankfill, {time.process_time() - started:.0f} s"] = imputed
        for method in ("pmm", "cart") if arguments.rscript else ():
            job = tables[: arguments.peer_repeats], study.kinds, IMPUTATIONS
            imputed, seconds = impute_in_r(arguments.rscript, method, *job)
            results[f"{method}, {seconds:.0f} s"] = imputed
        parts = {who: pd.DataFrame(report(study, samples, own)) for who, own in results.items()}
        print(pd.concat(parts, axis=1).set_axis(study.names).round(2).to_string(), flush=True)


if __name__ == "__main__":
    main()
