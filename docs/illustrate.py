"""Redraws the tutorial's and the how-tos' pictures: `python -m docs.illustrate [NAME ...]`.

Each function gets the names that its page has defined, so a picture shows what that code gives.
"""

import sys
from contextlib import chdir
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np

import rankfill as rf
from docs.pages import DOCS, run_page


def panels(count, height=3.2, **options):
    return plt.subplots(1, count, figsize=(8, height), layout="constrained", **options)


def draw_fills(axes, title, holes, *arrays):
    truth, fill, lower, upper = (np.asarray(array)[np.asarray(holes)] for array in arrays)
    axes.vlines(truth, lower, upper, alpha=0.3, label="90% interval")
    axes.plot(truth, fill, ".", label="fill")
    axes.axline((truth[0], truth[0]), slope=1, color="0.4", linewidth=0.8)
    axes.set(title=title, xlabel="hidden value")
    axes.legend(frameon=False)


def draw_columns(names, holed, *frames):
    figure, all_axes = panels(len(names))
    for axes, name in zip(all_axes, names, strict=True):
        draw_fills(axes, name, holed[name].isna(), *(frame[name] for frame in frames))
    return figure


def tutorial(page):
    return draw_columns(["s1", "age"], page.table, page.whole, page.filled, page.lower, page.upper)


def pipeline(page):
    new = page.X[300:]
    filled = page.imputer.transform(new)
    return draw_columns(["s2", "bmi"], new, page.whole[300:], filled, page.lower, page.upper)


def survey(page):
    whole, dropped = page.regress(page.whole), page.regress(page.survey)
    ends = {
        "without holes": whole.conf_int().to_numpy(),
        "complete rows only": dropped.conf_int().to_numpy(),
        "pooled": np.transpose(page.pooled.interval()),
    }
    figure, all_axes = panels(3, 2, sharey=True)
    for axes, at, title in zip(all_axes, (0, 3, 2), ("intercept", "items", "shift"), strict=True):
        lower, upper = np.transpose([each[at] for each in ends.values()])
        axes.errorbar((lower + upper) / 2, list(ends), xerr=(upper - lower) / 2, fmt="o")
        axes.axvline(whole.params.iloc[at], color="0.4", linewidth=0.8)
        axes.set(title=title, ylim=(2.5, -0.5))
    figure.supxlabel("coefficient, with its 95% interval", fontsize="medium")
    return figure


def sensors(page):
    return rf.report.plot_series(page.fit)


def policy(page):
    return page.effect.plot()


def ratings(page):
    figure, axes = panels(1)
    best = page.best[::-1]
    axes.hlines(best["column"], best["lower"], best["upper"], alpha=0.4, label="90% interval")
    axes.plot(best["prediction"], best["column"], "o", label="prediction")
    axes.set(xlabel="stars", xlim=(0.9, 5.1), xticks=range(1, 6))
    axes.legend(frameon=False, loc="upper left")
    return figure


def omics(page):
    figure, axes = panels(1)
    arrays = page.logs, page.filled, page.lower, page.upper
    axes.axhline(page.limit, color="C1", label="limit")
    draw_fills(axes, "", page.logs < page.limit, *arrays)
    return figure


def pictures(page):
    figure, all_axes = panels(3, 2.9)
    shown = {
        "given": np.nan_to_num(page.damaged).clip(0, 1),
        "restored": page.restored.clip(0, 1),
        "standard deviation": page.doubt.mean(axis=2),
    }
    for axes, (title, image) in zip(all_axes, shown.items(), strict=True):
        axes.imshow(image, cmap="magma")
        axes.set(title=title, xticks=[], yticks=[])
    return figure


def cluster(page):
    figure, all_axes = plt.subplots(1, 2, figsize=(8, 2.3), layout="constrained")
    shown = {"given": page.fit.observations.dense(), "denoised": page.fit.denoised()}
    for axes, (title, matrix) in zip(all_axes, shown.items(), strict=True):
        axes.imshow(matrix.T, vmin=-3, vmax=3)
        axes.set(title=title, xticks=[], yticks=[])
    return figure


DRAWINGS = {
    draw.__name__: draw
    for draw in (tutorial, survey, pipeline, sensors, policy, ratings, omics, pictures, cluster)
}
ILLUSTRATED = [DOCS / "tutorial.md", *sorted(DOCS.glob("how-to/*.md"))]


def save_picture(page, namespace, folder):
    figure = DRAWINGS[page.stem](SimpleNamespace(**namespace))
    figure.savefig(folder / f"{page.stem}.png", dpi=110)
    plt.close("all")


if __name__ == "__main__":
    for page in ILLUSTRATED:
        if page.stem in (sys.argv[1:] or DRAWINGS):
            with TemporaryDirectory() as folder, chdir(folder):
                save_picture(page, run_page(page), DOCS / "figures")
