"""Table 1 (completion) and the table of appendix J.5 (denoising)."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from scipy.stats import sem, t

import rankfill as rf
from experiments.datasets import Photo
from experiments.methods import LEVEL, Outcome, SingularGaussian, paper_model, solve, solve_by_pmf
from experiments.study import Study

_OURS = {"Adaptive": rf.Adaptive(), "SoftImpute": rf.SoftImpute()}
_NO_PMF = " PMF is left out: give --smurff the path of a Python that has SMURFF."


def completion(study: Study, photos: list[Photo], smurff: Path | None) -> dict:
    def rank(share: float) -> int:
        return max(1, round(share * len(photos[0].clean)))

    models = {"nnd": paper_model()}
    models |= {f"npd_{share}": _product(rank(share)) for share in (0.0, 0.33, 0.67, 1.0)}
    models |= {f"yuchi_{share}": SingularGaussian(rank(share)) for share in (0.0, 0.03, 0.07, 0.1)}
    outcomes = _compare(study, models | _OURS, photos, "completion", smurff)
    groups = np.array([photo.group for photo in photos])
    names = list(dict.fromkeys(groups.tolist()))
    metrics = {
        "Interval score": lambda outcome: outcome.interval_score,
        "Coverage": lambda outcome: outcome.coverage,
        "RMSE": lambda outcome: outcome.mse**0.5,
        "CPU seconds": lambda outcome: outcome.seconds,
    }
    rows, findings = [["Metric", "Method", *names, "all"]], {name: {} for name in outcomes}
    for metric, measure in metrics.items():
        for method, results in outcomes.items():
            values = np.array([measure(outcome) for outcome in results])
            if not np.isnan(values).all():
                means = [*(values[groups == name].mean() for name in names), values.mean()]
                rows.append([metric, method, *(f"{mean:.3f}" for mean in means)])
                findings[method][metric] = values.mean()
    for method, results in outcomes.items():
        findings[method]["not converged"] = sum(outcome.converged is False for outcome in results)
    caption = f"Table 1. Half of the pixels, with noise; {LEVEL:.0%} intervals for the clean image."
    study.write_table("table-1", caption + _NO_PMF * (smurff is None), rows)
    return findings


def denoising(study: Study, photos: list[Photo], smurff: Path | None) -> dict:
    models = {
        "SMG": SingularGaussian(len(photos[0].clean) // 2),
        "NP": _product(None),
        "NND": paper_model(),
        "NND, noise learned": rf.NuclearNorm(
            "paper", center=False, noise_prior=rf.GammaPrior(0, 0)
        ),
    }
    outcomes = _compare(study, models | _OURS, photos, "denoising", smurff)
    naive = np.array([np.mean((photo.noisy - photo.clean) ** 2) for photo in photos])
    rows, findings = [["Method", "MSE over naive", "95% interval", "Share better than naive"]], {}
    for method, results in outcomes.items():
        ratios = np.array([outcome.mse for outcome in results]) / naive
        interval = "–"
        if len(ratios) > 1:
            low, high = t.interval(0.95, len(ratios) - 1, ratios.mean(), sem(ratios))
            interval = f"{low:.2f} to {high:.2f}"
        rows.append([method, f"{ratios.mean():.2f}", interval, f"{np.mean(ratios < 1):.2f}"])
        findings[method] = {"MSE over naive": ratios.mean()}
        if np.isfinite(noise := np.median([outcome.noise for outcome in results])):
            findings[method]["median noise"] = noise
    caption = "Table of appendix J.5. Denoising; the naive estimate is the noisy image."
    study.write_table("table-j5", caption + _NO_PMF * (smurff is None), rows)
    return findings


def _product(rank: int | None) -> rf.NormalProduct:
    return rf.NormalProduct(rank, penalty="paper", center=False)


def _compare(
    study: Study, models: dict, photos: list[Photo], task: str, smurff: Path | None
) -> dict[str, list[Outcome]]:
    intervals = task == "completion"
    outcomes = {} if smurff is None else {"PMF": solve_by_pmf(smurff, photos, task, study.quick)}
    for name, model in models.items():
        jobs = [(model, photo, task, study.quick, intervals) for photo in photos]
        outcomes[name] = study.map(solve, jobs)
    return outcomes
