"""The README, the manual and the docstrings that its reference is made of."""

import doctest
import inspect
import re

import matplotlib.pyplot as plt
import pytest

import rankfill as rf
from docs.conf import INTERNAL
from docs.illustrate import ILLUSTRATED, save_picture
from docs.pages import BLOCK, DOCS, run_page

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]
PUBLIC = {
    member.__name__: member
    for module in (rf, rf.convex, rf.report, rf.stats)
    for member in (getattr(module, name) for name in module.__all__)
    if callable(member)
}


def short_name(page):
    return str(page.relative_to(DOCS.parent))


@pytest.mark.parametrize("page", PAGES, ids=short_name)
def test_every_block_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = run_page(page)
    if page in ILLUSTRATED:
        save_picture(page, namespace, tmp_path)
        assert f"figures/{page.stem}.png)" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("block", ["python\nassert 1 == 2", "sh\nrankfill no-such-command"])
def test_a_broken_block_is_noticed(block, tmp_path):
    (tmp_path / "page.md").write_text(f"Text.\n\n```{block}\n```\n")
    with pytest.raises(AssertionError):
        run_page(tmp_path / "page.md")


@pytest.mark.parametrize("page", PAGES, ids=short_name)
def test_links_within_the_project_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\(([^)#:\s]+)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def functions_of(member):
    """The function itself, or those methods of a class that are rankfill's own and for users."""
    if not inspect.isclass(member):
        return [member]
    return [
        method
        for name, method in inspect.getmembers(member, inspect.isfunction)
        if not name.startswith("_")
        and name not in INTERNAL
        and method.__module__.startswith("rankfill.")
    ]


@pytest.mark.parametrize("name", PUBLIC)
def test_docstrings_have_parameters_returns_and_an_example(name):
    for function in functions_of(PUBLIC[name]):
        signature = inspect.signature(function)
        _, *parts = re.split(r"^(\w+)\n-{3,}\n", inspect.getdoc(function), flags=re.MULTILINE)
        sections = dict(zip(parts[::2], parts[1::2], strict=True))
        described = re.sub(r"(?m)^ .*|,", "", sections.get("Parameters", "")).split()
        assert set(described) == set(signature.parameters) - {"self"}, function
        assert "Returns" in sections or signature.return_annotation == "None", function
        assert ">>>" in sections.get("Examples", ""), function


@pytest.fixture(scope="module")
def shared_names():
    return run_page(DOCS / "python.md")


def run_examples(member, namespace):
    """Output is compared only where the docstring shows some."""
    for example in doctest.DocTestParser().get_examples(inspect.getdoc(member)):
        if example.want:
            assert repr(eval(example.source, namespace)) == example.want.strip()
        else:
            exec(example.source, namespace)


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_examples_run(name, shared_names, tmp_path, monkeypatch):
    """A method's example may use what the example of its class has defined."""
    monkeypatch.chdir(tmp_path)
    namespace, member = dict(shared_names), PUBLIC[name]
    run_examples(member, namespace)
    for method in functions_of(member):
        if method is not member:
            run_examples(method, dict(namespace))
    plt.close("all")
