"""`rankfill demo`."""

from sklearn.datasets import load_breast_cancer

import rankfill
from rankfill.cli.evaluation import describe_scores
from rankfill.cli.terminal import Summary

_EXAMPLES = 5


def run_demo(seed: int) -> Summary:
    table = load_breast_cancer()
    result = rankfill.evaluate(table.data, fraction=0.2, seed=seed)
    height, width = table.data.shape
    summary = Summary(
        f"Hid {result.count:,} cells of the Wisconsin breast cancer table ({height} tumours by "
        f"{width} measurements) and filled them"
    )
    describe_scores(summary, result)
    some = slice(None, None, result.count // _EXAMPLES + 1)
    rows, cols = result.rows[some], result.cols[some]
    examples = zip(
        rows,
        table.feature_names[cols],
        result.actual[some],
        result.predicted[some],
        *result.fit.interval(rows, cols),
        strict=True,
    )
    for number, (row, name, truth, fill, lower, upper) in enumerate(examples):
        text = (
            f"tumour {row + 1}, {name}: {fill:.4g} ({lower:.4g} to {upper:.4g}), truly {truth:.4g}"
        )
        summary.lines.append(("" if number else "for example", text))
    summary.lines.append(("your own file", "rankfill complete data.csv -o filled.csv"))
    summary.warnings += result.fit.warnings
    return summary
