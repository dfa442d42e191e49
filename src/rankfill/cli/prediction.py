"""`rankfill predict`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import rankfill
from rankfill.checks import share
from rankfill.cli.answers import by_position, with_labels
from rankfill.cli.arguments import check_exists, or_stream
from rankfill.cli.targets import check_targets
from rankfill.cli.terminal import Summary
from rankfill.data.axis import UNKNOWN
from rankfill.estimates.base import Posterior, Target
from rankfill.files.formats import STDIN, STDOUT, check_suffix
from rankfill.files.frames import check_table_target, write_frame
from rankfill.files.options import ReadOptions
from rankfill.files.table import Edits
from rankfill.files.wanted import read_wanted
from rankfill.phrases import counted
from rankfill.results.fitted import Unseen


@dataclass(frozen=True)
class Query:
    level: float
    of: Target
    unseen: Unseen
    overwrite: bool
    verbatim: bool


def predict_file(
    saved: Path, cells: Path, output: Path, query: Query, options: ReadOptions
) -> Summary:
    cells, output = or_stream(cells, STDIN), or_stream(output, STDOUT)
    check_exists(saved, cells)
    check_suffix(output, cells)
    share("--level", query.level, 0.9)
    check_targets([output], [saved] if query.overwrite else [saved, cells])
    fit = rankfill.load(saved)
    table, rows, cols = read_wanted(cells, fit.layout, options, query.unseen == "prior")
    check_table_target(output, table.height + 1, len(table.names) + 6)
    table.check_output(output)

    unseen = int(np.count_nonzero((rows == UNKNOWN) | (cols == UNKNOWN)))
    seen = int(np.count_nonzero(~np.isnan(fit.observations.at(rows, cols))))
    # By position, an unknown row or column is one past the end.
    rows, cols = (
        np.where(at == UNKNOWN, n, at) for at, n in zip((rows, cols), fit.shape, strict=True)
    )
    plain = by_position(fit)
    numbers = {"prediction": plain.predict(rows, cols, unseen="prior")}
    if isinstance(fit.inference.estimate, Posterior):
        ends = plain.interval(rows, cols, level=query.level, of=query.of, unseen="prior")
        numbers["lower"], numbers["upper"] = ends
    answers = with_labels(fit, rows, cols, numbers, query.level)
    frame = table.frame(Edits()).with_columns(**answers)
    used = [at for at, name in enumerate(table.names) if name or at not in table.empty]
    names = [table.names[at] for at in used] if table.has_header else _default_names(len(used))
    frame = frame.select(*map(str, used), *answers)
    warnings = write_frame(output, frame, [*names, *answers], table.dialect, not query.verbatim)

    summary = Summary(f"Predicted {counted(table.height, 'cell')} of {cells} from {saved}")
    summary.on_stderr = output == STDOUT
    if unseen:
        summary.lines.append(("unseen", f"{counted(unseen, 'cell')} predicted from the prior"))
    if "lower" in answers and query.of == "value":
        text = f"{counted(seen, 'cell')} observed in the data, with an interval of one value"
        summary.lines += [("known", f"{text}; --of signal brackets the prediction")] * (seen > 0)
    summary.lines.append(("wrote", f"{output}, with {', '.join(answers)}"))
    summary.record = {"predicted": table.height, "unseen": unseen, "outputs": [output]}
    summary.warnings = [*table.warnings, *warnings]
    return summary


def _default_names(count: int) -> list[str]:
    return ["row", "column", *(f"column_{number}" for number in range(3, count + 1))]
