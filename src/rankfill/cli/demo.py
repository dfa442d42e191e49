"""`rankfill demo`."""

import numpy as np
import polars as pl
from sklearn.datasets import load_breast_cancer

import rankfill
from rankfill.cli.evaluation import describe_scores
from rankfill.cli.terminal import Summary

_NUMBERS, _LABELS = 4, 2


def run_demo(seed: int) -> Summary:
    source = load_breast_cancer()
    table = pl.DataFrame(source.data, source.feature_names.tolist(), orient="row")
    table = table.with_columns(diagnosis=pl.Series(source.target_names[source.target]))
    result = rankfill.evaluate(table, fraction=0.2, seed=seed)
    fit, last = result.fit, table.width - 1
    summary = Summary(
        f"Hid {result.count:,} cells of the Wisconsin breast cancer table ({table.height} tumours "
        f"by {last} measurements and a diagnosis) and filled them"
    )
    describe_scores(summary, result)

    examples, numbers = [], np.flatnonzero(result.cols != last)
    for at in numbers[:: len(numbers) // _NUMBERS + 1]:
        row, column = int(result.rows[at]), int(result.cols[at])
        lower, upper = fit.interval(row, column)
        examples.append(
            f"tumour {row + 1}, {table.columns[column]}: {result.predicted[at]:.4g} ({lower:.4g} "
            f"to {upper:.4g}), truly {result.actual[at]:.4g}"
        )
    rows, chances = result.rows[result.cols == last], fit.probabilities(last)
    labels = table["diagnosis"].unique().sort()
    for row in rows[:: len(rows) // _LABELS + 1].tolist():
        examples.append(
            f"tumour {row + 1}, diagnosis: {labels[int(chances[row].argmax())]} (probability "
            f"{chances[row].max():.2f}), truly {table[row, last]}"
        )
    summary.lines += [("" if at else "for example", text) for at, text in enumerate(examples)]
    summary.lines.append(("your own file", "rankfill complete data.csv -o filled.csv"))
    summary.warnings += fit.warnings
    return summary
