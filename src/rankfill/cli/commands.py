"""The commands and their help. Each imports what it needs only when it runs."""

import os
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from rankfill import __version__
from rankfill.cli.options import (
    Json,
    Modelling,
    Outputs,
    Running,
    Scheduler,
    Source,
    Spelling,
    Stream,
    Words,
)

app = App(
    name="rankfill",
    version=__version__,
    help="""Fill and clean a matrix, with error bars that hold and nothing to tune.

    ```
    rankfill demo
    rankfill complete data.csv -o filled.csv
    rankfill complete --help
    ```
    """,
    help_format="markdown",
    default_parameter=Parameter(negative=(), show_default=False),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)

Input = Annotated[Path, Parameter(name="IN"), Stream]
_SOURCE, _SPELLING, _OUTPUTS, _MODEL, _RUN = Source(), Spelling(), Outputs(), Modelling(), Running()


@app.command(sort_key=1)
def complete(
    path: Input,
    /,
    *,
    outputs: Outputs = _OUTPUTS,
    source: Source = _SOURCE,
    modelling: Modelling = _MODEL,
    running: Running = _RUN,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> int:
    """Fill the holes of a file, and leave the rest of it as it is.

    ```
    rankfill complete data.csv -o filled.csv
    rankfill complete lab.xlsx -o filled.xlsx --missing -999 --report lab.html
    rankfill complete survey.csv -o filled.csv --intervals ranges.csv
    rankfill complete trial.sav --imputations 20 --stacked copies.csv --type site=group
    rankfill complete ratings.csv --long --save ratings.fit
    rankfill complete ratings/ --long --scheduler ADDRESS --save ratings.fit
    rankfill complete torn.png -o mended.png --mask holes.png
    ```

    Parameters
    ----------
    path
        CSV, Excel, Parquet, Stata, SPSS, SAS, .npy, .mtx, an image, a folder of them, or -.
    """
    _limit_readers(running)
    from rankfill.cli.filling import fill

    return fill(path, outputs, source, modelling, running, as_json, False, scheduler)


@app.command(sort_key=2)
def denoise(
    path: Input,
    /,
    *,
    outputs: Outputs = _OUTPUTS,
    source: Source = _SOURCE,
    modelling: Modelling = _MODEL,
    running: Running = _RUN,
    as_json: Json = False,
) -> int:
    """Replace every modelled cell, holes too, by its estimate without noise.

    ```
    rankfill denoise spectra.csv -o clean.csv
    rankfill denoise grainy.png -o clean.png --noise 25
    rankfill denoise scans/ -o clean/
    ```

    Parameters
    ----------
    path
        CSV, Excel, Parquet, Stata, SPSS, SAS, .npy, .mtx, an image, a folder of them, or -.
    """
    _limit_readers(running)
    from rankfill.cli.filling import fill

    return fill(path, outputs, source, modelling, running, as_json, denoise=True)


@app.command(sort_key=3)
def evaluate(
    path: Input,
    /,
    *,
    holdout: Literal["cells", "runs", "blackouts"] = "cells",
    fraction: float = 0.1,
    run_length: int | None = None,
    level: float = 0.9,
    source: Source = _SOURCE,
    modelling: Modelling = _MODEL,
    running: Running = _RUN,
    as_json: Json = False,
) -> int:
    """Hide some observed cells, fill them, and say how well that went.

    Also lists rows and columns with too few cells, and blocks that nothing connects.

    ```
    rankfill evaluate data.csv
    rankfill evaluate sensors.csv --holdout runs --run-length 24
    rankfill evaluate u.data --long --json
    ```

    Parameters
    ----------
    path
        CSV, Excel, Parquet, Stata, SPSS, SAS, .npy, .mtx, an image, or -.
    holdout
        Hide scattered cells, runs of them if the real holes are gaps, or all series at once.
    fraction
        The share of the observed cells to hide; 0.1 if left out.
    run_length
        Cells in each hidden run.
    level
        Of the intervals that are scored; 0.9 if left out.
    """
    _limit_readers(running)
    from rankfill.cli.evaluation import evaluate_file

    hiding = {"holdout": holdout, "fraction": fraction, "run_length": run_length, "level": level}
    evaluate_file(path, hiding, source, modelling, running).show(as_json)
    return 0


@app.command(sort_key=4)
def predict(
    saved: Path,
    cells: Annotated[Path, Stream],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o"), Stream],
    level: float = 0.9,
    of: Literal["value", "signal"] = "value",
    unseen: Literal["raise", "prior"] = "raise",
    columns: Annotated[Words, Parameter(metavar="ROW,COLUMN")] = (),
    overwrite: bool = False,
    verbatim: bool = False,
    spelling: Spelling = _SPELLING,
    as_json: Json = False,
) -> int:
    """Predict listed cells from a saved fit, with intervals.

    ```
    rankfill complete ratings.csv --long --save ratings.fit
    rankfill predict ratings.fit wanted.csv -o predictions.csv
    ```

    Parameters
    ----------
    saved
        The file that --save wrote.
    cells
        A table whose first two columns hold row and column labels of the fitted file.
    output
        That table with prediction, lower and upper added, as CSV, Excel or Parquet.
    level
        How often an interval should hold the truth; 0.9 if left out.
    of
        The value that would be observed (the default), or the signal without its noise.
    unseen
        Whether an unknown label is an error (the default), or is predicted from the prior.
    columns
        The columns with the labels, if not the first two.
    overwrite
        Let -o replace CELLS.
    verbatim
        In CSV, put no apostrophe before text that a spreadsheet would run as a formula.
    """
    from rankfill.cli.prediction import Query, predict_file

    query = Query(level, of, unseen, overwrite, verbatim)
    predict_file(saved, cells, output, query, spelling.checked(columns=columns)).show(as_json)
    return 0


@app.command(sort_key=4.5)
def top(
    saved: Path,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o"), Stream] = Path("-"),
    rows: Words = (),
    count: int = 10,
    level: float = 0.9,
    verbatim: bool = False,
    as_json: Json = False,
) -> int:
    """List each row's best unobserved columns from a saved fit.

    ```
    rankfill top ratings.fit -o recommended.csv
    rankfill top ratings.fit --rows ann,bob --count 5
    ```

    Parameters
    ----------
    saved
        The file that --save wrote.
    output
        A table of row, column, prediction, lower and upper; standard output if left out.
    rows
        The labels of the rows; all if left out.
    count
        The most columns for each row; 10 if left out.
    level
        How often an interval should hold the value; 0.9 if left out.
    verbatim
        In CSV, put no apostrophe before text that a spreadsheet would run as a formula.
    """
    from rankfill.cli.top import top_file

    top_file(saved, output, rows, count, level, verbatim).show(as_json)
    return 0


@app.command(sort_key=4.7)
def effect(
    path: Input,
    /,
    *,
    treated: Annotated[Words, Parameter(metavar="UNIT=PERIOD|COLUMN")] = (),
    covariates: Annotated[Words, Parameter(metavar="A,B")] = (),
    output: Annotated[Path | None, Parameter(alias="-o"), Stream] = None,
    counterfactual: Annotated[Path | None, Stream] = None,
    plot: Path | None = None,
    level: float = 0.95,
    source: Source = _SOURCE,
    as_json: Json = False,
) -> int:
    """Estimate what a treatment did to some units of a panel.

    ```
    rankfill effect sales.csv --treated California=1989 --plot effect.png
    rankfill effect panel.csv --long --columns state,year,wage --treated law --covariates gdp
    ```

    Parameters
    ----------
    path
        A table with a line for each unit and a column for each period, or a long one.
    treated
        A unit and its first treated period, or FIRST..LAST; may be repeated. With --long, also a
        column of 0 and 1.
    covariates
        With --long, columns that the treatment does not move.
    output
        Write the effect by period since treatment.
    counterfactual
        Write each treated cell with what it would have been.
    plot
        Draw both, as PNG, SVG or PDF.
    level
        How often an interval should hold the true effect; 0.95 if left out.
    """
    from rankfill.cli.effect import Targets, effect_file

    targets, options = Targets(output, counterfactual, plot), source.checked(numbers_only=True)
    effect_file(path, treated, covariates, targets, level, options).show(as_json)
    return 0


@app.command(sort_key=5)
def demo(*, seed: int = 0, as_json: Json = False) -> int:
    """Hide cells of a real table, fill them, and compare with the truth.

    ```
    rankfill demo
    ```

    Parameters
    ----------
    seed
        Picks the cells to hide.
    """
    from rankfill.cli.demo import run_demo

    run_demo(seed).show(as_json)
    return 0


def _limit_readers(running: Running) -> None:
    """Polars sizes its pool of threads once, when it is imported."""
    if running.workers is not None and running.workers > 0:
        os.environ.setdefault("POLARS_MAX_THREADS", str(running.workers))
