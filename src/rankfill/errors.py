"""The exception and the warnings that users meet."""


class InputError(ValueError):
    """Data or an option that cannot be used. The message names the place and the mend."""


class FitWarning(UserWarning):
    """Something about a fit that limits how far to trust it."""


class ConvergenceWarning(FitWarning):
    """A chain or a solver stopped before it had converged."""


class Unconverged(str):
    """A sentence among a fit's warnings that is raised as a `ConvergenceWarning`."""


class Interrupted(str):
    """A sentence among a fit's warnings that says that Ctrl-C ended the run."""


class InterruptedInWarmup(Interrupted):
    """The same, before any draw could be trusted."""
