"""The exception and the warnings that users meet."""


class InputError(ValueError):
    """Data, an option or a file that cannot be used, or a job too large for the free memory.

    The message names the place and the mend.
    """


class FitWarning(UserWarning):
    """Something about a fit that limits how far to trust it.

    Such are a column that could not be filled, holes in a group, disconnected blocks that strand
    over 1% of the cells, over a quarter of the rows or columns empty, and an interrupted run.
    """


class ConvergenceWarning(FitWarning):
    """A chain or a solver stopped before it had converged."""


class Unconverged(str):
    """A sentence among a fit's warnings that is raised as a `ConvergenceWarning`."""


class Interrupted(str):
    """A sentence among a fit's warnings that says that Ctrl-C ended the run."""


class InterruptedInWarmup(Interrupted):
    """The same, before any draw could be trusted."""
