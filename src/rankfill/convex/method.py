"""What the dense and the factored method have in common, and the loop that drives either."""

from __future__ import annotations

from typing import Protocol

from rankfill.arrays import Array
from rankfill.convex.problem import Outcome, Problem
from rankfill.convex.programs import Program

MAX_ITERATIONS = 10_000


class Method(Protocol):
    """An iteration that carries its state from one program to the next, as a warm start."""

    iterations: int
    """Since the last `aim`."""
    top: float
    """‖P(Y)‖₂, or a little less: from this penalty on the answer is zero."""

    @property
    def on_target(self) -> bool:
        """Whether the iterations work on the program itself, rather than one on the way to it."""

    def aim(self, program: Program, tol: float) -> None:
        """Turn to a program."""

    def advance(self) -> None:
        """Take a short run of iterations."""

    def predict(self, rows: Array, cols: Array) -> Array:
        """(cells,) the iterate at those positions of the problem."""

    def promising(self) -> bool:
        """Whether a cheap estimate says that the gap may be within the tolerance."""

    def certify(self, final: bool) -> Outcome:
        """The iterate with a valid gap, which need be tight only if it passes or is `final`."""


def method_for(problem: Problem) -> Method:
    if problem.suits_dense:
        from rankfill.convex.splitting import Splitting

        return Splitting(problem)
    from rankfill.convex.factored import Factored

    return Factored(problem)


def solve(method: Method, program: Program, tol: float, max_iterations: int) -> Outcome:
    """Iterate until the gap is within `tol`, or the iterations are spent."""
    method.aim(program, tol)
    while True:
        method.advance()
        spent = method.iterations >= max_iterations
        if spent or method.promising():
            outcome = method.certify(final=spent)
            if spent or outcome.converged:
                return outcome
