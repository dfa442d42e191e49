"""What a fit found, in words for the summary, and what it has to warn of."""

from collections.abc import Callable

import numpy as np

from rankfill.arrays import Array
from rankfill.data.observations import Observations
from rankfill.factor.conditional import Conditional
from rankfill.factor.draws import FactorDraws
from rankfill.factor.evidence import Evidence
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.likelihoods.numeric import Numeric
from rankfill.factor.likelihoods.two_part import TwoPart
from rankfill.factor.new_rows import RowLaw
from rankfill.factor.posterior import FactorPosterior
from rankfill.factor.state import State
from rankfill.linalg.factors import singular_basis
from rankfill.phrases import listed

_AXES = {
    (False, False): "none",
    (True, False): "rows",
    (False, True): "columns",
    (True, True): "both",
}
_SAMPLE_CELLS = 2000
_SEARCHED_CELLS = 2**20
_NAMED_COLUMNS = 8
TAIL_DOUBT = 0.6
"""How far the depth of a censored tail is misjudged in real tables, as a log ratio."""

Signal = Callable[[Array, Array], Array]


def findings(state: State) -> dict[str, str]:
    spec, noise, encoding = state.spec, state.noise, state.encoding
    found = {
        "units": "shared" if spec.shared_units else "columns",
        "ordered": _AXES[bool(spec.ordered[0]), bool(spec.ordered[1])],
    }
    rows, cols = (side.prior.uses_mask for side in state.sides)
    optional = {
        "noise varies over": _axes(
            noise.shapes[0] < 20, noise.shapes[1] < 20 and spec.shared_units
        ),
        "heavy tails": noise.tails is not None and f"{1 - noise.tails.shares[0]:.1%} of cells",
        "informed by the holes": _axes(rows, cols),
        "features explain": _explained(state),
        "local variation": spec.field and "modelled",
        "warped": _warped(encoding),
    }
    return found | {name: text for name, text in optional.items() if text}


def tail_doubt(state: State) -> float:
    """`FactorPosterior.tail_doubt`: none where all that was seen is normal with one variance."""
    shapes = state.noise.shapes[0], state.rows.prior.shape
    numeric = state.encoding.first(Numeric)
    warped = numeric is not None and numeric.transform.curvature.any()
    return TAIL_DOUBT if warped or state.noise.tails is not None or min(shapes) < 20 else 0.0


def of_row_law(law: RowLaw, encoding: Encoding, *, shared: bool) -> dict[str, str]:
    """The same for a fit whose rows were integrated out."""
    found = {
        "units": "shared" if shared else "columns",
        "ordered": "none",
        "long side": "integrated out",
        "heavy tails": f"{1 - law.tails[1, 0]:.1%} of cells" * (law.tails.shape[1] > 1),
        "warped": _warped(encoding),
    }
    return {name: text for name, text in found.items() if text}


def _warped(encoding: Encoding) -> str:
    two_part = encoding.first(TwoPart)
    numeric = encoding.first(Numeric) if two_part is None else two_part.amount
    return _columns(numeric.transform.curvature[encoding.types[:-1]] > 0) if numeric else ""


