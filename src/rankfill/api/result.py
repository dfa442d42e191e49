"""`Fit`: what every model returns, in the caller's labels, units and container."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from rankfill.api.options import checked_path
from rankfill.api.queries import Queries, Question
from rankfill.api.summary import summarise
from rankfill.arrays import Array
from rankfill.checks import share, whole_number
from rankfill.data.layout import Layout
from rankfill.data.observations import Observations
from rankfill.errors import InputError
from rankfill.estimates.base import Posterior, Target
from rankfill.mcmc.sampler import Diagnostics
from rankfill.models.base import Inference, Model, Task, Validation

Unseen = Literal["raise", "prior"]

_CHUNK_NUMBERS = 2**22


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted matrix. `print` it for a summary.

    In every method `rows` and `cols` are paired, with NumPy broadcasting. They are labels on an
    axis that has labels, and positions on one that has none. `of="value"` asks about what would
    have been observed, which at an observed cell is the observation; `of="signal"` leaves the noise
    out. `unseen="prior"` answers for an unknown row or column from the prior.
    """

    task: Task
    """The validated data and options, enough to fit again."""
    layout: Layout
    model: Model
    inference: Inference
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """Milder than warnings: only the summary and the report show them."""

    @property
    def observations(self) -> Observations:
        return self.task.observations

    @property
    def shape(self) -> tuple[int, int]:
        """Rows, and modelled columns."""
        return self.observations.shape

    @property
    def row_labels(self) -> Array | None:
        """The label of each row of a dense result; None where rows go by position."""
        return self.layout.rows.labels

    @property
    def column_labels(self) -> Array | None:
        """The label of each modelled column; None where columns go by position."""
        return self.layout.columns.labels

    @property
    def rank(self) -> int:
        return self.inference.rank

    @property
    def noise(self) -> float | Array:
        """The noise's standard deviation: one number with shared units, else one a column."""
        return self.inference.noise

    @property
    def penalty(self) -> float | None:
        return self.inference.penalty

    @property
    def trace(self) -> dict[str, Array]:
        """Each statistic of the chains as (chains, draws). Empty for a point estimate."""
        return self.inference.trace

    @property
    def diagnostics(self) -> Diagnostics | None:
        """`.rhat`, `.ess` and `.converged`. None for a point estimate."""
        return self.inference.diagnostics

    @property
    def validation(self) -> Validation | None:
        """Held-out error along the path, where a penalty was chosen that way."""
        return self.inference.validation

    def completed(self) -> Any:
        """The data in its own container, observed cells untouched and holes filled."""
        estimate, censored = self.inference.estimate, self.task.censored
        matrix = self._queries.by_rows(estimate.mean_rows, keep_observed=True)
        if censored is not None and isinstance(estimate, Posterior):
            # Knowing that a value lies under its limit also says something about its noise.
            question = self._question(estimate.expected, 1)
            (expected,) = self._queries.at(question, censored.rows, censored.cols)
            matrix[censored.rows, censored.cols] = np.minimum(expected, censored.limits)
        return self.layout.container.wrap(matrix, completed=True)

    def denoised(self) -> Any:
        """The estimated signal in every cell, in the data's container."""
        matrix = self._queries.by_rows(self.inference.estimate.mean_rows, keep_observed=False)
        return self.layout.container.wrap(matrix, completed=False)

    def predict(self, rows: Any, cols: Any, *, unseen: Unseen = "raise") -> Any:
        """The signal at the given cells, in their broadcast shape."""
        question = self._question(self.inference.estimate.mean, 1)
        return self._ask(question, *self._positions(rows, cols, unseen))[0]

    def interval(
        self,
        rows: Any = None,
        cols: Any = None,
        *,
        level: float = 0.9,
        of: Target = "value",
        unseen: Unseen = "raise",
    ) -> tuple[Any, Any]:
        """Lower and upper ends of central intervals, at the given cells or else at all."""
        posterior, level = self._posterior("intervals"), share("level", level, 0.9)
        shares = np.array([1 - level, 1 + level]) / 2
        question = self._question(lambda r, c: posterior.quantile(r, c, shares, of), 2, of)
        lower, upper = self._ask_or_all(question, rows, cols, unseen)
        return lower, upper

    def std(
        self, rows: Any = None, cols: Any = None, *, of: Target = "value", unseen: Unseen = "raise"
    ) -> Any:
        """Standard deviations, at the given cells or else at all."""
        posterior = self._posterior("standard deviations")
        question = self._question(lambda r, c: posterior.std(r, c, of), 1, of)
        if of == "value":
            question = replace(question, when_observed=lambda values: 0.0)
        return self._ask_or_all(question, rows, cols, unseen)[0]

    def sample(
        self, rows: Any, cols: Any, *, of: Target = "value", unseen: Unseen = "raise"
    ) -> Array:
        """(chains, draws, cells) joint draws, so that any function of cells gets an interval."""
        return self._draws(*self._positions(rows, cols, unseen), of)

    def imputations(self, count: int) -> list[Any]:
        """`count` completed copies, each with its holes drawn afresh, for `rankfill.pool`."""
        posterior, count = self._posterior("imputations"), whole_number("count", count, 1)
        picks = _spread_draws(posterior, count)
        if len(picks) < count:
            raise InputError(
                f"This fit stored {len(picks):,} draws, too few for {count:,} imputations. Ask for "
                "fewer, or fit with more draws= or memory=."
            )
        question = self._question(
            lambda r, c: posterior.sample(r, c, "value", picks), count, "value"
        )
        wrap = self.layout.container.wrap
        return [wrap(matrix, completed=True) for matrix in self._queries.everywhere(question)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `rankfill.load` reads. It holds the data, and no pickle."""
        from rankfill.api.storage import FORMAT

        settings = replace(self.task.settings, workers=None, checkpoint=None, progress=False)
        portable = replace(self, task=replace(self.task, settings=settings))
        FORMAT.write(checked_path("path", path), portable)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page on what was filled and how far to trust it."""
        from rankfill import report

        report.write_report(self, checked_path("path", path))

    def to_arviz(self, rows: Any = None, cols: Any = None) -> Any:
        """An ArviZ DataTree: the trace, and the signal at the given or at 200 seeded cells."""
        from rankfill.api.arviz import data_tree
        from rankfill.mcmc.diagnostics import watched_cells

        if rows is None and cols is None:
            rows, cols = watched_cells(self.observations, self.task.settings.seed)
        else:
            rows, cols = (positions.ravel() for positions in self._positions(rows, cols, "raise"))
        return data_tree(self.trace, self._draws(rows, cols, "signal"), rows, cols, self.layout)

    def __repr__(self) -> str:
        return summarise(
            self.task, self.layout, self.model, self.inference, self.warnings, self.notes
        )

    def _repr_html_(self) -> str:
        from rankfill import report

        return report.summary_html(self)

    @property
    def _queries(self) -> Queries:
        return Queries(self.observations, self.task.settings.workers)

    def _posterior(self, wanted: str) -> Posterior:
        if not isinstance(self.inference.estimate, Posterior):
            raise InputError(
                f"{type(self.model).__name__} is a point estimate and has no {wanted}. "
                "rf.Adaptive(), the default, rf.NuclearNorm() and rf.NormalProduct() give them."
            )
        return self.inference.estimate

    def _question(self, answer: Any, depth: int, of: Target = "signal") -> Question:
        if of not in ("value", "signal"):
            raise InputError(f'of must be "value" or "signal", not {of!r}.')
        chains, draws = getattr(self.inference.estimate, "draw_shape", (1, 1))
        chunk = int(np.clip(_CHUNK_NUMBERS // max(1, chains * draws), 2**8, 2**16))
        return Question(answer, depth, chunk, np.asarray if of == "value" else None)

    def _positions(self, rows: Any, cols: Any, unseen: Unseen) -> tuple[Array, Array]:
        if unseen not in ("raise", "prior"):
            raise InputError(f'unseen must be "raise" or "prior", not {unseen!r}.')
        if rows is None or cols is None:
            raise InputError("Give both rows and cols. One row pairs with any number of columns.")
        mend = 'To answer from the prior instead, pass unseen="prior".'
        cols = self.layout.modelled_positions(cols, allow_unknown=unseen == "prior", mend=mend)
        rows = self.layout.rows.positions(rows, allow_unknown=unseen == "prior", mend=mend)
        try:
            rows, cols = np.broadcast_arrays(rows, cols)
        except ValueError:
            raise InputError(
                f"rows and cols are paired, and the shapes {rows.shape} and {cols.shape} do not "
                "broadcast. For every combination, give rows as a column: np.array(rows)[:, None]."
            ) from None
        return rows, cols

    def _draws(self, rows: Array, cols: Array, of: Target) -> Array:
        posterior = self._posterior("draws")
        chains, draws = posterior.draw_shape
        picks = np.arange(chains * draws)
        question = self._question(lambda r, c: posterior.sample(r, c, of, picks), len(picks), of)
        return self._queries.at(question, rows, cols).reshape(chains, draws, rows.size)

    def _ask(self, question: Question, rows: Array, cols: Array) -> list[Any]:
        answers = self._queries.at(question, rows, cols)
        return [answer.reshape(rows.shape)[()] for answer in answers]

    def _ask_or_all(self, question: Question, rows: Any, cols: Any, unseen: Unseen) -> list[Any]:
        if rows is not None or cols is not None:
            return self._ask(question, *self._positions(rows, cols, unseen))
        wrap = self.layout.container.wrap
        return [wrap(matrix, completed=False) for matrix in self._queries.everywhere(question)]


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote."""
    from rankfill.api.storage import FORMAT

    fit = FORMAT.read(checked_path("path", path))
    if not isinstance(fit, Fit):
        raise InputError(f"{path} is not a {FORMAT.kind}. {FORMAT.mend}")
    return fit


def _spread_draws(posterior: Posterior, most: int) -> Array:
    """Up to `most` stored draws, as far apart as they can be, and so nearest to independent."""
    total = int(np.prod(posterior.draw_shape))
    count = min(most, total)
    return (2 * np.arange(count) + 1) * total // (2 * count)
