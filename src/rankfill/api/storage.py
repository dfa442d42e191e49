"""The file of a saved fit: which classes it may hold, and under what names."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from rankfill.data import archive, frame_parts
from rankfill.data.observations import Observations
from rankfill.errors import InputError

# The names and the classes' fields are the file format. A class may move; its name here may not
# change, and a new field needs a default or a new version.
REGISTRY = {
    "Fit": "api.result:Fit",
    "Task": "models.base:Task",
    "Inference": "models.base:Inference",
    "Validation": "models.base:Validation",
    "Settings": "mcmc.sampler:Settings",
    "Diagnostics": "mcmc.sampler:Diagnostics",
    "Observations": "data.observations:Observations",
    "Censored": "data.observations:Censored",
    "Declared": "data.column_types:Declared",
    "Grouping": "data.column_types:Grouping",
    "ColumnType": "data.column_types:ColumnType",
    "ColumnTypes": "data.column_types:ColumnTypes",
    "Layout": "data.layout:Layout",
    "Role": "data.layout:Role",
    "LabelColumn": "data.frames:LabelColumn",
    "SeriesContainer": "data.arrays:SeriesContainer",
    "Markers": "data.markers:Markers",
    "ClippedEstimate": "estimates.low_rank:ClippedEstimate",
    "PictureContainer": "data.arrays:PictureContainer",
    "PicturePosterior": "pictures.posterior:PicturePosterior",
    "Axis": "data.axis:Axis",
    "ArrayContainer": "data.layout:ArrayContainer",
    "PandasContainer": "data.frames:PandasContainer",
    "PolarsContainer": "data.frames:PolarsContainer",
    "Adaptive": "models.adaptive:Adaptive",
    "NormalProduct": "models.normal_product:NormalProduct",
    "NuclearNorm": "models.nuclear_norm:NuclearNorm",
    "SoftImpute": "models.soft_impute:SoftImpute",
    "Shrinkage": "models.shrinkage:Shrinkage",
    "GammaPrior": "models.priors:GammaPrior",
    "LowRankEstimate": "estimates.low_rank:LowRankEstimate",
    "FactorLaw": "factor.posterior:FactorPosterior",
    "FactorDraws": "factor.draws:FactorDraws",
    "Quantised": "factor.quantised:Quantised",
    "Regressors": "factor.cold_start:Regressors",
    "SlopeDoubt": "factor.cold_start:SlopeDoubt",
    "Trend": "factor.cold_start:Trend",
    "MaskFeatures": "factor.priors.mask:MaskFeatures",
    "Features": "data.features:Features",
    "Feature": "data.features:Feature",
    "TermDraws": "factor.draws:TermDraws",
    "Encoding": "factor.likelihoods.encoding:Encoding",
    "Transform": "factor.likelihoods.transform:Transform",
    "Bounds": "factor.likelihoods.bounds:Bounds",
    "Numeric": "factor.likelihoods.numeric:Numeric",
    "Ordinal": "factor.likelihoods.ordinal:Ordinal",
    "Nominal": "factor.likelihoods.nominal:Nominal",
    "Dichotomies": "factor.likelihoods.nominal:Tree",
    "TwoPart": "factor.likelihoods.two_part:TwoPart",
    "NewRows": "factor.posterior:NewRows",
    "RowLaw": "factor.new_rows:RowLaw",
    "FactorAnalysis": "factor.new_rows:FactorAnalysis",
    "Conditional": "factor.conditional:Conditional",
    "Transposed": "factor.conditional:Transposed",
    "RowCells": "kernels.condition:RowCells",
    "Format1Posterior": "factor.format1:Migrated",
    "Format1Draws": "factor.format1:CorrectedDraws",
    "Format1Likelihood": "factor.format1:Clipped",
    "DensePosterior": "estimates.dense:DensePosterior",
    "SplicedPosterior": "estimates.spliced:SplicedPosterior",
    "KnownColumns": "estimates.spliced:KnownColumns",
    "CircularPosterior": "estimates.circular:CircularPosterior",
    "SeriesPosterior": "dynamics.posterior:SeriesPosterior",
    "SeriesGrid": "dynamics.grid:Grid",
    "SeriesScales": "dynamics.scales:Scales",
    "ErrorLaw": "dynamics.validation:ErrorLaw",
    "RefinedPosterior": "trees.refinement:RefinedPosterior",
    "RefinedRows": "trees.refinement:RefinedRows",
    "Refinement": "trees.refinement:Refinement",
    "StackedPosterior": "trees.posterior:StackedPosterior",
    "SummedPosterior": "trees.summed:SummedPosterior",
    "Sums": "trees.sums:Sums",
    "Stage": "trees.stage:Stage",
    "TableModel": "trees.table:TableModel",
    "Coding": "trees.coding:Coding",
    "Mixtures": "trees.mixtures:Mixtures",
    "ColumnLaw": "trees.conditional:ColumnLaw",
    "ColumnRegression": "trees.regression:ColumnRegression",
    "Forest": "trees.forest:Forest",
    "Terms": "trees.terms:Terms",
    "CoefficientErrors": "trees.terms:CoefficientErrors",
    "Intercepts": "trees.groups:Intercepts",
    "Matches": "trees.matches:Matches",
}


def _registered(name: str) -> type:
    module, class_name = REGISTRY[name].split(":")
    kind: type = getattr(import_module(f"rankfill.{module}"), class_name)
    return kind


class _FitClasses:
    def take_apart(self, value: Any) -> tuple[str, dict[str, Any]]:
        kind = type(value)
        if isinstance(value, Observations):  # Those on a cluster are saved as any others.
            return "Observations", value.parts()
        for name, home in REGISTRY.items():
            if home.endswith(f":{kind.__name__}") and _registered(name) is kind:
                return name, archive.fields_of(value)
        if kind.__module__.partition(".")[0] in ("pandas", "polars"):
            return frame_parts.take_apart(value)
        raise InputError(
            f"A saved fit cannot hold a {kind.__name__}, since that would take a pickle. If it is "
            "a label or in a column of the data, convert it to text before fitting."
        )

    def put_together(self, name: str, parts: dict[str, Any]) -> Any:
        if name in REGISTRY:
            return archive.from_fields(_registered(name), parts)
        if name in ("Correction", "Frame", "Scale"):  # The parts of format 1's FactorPosterior.
            return parts
        if name == "FactorPosterior":
            from rankfill.factor.format1 import migrate

            return migrate(parts)
        return frame_parts.put_together(name, parts)


FORMAT = archive.Format("rankfill fit", 2, _FitClasses(), "Give a file that Fit.save wrote.")