def noise_of(posterior: FactorPosterior, cells: Observations, *, shared: bool) -> float | Array:
    """In the data's units, gross errors left out: (columns,), or pooled over the cells if shared.

    Under a probit it is the spread of the values about their signal. A nominal column has NaN.
    """
    assert isinstance(posterior.latents, FactorDraws | Conditional)
    (height, width), (cuts, _, slopes, _) = cells.shape, posterior.encoding.latent_columns
    spreads = (posterior.latents.column_noise * slopes)[:width]
    if len(probit := np.flatnonzero(cuts[:width] > 0)):
        count = int(np.clip(_SAMPLE_CELLS // len(probit), 1, height))
        rows = np.random.default_rng(0).integers(height, size=count * len(probit))
        value, signal = (
            posterior.std(rows, np.tile(probit, count), of) for of in ("value", "signal")
        )
        spreads[probit] = np.sqrt((value**2 - signal**2).clip(0).reshape(count, -1).mean(axis=0))
    if shared and not cells.declared:
        return float(np.sqrt(np.average(spreads**2, weights=cells.column_counts)))
    return np.asarray(spreads)


def spectrum(state: State) -> Array:
    """(rank,) singular values of one draw's product of factors."""
    if state.rank == 0:
        return np.zeros(0)
    return singular_basis(state.rows.factors[:, 1:], state.cols.factors[:, 1:])[1]


def _explained(state: State) -> str:
    """The share of each side's variance, offsets and factors together, that given features fit."""
    said = []
    for name, side, other in zip(("rows", "columns"), state.sides, state.sides[::-1], strict=True):
        if (own := side.prior.regression) is not None and own.design.given:
            given, sizes = (
                own.design.given,
                np.append(1, np.mean(other.factors[:, 1:] ** 2, axis=0)),
            )
            fitted = (own.design.values[:, :given] @ own.slopes[:given]).var(axis=0)
            share = fitted @ sizes / (side.factors.var(axis=0) @ sizes + 1e-300)
            said.append(f"{min(1, share):.0%} of the {name}")
    return " and ".join(said)


def _axes(rows: bool, cols: bool) -> str:
    return " and ".join(["rows"] * bool(rows) + ["columns"] * bool(cols))


def _columns(chosen: Array) -> str:
    return (
        "all columns"
        if chosen.all()
        else f"{chosen.sum():,} of {len(chosen):,} columns" * bool(chosen.any())
    )


def warnings(
    evidence: Evidence, encoding: Encoding, signal: Signal, rng: np.random.Generator
) -> tuple[str, ...]:
    """`signal` gives the fitted latent signal at paired rows and columns."""
    cells, said = evidence.cells, []
    empty = np.flatnonzero(np.isnan(encoding.latent_columns[2, : cells.shape[1]]))
    if len(empty):
        names = listed(map(cells.column_name, empty.tolist()), _NAMED_COLUMNS)
        said.append(
            f"No observed cell gives a scale to column {names}, which stays missing. If all "
            'columns are in one unit, pass Adaptive(units="shared").'
        )
    if evidence.censored is None and _holes_are_low(cells, encoding, signal, rng):
        said.append(
            "The holes lie where the fitted values are low, as under a detection limit. If cells "
            "are missing because they were low, fills are too high and intervals too narrow: pass "
            "the limit as below=."
        )
    return tuple(said)


def _holes_are_low(
    cells: Observations, encoding: Encoding, signal: Signal, rng: np.random.Generator
) -> bool:
    """Ratings are exempt: people skip what they would dislike, and no limit is at work."""
    width = cells.shape[1]
    measured = (encoding.latent_columns[0, :width] == 0) & (np.diff(encoding.extras) == 0)
    measured &= encoding.varied[encoding.types[:-1]] & (cells.column_counts > 0)
    if cells.density < 0.2 or not measured.any():
        return False
    height = min(cells.shape[0], max(_SAMPLE_CELLS, _SEARCHED_CELLS // width))
    own = slice(cells.row_starts[height])
    holes = np.tile(measured, (height, 1))
    holes[cells.rows[own], cells.cols[own]] = False
    places = np.flatnonzero(holes)
    if len(places) < 20 or not measured[cells.cols[own]].any():
        return False
    at = np.divmod(
        rng.choice(places, min(len(places), _SAMPLE_CELLS), replace=False), holes.shape[1]
    )
    seen = rng.choice(np.flatnonzero(measured[cells.cols[own]]), _SAMPLE_CELLS)
    low, usual = signal(*at), signal(cells.rows[seen], cells.cols[seen])
    # The chance that a hole is fitted below an observed cell. Holes in one row or run count once.
    chance = 1 - np.sort(usual).searchsorted(low).mean() / len(usual)
    separate = min(len(np.unique(at[0])), int((holes[1:] > holes[:-1]).sum()) + 1)
    return bool(chance > 0.66 and (chance - 0.5) * np.sqrt(12 * separate) > 5)
