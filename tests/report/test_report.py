import base64
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from toys import Marginals, Offsets

import rankfill as rf
from rankfill import report
from rankfill.data.intake import observe
from rankfill.report import imputed, tables, trust
from rankfill.report.window import Window, observed_shares

pytestmark = pytest.mark.filterwarnings("ignore::rankfill.errors.FitWarning")

NAMES = [
    "<script>document.title='ran'</script>",
    '"><img src=x onerror=alert(1)>',
    r"$\frac{1}$ & $",
    "{{ 7 * 7 }}",
    "年齢\x00\n",
]


def additive(rows, columns, missing=0.2, seed=0):
    rng = np.random.default_rng(seed)
    matrix = (
        rng.normal(size=(rows, 1)) + rng.normal(size=columns) + rng.normal(0, 0.5, (rows, columns))
    )
    return np.where(rng.random(matrix.shape) < missing, np.nan, matrix)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.pictures, self.words = set(), {}, []
        self.feed(html)
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        assert not {"href", "onerror"} & set(attributes)
        if tag == "img":
            kind, content = attributes["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            self.pictures[attributes["alt"]] = ElementTree.fromstring(base64.b64decode(content))

    def handle_data(self, data):
        self.words.append(data)


def written(fit, folder, **options):
    report.write_report(fit, folder / "report.html", **options)
    return Page((folder / "report.html").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def fit():
    frame = pd.DataFrame(
        additive(200, 5), columns=NAMES, index=[f"<b>{i // 2}" for i in range(200)]
    )
    frame["<i>text</i>"] = "words"
    return replace(rf.fit(frame, Offsets(), noise=0.5), warnings=("Mind <u>this</u>.",))


@pytest.fixture(scope="module")
def path(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    fit.report(path)
    return path


def test_page_states_what_evaluate_measures(fit, path):
    page, holes = Page(path.read_text(encoding="utf-8")), 1000 - fit.observations.count
    scores = rf.evaluate(fit.observations.dense(), model=Offsets(), noise=0.5)
    assert f"{holes} cells" in page.text
    assert f"{1 - scores.rmse / scores.baseline_rmse:.0%} less error" in page.text
    assert f"held {scores.coverage:.0%}" in page.text
    assert "Warning. Mind <u>this</u>." in page.text
    assert len(page.pictures) >= 5


def test_text_stays_text(fit, path):
    page, summary = Page(path.read_text(encoding="utf-8")), Page(fit._repr_html_())
    assert not {"script", "u"} & page.tags
    assert all(name in page.text for name in NAMES[:4])
    assert summary.tags == {"table", "caption", "b", "tr", "th", "td"}
    assert "<i>text</i>" in summary.text
    drawn = "".join(page.pictures["The data before and after the fit"].itertext())
    assert all(name in drawn for name in (NAMES[2], NAMES[3], "年齢"))


@pytest.mark.parametrize("width", [1200, 400])
def test_page_renders_in_a_browser(path, tmp_path, width):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    # The page forbids scripts, so the measuring is done by a frame around it.
    frame = tmp_path / "frame.html"
    frame.write_text(
        f"""<iframe src="{path.as_uri()}" width={width} onload="
        const page = this.contentDocument, root = page.documentElement;
        document.body.textContent = JSON.stringify({{
          title: page.title, overflow: root.scrollWidth - root.clientWidth,
          widths: [...page.images].map(image => image.naturalWidth),
          fetched: page.defaultView.performance.getEntriesByType('resource').length}})">
        </iframe>"""
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", frame.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=240).stdout
    seen = json.loads(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1])
    widths = seen.pop("widths")
    assert len(widths) >= 5
    assert min(widths) > 250
    assert seen == {"title": "rankfill report", "overflow": 0, "fetched": 0}


@pytest.mark.parametrize(
    ("model", "missing", "expected"),
    [
        (rf.Adaptive(), 0.2, "Traces of the simulation"),
        (rf.NuclearNorm(), 0, "Traces of the simulation"),
        (rf.NormalProduct(), 0.2, "Traces of the simulation"),
        (rf.SoftImpute(), 0.2, "Held-out error at each penalty"),
        (rf.Shrinkage(), 0, "The strength of each pattern"),
    ],
)
def test_every_model_after_loading(model, missing, expected, tmp_path):
    sampled = expected.startswith("Traces")
    options = {"noise": 0.5, "draws": 30, "warmup": 30} if sampled else {}
    rf.fit(additive(30, 14, missing), model, **options).save(tmp_path / "saved")
    page = written(rf.load(tmp_path / "saved"), tmp_path)
    assert expected in page.pictures
    assert ("Do the error bars hold?" in page.text) == sampled
    assert ("cannot be repeated" in page.text) == isinstance(model, rf.Shrinkage)
    assert not re.search(r"\b(nan|None)\b", page.text)


def test_sparse_matrix_too_large_to_form(tmp_path):
    rng, shape = np.random.default_rng(0), (150_000, 100_000)
    cells = np.unique((rng.random((5000, 2)) ** 8 * shape).astype(int), axis=0)
    data = sparse.coo_array((rng.normal(size=len(cells)), cells.T), shape)
    fit = rf.fit(data, rf.SoftImpute(penalty=5.0, units="shared"))
    assert "those with the most data" in written(fit, tmp_path).text
    assert np.isfinite(Window(fit).data).sum() > 300
    assert (tmp_path / "report.html").stat().st_size < 2_000_000


@pytest.mark.parametrize(
    "data", [[[3.0]], [[1.0, np.nan, 2.0]], [[7.0, 7.0], [7.0, np.nan], [7.0, 7.0]]]
)
def test_degenerate_data(data, tmp_path):
    page = written(rf.fit(data, draws=10, warmup=10), tmp_path)
    assert "less error" not in page.text
    assert not re.search(r"\bnan\b", page.text)


def test_evaluation_can_be_given_or_declined(fit, tmp_path):
    assert "No test on hidden cells" in written(fit, tmp_path, evaluation=False).text
    own = rf.evaluate(fit.observations.dense(), fraction=0.3, level=0.5, model=Offsets(), noise=0.5)
    assert "meant to hold 50%" in written(fit, tmp_path, evaluation=own).text
    with pytest.raises(rf.InputError, match="Evaluate the data"):
        written(fit, tmp_path, evaluation=rf.evaluate(additive(20, 5), model=Offsets()))
    with pytest.raises(rf.InputError, match="does not exist"):
        fit.report(tmp_path / "absent" / "report.html")


def answers(data, **options):
    fit = rf.fit(data, Offsets(), **options)
    return [verdict.answer for verdict in trust.verdicts(fit, trust.check(fit, True).evaluation)]


def test_poor_fits_are_called_poor():
    assert answers(additive(100, 20), noise=0.1)[2] == "Too narrow"
    assert answers(np.random.default_rng(0).normal(size=(100, 20)), noise=1.0)[1] == "No gain"
    assert answers(additive(100, 20), noise=0.5, draws=4)[3] == "No"
    assert answers(additive(10, 5), noise=0.5)[1:3] == ["Too few to tell"] * 2


def test_gaps_are_tested_by_gaps():
    gapped = additive(200, 10, missing=0.01)
    for column in range(10):
        gapped[15 * column : 15 * column + 20, column] = np.nan
    assert re.search("stretches of 2[012]", trust.check(rf.fit(gapped, Offsets()), True).account)
    for missing in (0.1, 0.6):
        assert (
            "at random" in trust.check(rf.fit(additive(200, 10, missing), Offsets()), True).account
        )


@pytest.mark.parametrize("seed", range(5))
def test_blocks_of_the_map_hold_the_observed_share(seed):
    height, width = np.random.default_rng(seed).integers(2, 40, size=2)
    data = additive(height, width, 0.4, seed)
    shares = observed_shares(observe(data), side=7)
    down, across = (
        np.arange(height) * shares.shape[0] // height,
        np.arange(width) * shares.shape[1] // width,
    )
    for (i, j), share in np.ndenumerate(shares):
        assert share == pytest.approx(np.isfinite(data[np.ix_(down == i, across == j)]).mean())


def test_pictures_and_tables_show_the_fills_of_the_fit():
    data = additive(40, 6, missing=0)
    data[data < -1] = np.nan
    fit = rf.fit(data, rf.Adaptive(units="shared"), below=-1, draws=30, warmup=30)
    before, after = (
        axes.images[0].get_array() for axes in report.plot_before_after(fit, Figure()).axes[:2]
    )
    np.testing.assert_array_equal(before.filled(np.nan), data)
    np.testing.assert_allclose(after, fit.completed())
    rows = tables.doubtful_rows(Window(fit))
    assert rows
    for row, column, fill, _ in rows:
        assert np.isnan(data[int(row), int(column)])
        assert float(fill) == pytest.approx(after[int(row), int(column)], abs=0.06)


def test_plots_that_a_fit_lacks_say_so():
    fit = rf.fit(additive(20, 10, 0), rf.Shrinkage())
    for plot in (report.plot_traces, report.plot_validation):
        with pytest.raises(rf.InputError, match="This fit"):
            plot(fit, Figure())


def test_summary_loads_no_plotting_library():
    code = "import sys, rankfill.report; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_labels_are_plotted_and_scored_as_labels(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"job": rng.choice([NAMES[2], "b", "b", "c", None], 600), "x": additive(600, 1)[:, 0]}
    )
    fit = rf.fit(frame, Marginals())
    page = written(fit, tmp_path)
    assert NAMES[2][:12] in "".join(page.pictures["Imputed and observed values of job"].itertext())
    assert re.search(r"job nominal \d+ \(\d+%\) b \d+% wrong", page.text)
    assert not re.search(r"\bnan\b", page.text)
    assert len(report.plot_imputed(fit, Figure()).axes) == 2


def test_holes_beyond_anything_observed_are_pointed_out():
    def sentences(data):
        fit, rng = rf.fit(data, Offsets(), noise=0.5), np.random.default_rng(0)
        return " ".join(imputed.extrapolations(fit, imputed.comparisons(fit, rng), rng))

    assert not sentences(additive(300, 5))
    trend = additive(300, 5, missing=0) + np.arange(300)[:, None] / 5
    trend[200:, 0] = np.nan
    assert re.search(
        r"0: \d+% of the fills lie outside.* 0 was never observed there", sentences(trend)
    )
