"""Figures 1, 3 and 8 to 11: the two distributions, against each other and against digits."""

from __future__ import annotations

import numpy as np
from scipy.stats import ks_2samp, skew

from experiments.study import BLUE, GREEN, GREY, ORANGE, Study, panels
from rankfill import stats


def singular_value_pairs(study: Study) -> dict:
    """Figure 1: the singular values at 7 × 2 are not sorted independent Gamma variables."""
    distribution, count = stats.nuclear_norm((7, 2)), 5000 if study.quick else 300_000
    drawn = np.linalg.svdvals(distribution.rvs(count, random_state=0))
    gammas = -np.sort(-np.random.default_rng(0).gamma(7, size=(count, 2)))
    edges = np.linspace(0, 20, 81)
    larger, smaller = np.meshgrid(edges[:-1] + 0.125, edges[:-1] + 0.125, indexing="ij")
    density = np.exp(distribution.singular_values_logpdf(np.stack([larger, smaller], axis=-1)))
    heights = {
        "Draws, 7 × 2": np.histogram2d(*drawn.T, edges, density=True)[0],
        "Proposition 3.4": density * (larger > smaller),
        "Sorted Gamma(7, 1)": np.histogram2d(*gammas.T, edges, density=True)[0],
    }
    figure, (row,) = panels(1, 3, sharey=True)
    for axes, (title, height) in zip(row, heights.items(), strict=True):
        axes.pcolormesh(edges, edges[:49], height.T[:48], cmap="Blues")
        axes.set(title=title, xlabel="larger singular value")
    row[0].set_ylabel("smaller singular value")
    study.save(figure, "figure-01")
    return {"mean gap": -np.diff(drawn).mean(), "mean gap of Gammas": -np.diff(gammas).mean()}


def digit_frequencies(study: Study, digits: np.ndarray, name: str) -> dict:
    """Figures 3 and 11. The distribution is real, so it is fitted to the transform's real part."""
    lowest = np.fft.fft2(digits)[:, :5, :5].real
    lowest -= lowest.mean(axis=0)
    best, count = stats.nuclear_norm.fit(lowest), 2000 if study.quick else 50_000
    gaussian = np.random.default_rng(0).normal(0, lowest.std(), (count, 5, 5))
    spectra = {
        name: np.linalg.svdvals(lowest),
        "nuclear norm": best.distribution.singular_values_rvs(count, random_state=0),
        "Gaussian": np.linalg.svdvals(gaussian),
    }
    findings = {"data": f"{len(digits):,} of {name}", "rate": best.rate}
    figure, (row,) = panels(1, 2, (4.4, 2.9))
    views = {"nuclear norm": lambda values: values.sum(axis=1), "singular value": np.ravel}
    for axes, (quantity, view) in zip(row, views.items(), strict=True):
        samples = {source: view(values) for source, values in spectra.items()}
        _histograms(axes, samples, (BLUE, GREEN, ORANGE))
        axes.set(xlabel=quantity, ylabel="density")
        for model in ("nuclear norm", "Gaussian"):
            distance = ks_2samp(samples[name], samples[model], method="asymp").statistic
            findings[f"KS distance in {quantity}, {model} model"] = distance
    row[1].legend(frameon=False)
    figure.suptitle("Real part of the lowest 5 × 5 frequencies")
    study.save(figure, "figure-03")

    figure, grid = panels(2, 6, (1.3, 1.3))
    reach = np.quantile(np.abs(lowest), 0.995)
    for axes, place in zip(
        grid.flat, np.random.default_rng(0).integers(len(lowest), size=12), strict=True
    ):
        axes.imshow(lowest[place], cmap="RdBu", vmin=-reach, vmax=reach)
        axes.set_axis_off()
    figure.suptitle(f"Samples of the centred frequencies of {name}")
    study.save(figure, "figure-11")
    return findings


def normal_product_spectra(study: Study) -> dict:
    """Figures 8 to 10: NND(1) beside NP(4/3), each divided by its side."""
    sides, count = ((3, 6), 300) if study.quick else ((3, 10, 30), 20_000)
    kinds = ("NND(1)", "NP(4/3)")
    jobs = [(kind, side, count) for side in sides for kind in kinds]
    drawn = dict(zip(jobs, study.map(_spectra, jobs), strict=True))
    views = {
        "figure-08": ("singular value / n", lambda singular, moduli: singular.ravel()),
        "figure-09": ("nuclear norm / n", lambda singular, moduli: singular.sum(axis=1)),
        "figure-10": ("|eigenvalue| / n", lambda singular, moduli: moduli.ravel()),
    }
    for name, (quantity, view) in views.items():
        figure, (row,) = panels(1, len(sides))
        for axes, side in zip(row, sides, strict=True):
            samples = {kind: view(*drawn[kind, side, count]) for kind in kinds}
            edges = _histograms(axes, samples, (GREEN, ORANGE))
            _draw_theory(
                axes, name, side, np.linspace(edges[0] + np.diff(edges)[0] / 2, edges[-1], 300)
            )
            axes.set(title=f"{side} × {side}", xlabel=quantity)
        row[0].set_ylabel("density")
        row[-1].legend(frameon=False, fontsize=8)
        study.save(figure, name)

    findings = {}
    for side in sides:
        exact, product = (drawn[kind, side, count][0] for kind in kinds)
        norms = product.sum(axis=1) * side
        findings[f"{side} × {side}"] = {
            "KS distance in singular value": ks_2samp(
                exact.ravel(), product.ravel(), method="asymp"
            ).statistic,
            "share under n/10, NND": np.mean(exact < 0.1),
            "share under n/10, NP": np.mean(product < 0.1),
            "NP's mean norm over Gamma's": norms.mean() / side**2,
            "NP's norm variance over Gamma's": norms.var() / side**2,
            "NP's norm skewness": skew(norms),
            "Gamma's skewness": 2 / side,
        }
    return findings


def _spectra(kind: str, side: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    shape = (side, side)
    exact = kind.startswith("NND")
    law = stats.nuclear_norm(shape) if exact else stats.normal_product(shape, factor_variance=4 / 3)
    draws = law.rvs(count, random_state=side) / side
    return np.linalg.svdvals(draws), np.abs(np.linalg.eigvals(draws))


def _draw_theory(axes, name: str, side: int, points: np.ndarray) -> None:
    exact = stats.nuclear_norm((side, side))
    product = stats.normal_product((side, side), factor_variance=4 / 3)
    unscaled = side * points
    if name == "figure-08":
        curves = {
            "NND limit": (GREEN, exact.limiting_singular_value_pdf(unscaled)),
            "NP limit": (ORANGE, product.limiting_singular_value_pdf(unscaled)),
        }
    elif name == "figure-09":
        curves = {"Gamma(n², 1)": (GREY, exact.norm_distribution().pdf(unscaled))}
    else:
        rings = 2 * np.pi * unscaled * product.limiting_eigenvalue_pdf(unscaled)
        curves = {"NP limit": (ORANGE, rings)}
    for label, (colour, density) in curves.items():
        axes.plot(points, side * density, "--", color=colour, linewidth=1, label=label)


def _histograms(axes, samples: dict[str, np.ndarray], colours: tuple[str, ...]) -> np.ndarray:
    edges = np.linspace(*np.quantile(np.concatenate(list(samples.values())), [0, 0.999]), 61)
    for (label, values), colour in zip(samples.items(), colours, strict=True):
        heights = np.histogram(values, edges)[0] / (len(values) * np.diff(edges))
        axes.stairs(heights, edges, color=colour, label=label, linewidth=1.3)
    return edges
