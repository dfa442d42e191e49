"""Imports run one way: a module imports only from its own layer or from those below."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import rankfill

SOURCE = Path(rankfill.__file__).parent
LAYERS = [
    {"arrays", "checks", "errors", "phrases", "threads", "cores", "atomic"},
    {"data", "linalg", "kernels"},
    {"estimates", "mcmc", "convex", "stats"},
    {"dynamics", "factor", "panels", "pictures", "trees"},
    {"models"},
    {"results"},
    {"report"},
    {"api"},
    {"files", "imputer"},
    {"cli", "__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def imported_parts(path):
    """The top-level parts of rankfill that a file imports, at any depth of nesting."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import, which this test cannot follow"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        parts = {name.split(".")[1] for name in names if name.startswith("rankfill.")}
        yield from parts - {"__version__"}


def edges():
    for path in sorted(SOURCE.rglob("*.py")):
        file = path.relative_to(SOURCE)
        own = file.parts[0].removesuffix(".py")
        for part in imported_parts(path) if own != "__init__" else ():
            if part != own:
                yield file, own, part


def test_every_part_has_a_layer():
    parts = {path.relative_to(SOURCE).parts[0].removesuffix(".py") for path in SOURCE.rglob("*.py")}
    assert parts - {"__init__"} <= set(HEIGHT)


def test_no_import_points_upward():
    upward = [f"{file} imports {part}" for file, own, part in edges() if HEIGHT[part] > HEIGHT[own]]
    assert not upward


def test_parts_of_one_layer_form_no_cycle():
    graph = TopologicalSorter()
    for _, own, part in edges():
        graph.add(own, part)
    order = list(graph.static_order())
    assert order.index("data") < order.index("models") < order.index("api")
