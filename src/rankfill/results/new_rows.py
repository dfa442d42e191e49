"""Answering for rows that a fit has not seen, under what it learned."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from rankfill.arrays import Array
from rankfill.data.column_types import ColumnTypes
from rankfill.data.features import Features
from rankfill.data.intake import TakenIn
from rankfill.data.observations import Observations
from rankfill.data.schema import Schema
from rankfill.data.side_information import for_new_rows
from rankfill.errors import InputError
from rankfill.estimates.base import Posterior
from rankfill.mcmc.sampler import Settings
from rankfill.models.adaptive import Adaptive
from rankfill.models.base import Inference, Model, Task
from rankfill.results.fitted import Fitted
from rankfill.results.running import infer

AnyFit = TypeVar("AnyFit", bound=Fitted)


class RowLaw(Protocol):
    def condition(self, cells: Observations) -> Posterior:
        """The posterior of new rows, each given its own cells alone."""


@dataclass(frozen=True, eq=False)
class NewRows:
    """All that it takes, without the fitted rows or their draws."""

    schema: Schema
    law: RowLaw
    model: Model
    settings: Settings
    rank: int
    noise: float | Array
    spectrum: Array
    types: ColumnTypes | None
    empty: Array
    """(columns,) which had no observed cell, so that nothing was learned of their values."""
    features: Features | None = None
    """How the rows' were coded."""

    @classmethod
    def of(cls, fit: Fitted) -> NewRows:
        inference, cells = fit.inference, fit.observations
        if cells.bands:
            raise InputError("A picture has no law for new rows. Fit it whole, with those rows.")
        if isinstance(fit.model, Adaptive) and not hasattr(inference.estimate, "new_rows"):
            # Series in time have no law for a row that stands alone, so that is learned now.
            task = replace(fit.task, settings=replace(fit.task.settings, checkpoint=None))
            inference = infer(replace(fit.model, ordered="none", period="auto"), task)
        if not hasattr(inference.estimate, "new_rows"):
            raise InputError(
                f"This {type(fit.model).__name__} fit has no law for new rows. Fit the old rows "
                "and the new ones together."
            )
        return cls(
            Schema.of(cells, fit.layout),
            inference.estimate.new_rows(),
            fit.model,
            replace(fit.task.settings, checkpoint=None, progress=False),
            inference.rank,
            inference.noise,
            inference.spectrum,
            inference.types,
            cells.column_counts == 0,
            cells.features[0] and cells.features[0].take(np.arange(0)),
        )

    def fit(self, data: Any, kind: type[AnyFit], features: Any = None) -> AnyFit:
        cells, layout = data if isinstance(data, TakenIn) else self.schema.take_in(data)
        if features is not None:
            own = for_new_rows(self.features, features, layout.rows)
            cells = replace(cells, features=(own, None))
        informative = cells.select(~self.empty[cells.cols]) if self.empty.any() else cells
        posterior = self.law.condition(informative)
        inference = Inference(posterior, self.rank, self.noise, self.spectrum, types=self.types)
        return kind(Task(cells, settings=self.settings), layout, self.model, inference)
