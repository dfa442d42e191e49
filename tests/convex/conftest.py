import pytest

from rankfill.convex.problem import Problem


@pytest.fixture(params=["dense", "sparse"])
def route(request, monkeypatch):
    """Each method in turn, whatever the size of the problem."""
    monkeypatch.setattr(Problem, "suits_dense", request.param == "dense")
    return request.param
