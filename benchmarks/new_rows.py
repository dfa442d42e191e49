"""`LowRankImputer` on rows that it has not seen: beside `rf.fit`, and in a pipeline.

python -m benchmarks.new_rows FOLDER [--tables ...] [--only fills pipelines]

The folder is that of `benchmarks.tables`, whose rows are shuffled. The imputer learns from four
fifths of them, and `rf.fit` from all. Both are scored on the test cells of the last fifth.
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rankfill as rf
from benchmarks.tables import Table, as_numbers

OUTCOMES = {"adult": "income", "credit_data": "Status", "nhanes": "Diabetes"}


def fills(table):
    frame, split = table.frame(), len(table.values) * 4 // 5
    new = replace(table, values=table.values[split:], test=table.test[split:])
    imputer = rf.LowRankImputer(missing_values=()).fit(frame[:split])
    whole = rf.fit(frame, missing=(), workers=1, progress=False).completed()[split:]
    ours = imputer.transform(frame[split:])
    ratios = np.divide(*(new.errors(as_numbers(pd.DataFrame(each))) for each in (ours, whole)))
    copies = np.array([as_numbers(pd.DataFrame(c)) for c in imputer.sample(frame[split:], 19)])
    scores = *ratios, new.calibration(copies)[0]
    return dict(zip(["rmse ÷ fit", "wrong ÷ fit", "90% PIT"], scores, strict=True))


def by_type(numbers, labels):
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (labels, make_column_selector(dtype_exclude="number")),
    )


def pipelines(frame, outcome):
    """A logistic regression's AUC and log loss over three folds, after each imputer."""
    frame = frame[frame[outcome].notna()]
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    simple = by_type(
        make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
        make_pipeline(SimpleImputer(strategy="most_frequent", add_indicator=True), encoder),
    )
    ours = rf.LowRankImputer(add_indicator=True, missing_values=())
    steps = {"rankfill": [ours, by_type(StandardScaler(), encoder)], "simple": [simple]}
    scores = {}
    for name, own in steps.items():
        pipeline = make_pipeline(*own, LogisticRegression(max_iter=1000))
        given = frame.drop(columns=outcome), frame[outcome].cat.codes
        found = cross_validate(pipeline, *given, cv=3, scoring=["roc_auc", "neg_log_loss"])
        scores[f"{name} AUC"] = found["test_roc_auc"].mean()
        scores[f"{name} log loss"] = -found["test_neg_log_loss"].mean()
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--only", nargs="+", default=["fills", "pipelines"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    names = arguments.tables or sorted(path.stem for path in arguments.folder.glob("*.npz"))
    tables = {name: Table.load(arguments.folder / f"{name}.npz") for name in names}
    if "fills" in arguments.only:
        scores = pd.DataFrame({name: fills(table) for name, table in tables.items()}).T
        scores.loc["geometric mean"] = np.exp(np.log(scores).mean())
        print(scores.round(3).to_string(), flush=True)
    if "pipelines" in arguments.only:
        scores = {
            (name, holes): pipelines(replace(table, test=test).frame(), OUTCOMES[name])
            for name, table in tables.items()
            for holes, test in (("own", 0 * table.test), ("a fifth more", table.test))
            if name in OUTCOMES
        }
        print(pd.DataFrame(scores).T.round(4).to_string())


if __name__ == "__main__":
    main()
