"""A model's answers, in the caller's labels, units and container."""

from __future__ import annotations

import datetime
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from rankfill.arrays import Array
from rankfill.checks import share, whole_number
from rankfill.data import outputs
from rankfill.data.absent import LISTED_CELLS
from rankfill.data.column_types import ColumnTypes, Kind
from rankfill.data.layout import Layout
from rankfill.data.observations import Observations
from rankfill.errors import InputError
from rankfill.estimates.base import Posterior, Target, TypedPosterior
from rankfill.mcmc.sampler import Diagnostics
from rankfill.models.base import Inference, Model, Task, Validation
from rankfill.results import columns, gaps
from rankfill.results.queries import Queries, Question
from rankfill.results.summary import summarise

Unseen = Literal["raise", "prior"]

_CHUNK_NUMBERS = 2**22
_MOSTLY_OBSERVED = 0.7
"""Above this share, asking for the holes alone is quicker than asking for whole rows."""


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """The part of `Fit` that answers about cells. `Fit` describes the arguments."""

    task: Task
    """The validated data and options, enough to fit again."""
    layout: Layout
    model: Model
    """The options that it was fitted with."""
    inference: Inference
    warnings: tuple[str, ...] = ()
    """The sentences that `rankfill.fit` warned of."""
    notes: tuple[str, ...] = ()
    """Milder than warnings: only the summary and the report show them."""

    @property
    def observations(self) -> Observations:
        """The validated cells, by position."""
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
        """The number of factors that stand out."""
        return self.inference.rank

    @property
    def noise(self) -> float | Array:
        """The noise's standard deviation: one number with shared units, else one a column."""
        return self.inference.noise

    @property
    def penalty(self) -> float | None:
        """λ, for the models that have one."""
        return self.inference.penalty

    @property
    def trace(self) -> dict[str, Array]:
        """Each statistic of the chains as (chains, draws), unthinned. Empty without chains."""
        return self.inference.trace

    @property
    def diagnostics(self) -> Diagnostics | None:
        """`.rhat` and `.ess` of each watched cell, and `.converged`. None for a point estimate."""
        return self.inference.diagnostics

    @property
    def validation(self) -> Validation | None:
        """Held-out `.rmse` along the path of `.penalties`, where a penalty was chosen that way."""
        return self.inference.validation

    @property
    def types(self) -> dict[Any, Kind]:
        """What each column was taken for, by label, as found or given."""
        return columns.all_kinds(self.observations, self.layout, self.inference.types)

    def completed(self, max_gap: int | str | datetime.timedelta | None = None) -> Any:
        """The data with its holes filled.

        Parameters
        ----------
        max_gap
            Longer runs of holes stay holes: a number of them, or a time span such as "3h". Runs go
            in order of time, or else down the rows, and end where a group does.

        Returns
        -------
        array or frame
            The data's container, with the observed cells untouched. A hole among numbers gets its
            expected value, and one among labels or in a nominal column its most probable level.

        Examples
        --------
        >>> filled = rf.fit(frame).completed()
        """
        limit = None if max_gap is None else gaps.checked_gap(max_gap)
        estimate, censored = self.inference.estimate, self.task.censored
        labels = columns.levels_to_choose(self.observations, self.inference.types)

        def means(rows: Array, cols: Array) -> Array:
            out = np.zeros(len(rows))
            if (numbers := ~np.isin(cols, list(labels))).any():
                out[numbers] = estimate.mean(rows[numbers], cols[numbers])
            return out

        if (listed := self.observations.holes) is not None:
            matrix = self._queries.by_rows(lambda start, stop: np.zeros(1), keep_observed=True)
            matrix[listed] = estimate.mean(*listed)
        elif isinstance(estimate, Posterior) and self.observations.density > _MOSTLY_OBSERVED:
            (matrix,) = self._queries.everywhere(self._question(means, 1, "value"))
        else:
            matrix = self._queries.by_rows(estimate.mean_rows, keep_observed=True)
        if censored is not None and isinstance(estimate, Posterior):
            # Knowing that a value lies under its limit also says something about its noise.
            question = self._question(estimate.expected, 1)
            (expected,) = self._queries.at(question, censored.rows, censored.cols)
            matrix[censored.rows, censored.cols] = expected
        known = self.observations.dense(np.array(list(labels), int))
        for (column, levels), data in zip(labels.items(), known.T, strict=True):
            if len(holes := np.flatnonzero(np.isnan(data))):
                matrix[holes, column] = levels[self.level_probabilities(holes, column).argmax(1)]
        if limit is not None:
            ordering = gaps.order_in_time(self.observations, self.inference.time_axis)
            matrix[gaps.long_gaps(self.observations, ordering, limit)] = np.nan
        return self.layout.container.wrap(matrix, completed=True)

    def denoised(self) -> Any:
        """The estimated signal in every cell.

        Returns
        -------
        array or frame
            The data's container. Labels and nominal columns pass through.

        Examples
        --------
        >>> noise = matrix - rf.fit(matrix).denoised()
        """
        matrix = self._queries.by_rows(self.inference.estimate.mean_rows, keep_observed=False)
        return self._wrapped(matrix)

    def predict(self, rows: Any, cols: Any, *, unseen: Unseen = "raise") -> Any:
        """The signal at some cells, without forming the matrix.

        Parameters
        ----------
        rows, cols, unseen
            See `Fit`.

        Returns
        -------
        ndarray or float
            An array in the broadcast shape of `rows` and `cols`, or a number for one cell.

        Examples
        --------
        >>> fit.predict([3, 4], "b")
        """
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
        """Central intervals, at the given cells or else at all.

        Parameters
        ----------
        rows, cols, of, unseen
            See `Fit`.
        level
            The probability that each interval holds.

        Returns
        -------
        lower, upper
            Each as from `quantile`.

        Examples
        --------
        >>> lower, upper = fit.interval(level=0.95)
        """
        self._posterior("intervals")
        level = share("level", level, 0.9)
        lower, upper = self.quantile(
            [(1 - level) / 2, (1 + level) / 2], rows, cols, of=of, unseen=unseen
        )
        return lower, upper

    def quantile(
        self,
        q: Any,
        rows: Any = None,
        cols: Any = None,
        *,
        of: Target = "value",
        unseen: Unseen = "raise",
    ) -> Any:
        """Quantiles, at the given cells or else at all.

        Parameters
        ----------
        q
            A probability strictly between 0 and 1, or a sequence of them.
        rows, cols, of, unseen
            See `Fit`.

        Returns
        -------
        array or frame
            An array in the shape of the cells, with a first axis for a sequence `q`. For all cells,
            the data's container or a list of them, in which ordered labels are labels and other
            labels pass through.

        Examples
        --------
        >>> medians = fit.quantile(0.5)
        """
        posterior = self._posterior("quantiles")
        shares = np.array([share("q", each, 0.5) for each in (q if np.ndim(q) else [q])])
        question = self._question(
            lambda r, c: posterior.quantile(r, c, shares, of), len(shares), of
        )
        answers = self._ask_or_all(question, rows, cols, unseen, ranked=True)
        return answers[0] if not np.ndim(q) else answers if rows is None else np.array(answers)

    def std(
        self, rows: Any = None, cols: Any = None, *, of: Target = "value", unseen: Unseen = "raise"
    ) -> Any:
        """Standard deviations, at the given cells or else at all.

        Parameters
        ----------
        rows, cols, of, unseen
            See `Fit`.

        Returns
        -------
        array or frame
            An array in the shape of the cells. For all cells, the data's container, in which labels
            and nominal columns pass through.

        Examples
        --------
        >>> fit.std(3, "b")
        """
        posterior = self._posterior("standard deviations")
        question = self._question(lambda r, c: posterior.std(r, c, of), 1, of)
        if of == "value":
            question = replace(question, when_observed=lambda values: 0.0)
        return self._ask_or_all(question, rows, cols, unseen)[0]

    def levels(self, column: Any) -> list[Any]:
        """The values that a binary, ordinal or nominal column can take.

        Parameters
        ----------
        column
            Its label, or its position if the columns have none.

        Returns
        -------
        list
            The levels, in the order of `probabilities`.

        Examples
        --------
        >>> fit.levels("arm")
        ['drug', 'placebo']
        """
        return columns.level_labels(self.layout, *self._discrete(column))

    def probabilities(self, column: Any) -> Any:
        """The probability of each level of a binary, ordinal or nominal column, in each row.

        Parameters
        ----------
        column
            Its label, or its position if the columns have none.

        Returns
        -------
        array or frame
            (rows, levels), as a frame headed by the levels if the data is a frame, and else as an
            array. An observed cell has probability 1 at its own level.

        Examples
        --------
        >>> fit.probabilities("arm")["drug"]
        """
        types, at = self._discrete(column)
        data = self.observations.dense(np.array([at]))
        chances = (data == np.array(types[at].levels)).astype(np.float64)
        if len(holes := np.flatnonzero(np.isnan(data))):
            chances[holes] = self.level_probabilities(holes, at)
        return outputs.by_row(self.layout, chances, self.levels(column))

    def sample(
        self, rows: Any, cols: Any, *, of: Target = "value", unseen: Unseen = "raise"
    ) -> Array:
        """Joint draws, so that any function of cells gets an interval.

        Parameters
        ----------
        rows, cols, of, unseen
            See `Fit`.

        Returns
        -------
        ndarray
            A (chains, draws, cells) array.

        Examples
        --------
        >>> totals = fit.sample(frame.index, "b").sum(axis=-1)
        """
        return self._draws(*self._positions(rows, cols, unseen), of)

    def imputations(self, count: int, *, long: bool = False) -> Any:
        """Completed copies, each with its holes drawn afresh.

        Parameters
        ----------
        count
            How many. They come from stored draws that lie as far apart as they can.
        long
            Whether to stack them in one frame, numbered from 1 in a column "imputation".

        Returns
        -------
        list or frame
            A list of copies in the data's container, or that frame.

        Examples
        --------
        >>> shares = [(copy["arm"] == "drug").mean() for copy in fit.imputations(20)]
        """
        posterior, count = self._posterior("imputations"), whole_number("count", count, 1)
        copies = self.drawn(_spread_draws(posterior, count))
        return outputs.stacked(self.layout, copies) if long else copies

    def drawn(self, picks: Array) -> list[Any]:
        """A completed copy for each of the posterior's `picks`."""
        posterior, wrap = self._posterior("imputations"), self.layout.container.wrap
        question = self._question(
            lambda r, c: posterior.sample(r, c, "value", picks), len(picks), "value"
        )
        return [wrap(matrix, completed=True) for matrix in self._queries.everywhere(question)]

    def top(self, rows: Any = None, count: int = 10, *, level: float = 0.9) -> Any:
        """Each row's best unobserved columns, without forming the matrix.

        Parameters
        ----------
        rows
            One row or several; all if left out.
        count
            The most columns for each, by expected value. Under `absent="zero"`, a zero counts as
            unobserved.
        level
            The probability that each interval holds the value.

        Returns
        -------
        frame
            A frame of row, column, prediction, lower and upper, with each row's best first. For a
            point estimate, lower and upper are missing.

        Examples
        --------
        >>> fit.top([3, 4], count=2)
        """
        from rankfill.results.top import best_columns

        layout, estimate, level = self.layout, self.inference.estimate, share("level", level, 0.9)
        at = np.arange(self.shape[0]) if rows is None else layout.rows.positions(rows).ravel()
        count = min(whole_number("count", count, 1), self.shape[1])
        labelled = columns.categorical(self.observations, self.inference.types)
        shares = np.array([1 - level, 1 + level] if isinstance(estimate, Posterior) else []) / 2
        best, answers = best_columns(estimate, self._queries, at, count, shares, labelled)
        cells = np.broadcast_to(at[:, None], best.shape)[best >= 0], best[best >= 0]
        table = {
            axis.kind: places if axis.labels is None else axis.labels[places]
            for axis, places in zip((layout.rows, layout.columns), cells, strict=True)
        }
        numbers = np.full((3, len(cells[0])), np.nan)
        numbers[: len(answers)] = answers[:, best >= 0]
        return outputs.table(
            layout, table | dict(zip(("prediction", "lower", "upper"), numbers, strict=True))
        )

    def __repr__(self) -> str:
        return summarise(
            self.task, self.layout, self.model, self.inference, self.warnings, self.notes
        )

    @property
    def _queries(self) -> Queries:
        return Queries(self.observations, self.task.settings.workers)

    def _posterior(self, wanted: str) -> Posterior:
        if self.observations.holes is not None:
            raise InputError(
                f'With absent="zero", a matrix of over {LISTED_CELLS:,} cells gets a point '
                f"estimate, which has no {wanted}. Fit fewer rows or columns."
            )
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
        chunk = int(np.clip(_CHUNK_NUMBERS // max(depth, chains * draws, 1), 2**8, 2**16))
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

    def _ask_or_all(
        self, question: Question, rows: Any, cols: Any, unseen: Unseen, ranked: bool = False
    ) -> list[Any]:
        if rows is not None or cols is not None:
            return self._ask(question, *self._positions(rows, cols, unseen))
        return [self._wrapped(matrix, ranked) for matrix in self._queries.everywhere(question)]

    def _wrapped(self, matrix: Array, ranked: bool = False) -> Any:
        """The container around answers of which nominal columns have none."""
        kinds = columns.modelled_kinds(self.observations, self.inference.types)
        if len(nominal := np.flatnonzero(kinds == "nominal")):
            matrix[:, nominal] = self.observations.dense(nominal)
        return self.layout.container.wrap(matrix, completed=False, ranked=ranked)

    def _discrete(self, column: Any) -> tuple[ColumnTypes, int]:
        """The types, and the position of one column that has levels."""
        found = self.layout.modelled_positions(column, allow_unknown=False, mend="")
        if found.ndim:
            raise InputError(f"Give one column, not {column!r}.")
        at, types = int(found), self.inference.types
        if types is None or not isinstance(self.inference.estimate, TypedPosterior):
            raise InputError(
                f"This {type(self.model).__name__} fit takes every column to be continuous, so "
                "none has levels. Fit with rf.Adaptive(), the default."
            )
        if types[at].kind not in ("binary", "ordinal", "nominal"):
            raise InputError(
                f"The {self.layout.columns.name(at)} is {types[at].kind}, and has no levels. Ask "
                'for a quantile, or fit again with its type given as "ordinal" or "nominal".'
            )
        return types, at

    def level_probabilities(self, rows: Array, column: int) -> Array:
        """(rows, levels) by position and from the posterior, even at observed cells."""
        posterior, types = self.inference.estimate, self.inference.types
        assert isinstance(posterior, TypedPosterior)
        assert types is not None
        question = self._question(
            lambda r, c: posterior.probabilities(r, column).T, len(types[column].levels)
        )
        return self._queries.at(question, rows, rows).T


def _spread_draws(posterior: Posterior, count: int) -> Array:
    """Picks as far apart as they can be, and so nearest to independent.

    Past the stored draws they go round again, with fresh noise.
    """
    total = int(np.prod(posterior.draw_shape))
    total *= -(-count // total)
    return (2 * np.arange(count) + 1) * total // (2 * count)
