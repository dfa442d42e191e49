"""The `rankfill` command."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence

from cyclopts import CycloptsError

from rankfill.cli import terminal
from rankfill.cli.commands import app
from rankfill.errors import FitWarning, InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error is one line on stderr."""
    try:
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # Summaries list them.
            status = app(arguments, print_error=False, exit_on_error=False)
    except KeyboardInterrupt:
        terminal.complain("interrupted")
        return terminal.INTERRUPTED
    except CycloptsError as error:
        error.verbose = False
        terminal.complain(f"error: {error} See --help.")
        return terminal.REFUSED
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
            terminal.complain(f"error: {error}")
        else:
            where = "Set RANKFILL_TRACEBACK=1 to see where."
            terminal.complain(f"error: {type(error).__name__}: {error} ({where})")
        return terminal.FAILED
    return int(status or 0)
