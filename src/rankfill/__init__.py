"""Fill and clean a matrix, with error bars that hold and nothing to tune.

Names load on first use, so importing the package costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rankfill import convex, stats
    from rankfill.api.effect import Effect, effect
    from rankfill.api.evaluation import evaluate
    from rankfill.api.fitting import fit
    from rankfill.api.many import Failure, fit_many
    from rankfill.api.pooling import Pooled, pool
    from rankfill.api.recoverability import recoverability
    from rankfill.api.result import Fit, load
    from rankfill.data.cells import Cells
    from rankfill.errors import ConvergenceWarning, FitWarning, InputError
    from rankfill.imputer import LowRankImputer
    from rankfill.models.adaptive import Adaptive
    from rankfill.models.normal_product import NormalProduct
    from rankfill.models.nuclear_norm import NuclearNorm
    from rankfill.models.priors import GammaPrior
    from rankfill.models.shrinkage import Shrinkage
    from rankfill.models.soft_impute import SoftImpute
    from rankfill.results.scores import Evaluation

__version__ = "0.1.0"

__all__ = [
    "Adaptive",
    "Cells",
    "ConvergenceWarning",
    "Effect",
    "Evaluation",
    "Failure",
    "Fit",
    "FitWarning",
    "GammaPrior",
    "InputError",
    "LowRankImputer",
    "NormalProduct",
    "NuclearNorm",
    "Pooled",
    "Shrinkage",
    "SoftImpute",
    "convex",
    "effect",
    "evaluate",
    "fit",
    "fit_many",
    "load",
    "pool",
    "recoverability",
    "stats",
]

_SUBPACKAGES = ("convex", "report", "stats")
_HOMES = {
    "Adaptive": "models.adaptive",
    "Cells": "data.cells",
    "ConvergenceWarning": "errors",
    "Effect": "api.effect",
    "Evaluation": "results.scores",
    "Failure": "api.many",
    "Fit": "api.result",
    "FitWarning": "errors",
    "GammaPrior": "models.priors",
    "InputError": "errors",
    "LowRankImputer": "imputer",
    "NormalProduct": "models.normal_product",
    "NuclearNorm": "models.nuclear_norm",
    "Pooled": "api.pooling",
    "Shrinkage": "models.shrinkage",
    "SoftImpute": "models.soft_impute",
    "effect": "api.effect",
    "evaluate": "api.evaluation",
    "fit": "api.fitting",
    "fit_many": "api.many",
    "load": "api.result",
    "pool": "api.pooling",
    "recoverability": "api.recoverability",
}


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return import_module(f"rankfill.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'rankfill' has no attribute {name!r}")
    member = globals()[name] = getattr(import_module(f"rankfill.{_HOMES[name]}"), name)
    return member


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
