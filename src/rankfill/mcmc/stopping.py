"""When the chains have run long enough.

Checks fall on iterations fixed in advance, so the length of a run depends on the seed alone.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from rankfill.arrays import Array
from rankfill.mcmc import diagnostics
from rankfill.mcmc.sampler import Diagnostics, Plan
from rankfill.mcmc.store import History
from rankfill.threads import Threads

_SUSPECTS = 24
_PATIENCE = 500


@dataclass
class Stopping:
    """Checks after `plan.min_draws`, and again whenever the run has grown by a few per cent."""

    next_check: int
    forecast: int
    """A guess at the final length, for the progress bar alone."""
    first: int = 0
    """Iterations before this one count as warm-up."""
    suspects: Array = field(default_factory=lambda: np.arange(0))
    """The cells that did worst in the last full check."""
    patience: int = 500
    """The next length at which chains that R-hat still tells apart are given up."""

    def check(
        self, history: History, stored: Array, plan: Plan, threads: Threads
    ) -> Diagnostics | None:
        """The diagnostics if the run is over; else None, with the next check set.

        `stored` are the iterations whose draws are kept. Unless the state holds running moments,
        they are all that the answers rest on, and so they must pass by themselves too.
        """
        length, last = history.length, history.length >= plan.max_draws
        overdue = plan.discard and length >= self.patience
        starts = [0, length // 4, length // 2] if plan.discard else [0]
        failed: dict[int, Diagnostics] = {}
        best_ess = 0.0
        for first in (first for first in starts if first == 0 or length - first >= plan.min_draws):
            watched = history.watched(first)
            result = None if last or overdue else self._quick_refusal(watched)
            if result is None:
                result, too_few = diagnostics.diagnose(watched, threads), False
                kept = stored[(stored >= first) & (stored % history.stride == 0)] // history.stride
                if result.converged and plan.discard and len(kept) < watched.shape[1]:
                    result = diagnostics.diagnose(history.watched(0)[:, kept], threads)
                    too_few = len(watched) * len(kept) < 3 * diagnostics.MIN_ESS
                if result.converged or too_few:
                    self.first = first
                    return result
                failed[first], self.suspects = result, _worst_cells(result)
            least = min(diagnostics.extremes(result)[1], diagnostics.tail_extreme(result))
            best_ess = max(best_ess, least)
        if last or overdue:
            first = min(failed, key=lambda first: diagnostics.extremes(failed[first])[0])
            # Past its limit after so many draws, R-hat means an ESS that the rest cannot mend.
            if last or diagnostics.extremes(failed[first])[0] > diagnostics.MAX_RHAT:
                self.first = first
                return failed[first]
            self.patience *= 2
        # Long steps make checks cheap beside them, so these come more often.
        growth = 1.05 if plan.threaded else 1.12
        self.next_check = min(plan.max_draws, max(length + 2, int(length * growth)))
        guess = int(length * min(4.0, diagnostics.MIN_ESS / max(best_ess, 1.0)))
        self.forecast = min(plan.max_draws, max(guess, self.next_check))
        return None

    def _quick_refusal(self, watched: Array) -> Diagnostics | None:
        """The suspects' diagnostics, if they alone prove that the full check would fail."""
        if len(self.suspects) == 0:
            return None
        result = diagnostics.diagnose(watched.reshape(*watched.shape[:2], -1)[..., self.suspects])
        failures = diagnostics.failing(result).sum()
        return result if failures > diagnostics.tolerated_failures(watched.shape[-1]) else None


def _worst_cells(result: Diagnostics) -> Array:
    """Flat indices of the worst cells of the worst matrix."""
    excess_rhat = (result.rhat - 1) / (diagnostics.MAX_RHAT - 1)
    ess = diagnostics.least_ess(result)
    badness = np.nan_to_num(np.maximum(excess_rhat, diagnostics.MIN_ESS / (ess + 1e-9)))
    badness = badness.reshape(-1, badness.shape[-1])
    matrix = int((badness > 1).sum(axis=1).argmax())
    worst: Array = np.argsort(-badness[matrix])[:_SUSPECTS]
    return worst + matrix * int(badness.shape[1])
