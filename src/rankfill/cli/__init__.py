"""The `rankfill` command."""

from __future__ import annotations

import atexit
import gc
import os
import warnings
from collections.abc import Sequence

from rankfill.cli import terminal
from rankfill.errors import FitWarning, InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error is one line on stderr."""
    if arguments is None:
        # The process is ours. A short run is mostly imports, whose objects are never garbage:
        # searching them again and again, and once more at exit, takes a fifth of its time.
        # A first run adds millions of the compiler's, which are not worth collecting either.
        gc.set_threshold(5_000_000)
        atexit.register(gc.freeze)
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        terminal.complain("interrupted")
        return terminal.INTERRUPTED
    except InputError as error:
        terminal.complain(f"error: {terminal.in_command_words(str(error))}")
        return terminal.REFUSED
    except BrokenPipeError:  # Whoever read the summary has had enough of it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return terminal.FAILED
    except Exception as error:
        if os.environ.get("RANKFILL_TRACEBACK"):
            raise
        if isinstance(error, OSError):
            terminal.complain(f"error: {error if error.filename else error.strerror or error}")
        else:
            where = "Set RANKFILL_TRACEBACK=1 to see where."
            terminal.complain(f"error: {type(error).__name__}: {error} ({where})")
        return terminal.FAILED


def _run(arguments: Sequence[str] | None) -> int:
    from cyclopts import CycloptsError

    from rankfill.cli.commands import app

    try:
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # Summaries list them.
            return int(app(arguments, print_error=False, exit_on_error=False) or 0)
    except CycloptsError as error:
        error.verbose = False
        raise InputError(f"{error} See --help.") from error
