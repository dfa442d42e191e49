"""Geweke's test of the sweep, with each part switched on, and of `NormalProduct`."""

from dataclasses import replace

import numpy as np
import pytest
from calibration import assert_calibrated, assert_miscalibrated, geweke

import rankfill as rf
from rankfill.data import shards
from rankfill.data.observations import Observations
from rankfill.factor import gauge, hierarchy, tails
from rankfill.factor.backends import local
from rankfill.factor.backends.base import Groups
from rankfill.factor.backends.local import LocalBackend
from rankfill.factor.backends.sharded import ShardedBackend
from rankfill.factor.likelihoods.base import PROBIT_VARIANCE
from rankfill.factor.likelihoods.encoding import Encoding
from rankfill.factor.likelihoods.nominal import Nominal, Tree
from rankfill.factor.likelihoods.ordinal import Ordinal
from rankfill.factor.likelihoods.two_part import TwoPart
from rankfill.factor.noise import MIN_SHAPES, Noise
from rankfill.factor.priors import dynamic, normal, regression
from rankfill.factor.spacing import Spacing
from rankfill.factor.specification import Specification
from rankfill.factor.state import Side, State
from rankfill.factor.sweep import sweep
from rankfill.factor.terms import field, groups
from rankfill.kernels import bins
from rankfill.mcmc.sampler import Phase
from rankfill.models.normal_product.sampler import ProductSampler, ProductState
from rankfill.threads import Threads

SHAPE, RANK, PRIOR_SHAPE, LIMIT = (6, 4), 2, 4.0, -0.5
SEEN = np.random.default_rng(0).random(SHAPE) < 0.8
PLAIN = Encoding.linear(SHAPE[1], 0.0, 1.0)
FEATURES = np.array([[1, -2, 0, 1, 3, -3], [2, -1, 0, 0, 1, -2], [-1, -1, 0, 2, 1, -1]]).T / 4
DESIGN = regression.Design(FEATURES, np.array([0, 0, 1]), given=2)
CODES = np.array([0, 1, 0, 2, 1, 0], np.int32)


def mixed_encoding():
    """A number, an ordinal, a nominal and a semicontinuous column: six latent columns."""
    one = PLAIN.likelihoods[0]

    def wide(record):
        arrays = {k: v for k, v in vars(record).items() if isinstance(v, np.ndarray)}
        return {name: np.repeat(array, 4, axis=-1) for name, array in arrays.items()}

    parts = {
        "transform": replace(one.transform, **wide(one.transform)),
        "bounds": replace(one.bounds, **wide(one.bounds)),
    }
    numeric = replace(one, **wide(one), **parts)
    levels, counts = np.tile(np.arange(3.0), (4, 1)), np.tile([3.0, 4, 2], (4, 1))
    ordinal = Ordinal.of(levels, counts, np.full((2, 4), np.inf))
    nominal = Nominal({2: Tree.of(levels[0], counts[0])})
    likelihoods = (numeric, ordinal, nominal, TwoPart(numeric, np.zeros(4), np.full(4, 0.2)))
    return Encoding(
        likelihoods, np.arange(5) % 4, np.arange(4), np.array([0, 0, 1, 1]), np.ones(4, bool)
    )


MIXED = mixed_encoding()
STARS = replace(
    PLAIN, likelihoods=(Ordinal.of(np.arange(3.0)[None], np.ones((1, 3)), np.zeros((2, 1))),)
)


def mixed_values(z):
    """The data that a (rows, 6) latent matrix gives, worked out apart from the likelihoods."""
    _, ordinal, nominal, _ = MIXED.likelihoods
    tree = nominal.trees[2]
    sides = np.sign(z[:, [2, 4]] - tree.cuts)
    level = ((tree.paths == sides[:, None]) | (tree.paths == 0)).all(axis=2).argmax(axis=1)
    amounts = np.where(z[:, 5] > 0.2, z[:, 3], 0)
    return np.column_stack([z[:, 0], (z[:, 1, None] > ordinal.cuts[1]).sum(axis=1), level, amounts])


def weights_from_prior(count, least, rng):
    finite = hierarchy.SHAPES[:-1]
    chances = np.append(finite >= least, len(finite))
    shape = rng.choice(hierarchy.SHAPES, p=chances / chances.sum())
    return shape, np.ones(count) if shape == np.inf else rng.gamma(shape, 1 / shape, count)


def side_from_prior(count, learned, rng, ordered, informed):
    size = RANK + 1
    precision = np.where(
        np.array(learned)[[0, 1, 1]], rng.gamma(PRIOR_SHAPE, 1 / PRIOR_SHAPE, size), 1
    )
    shape, weights = weights_from_prior(count, 2, rng)
    series = rng.normal(size=(count, size)) / np.sqrt(weights[:, None] * precision)
    centre = rng.normal(size=size) / np.sqrt(np.append(1, normal.CENTRE_WEIGHT * precision[1:]))
    gamma = PRIOR_SHAPE, np.full(2, PRIOR_SHAPE)
    prior = normal.NormalPrior(centre, precision, learned, *gamma, weights, shape, True)
    if ordered:
        prior = dynamic.DynamicPrior(**prior.basics(), rho=rng.choice(dynamic.RHOS, size))
        intervals = np.resize([1, 4, 1, 0.5, 1] if ordered == "uneven" else 1, count)
        prior.spacing = Spacing.of(intervals.cumsum())
        for line, interval in enumerate(intervals[1:], 1):
            r = prior.rho if interval == 1 else prior.rho.clip(0) ** interval
            series[line] = r * series[line - 1] + np.sqrt(1 - r**2) * series[line]
    if informed:
        rates = rng.exponential(1 / regression.RATE_PRIOR, (2, 2))
        ridges = rng.exponential(1 / rates)
        spreads = (ridges[[0, 1, 1]][:, DESIGN.groups].T * precision) ** -0.5
        slopes = spreads * rng.normal(size=spreads.shape)
        prior.regression = regression.Regression(DESIGN, slopes, ridges, rates)
    return Side(prior.means() + series, prior)


def noise_from_prior(shape, rng, shared, heavy):
    """With a weight for every cell of the matrix, if heavy."""
    level = rng.gamma(PRIOR_SHAPE, 1 / PRIOR_SHAPE)
    (row_shape, rows), (column_shape, cols) = (
        weights_from_prior(n, least, rng) for n, least in zip(shape, MIN_SHAPES, strict=True)
    )
    if not shared:
        column_shape, cols = MIN_SHAPES[1], rng.gamma(MIN_SHAPES[1], 1 / MIN_SHAPES[1], shape[1])
    noise = Noise(rows, level * cols, level, PRIOR_SHAPE, (row_shape, column_shape), 0.0)
    if heavy:
        noise.tails = tails.Tails(rng.dirichlet(tails.PRIOR_COUNTS[:3]), np.ones(np.prod(shape)))
        noise.tails.weights /= rng.choice(tails.VARIANCES[:3], np.prod(shape), p=noise.tails.shares)
    return noise


def field_from_prior(lags, rng):
    noise = noise_from_prior(SHAPE, rng, shared=True, heavy=True)
    slopes = rng.normal(size=len(lags)) / np.sqrt(field.SLOPE_PRECISION)
    edge, values = rng.gamma(field.EDGE_PRIOR[0], 1 / field.EDGE_PRIOR[1]), np.zeros(SHAPE)
    for cell, (i, j) in enumerate(np.ndindex(SHAPE)):
        inside = [i >= down and j >= across for down, across in lags]
        precision = noise.rows[i] * noise.cols[j] * noise.cells[cell] * (1 if all(inside) else edge)
        values[i, j] = rng.normal() / np.sqrt(precision)
        for slope, (down, across), present in zip(slopes, lags, inside, strict=True):
            values[i, j] += slope * values[i - down, j - across] * present
    return field.Field(values, lags, slopes, noise, edge)


def scores(
    ordered=(False, False),
    informed=False,
    heavy=False,
    lags=None,
    censored=False,
    mixed=False,
    grouped=False,
    held=False,
    single=False,
    sharded=None,
):
    """`sharded` is the encoding, of one type, of cells that are kept in shards."""
    encoding, shape = (MIXED, (6, 6)) if mixed else (sharded or PLAIN, SHAPE)
    cuts, everywhere = encoding.latent_columns[0], np.indices(shape).reshape(2, -1)
    known = np.where(cuts == 1, np.sqrt(PROBIT_VARIANCE), np.nan)
    labelling = (Groups(CODES, 3, np.ones(shape[1], bool)),) * grouped
    spec = Specification(shared_units=not mixed, prior_shape=PRIOR_SHAPE)

    def from_prior(rng):
        learned = [(True, True), (not mixed, False)]
        sides = [
            side_from_prior(shape[axis], learned[axis], rng, ordered[axis], informed and not axis)
            for axis in (0, 1)
        ]
        noise = noise_from_prior(shape, rng, not mixed, heavy)
        noise.cols[cuts == 1] = 1 / PROBIT_VARIANCE
        noise.held = sides[0].prior.held = sides[1].prior.held = held
        state = State(spec, encoding, *sides, noise, None, sweeps=int(rng.integers(1, 5)))
        if grouped:
            spreads = rng.choice(groups.SPREADS, shape[1])
            effects = spreads * rng.normal(size=(3, shape[1]))
            state.terms.append(groups.GroupEffects(0, CODES, effects, spreads))
        state.terms += [] if lags is None else [field_from_prior(lags, rng)]
        for side in sides * single:
            side.factors, side.prior.weights = (
                np.float32(side.factors),
                np.float32(side.prior.weights),
            )
        for term in state.terms * single:
            term.values = np.float32(term.values)
        return state

    def simulate(state, rng):
        """The cells' own weights and z are drawn afresh with the data, as their prior has them."""
        noise, weights = state.noise, np.ones(shape)
        if heavy:
            weights /= rng.choice(tails.VARIANCES[:3], shape, p=noise.tails.shares) ** (cuts == 0)
        spreads = (np.outer(noise.rows, noise.cols) * weights) ** -0.5
        z = state.signal(*everywhere).reshape(shape) + spreads * rng.normal(size=shape)
        values = mixed_values(z) if mixed else np.maximum(z, LIMIT if censored else -np.inf)
        if encoding is STARS:
            values = 1.0 * STARS.likelihoods[0].cuts[0].searchsorted(z)
        cells = Observations.from_dense(np.where(SEEN, values, np.nan))
        latent, binned = encoding.encode(cells)
        under = np.flatnonzero(latent.values == LIMIT)
        data = LocalBackend(
            latent, known, cuts == 0, np.ones(shape[1]), binned, censored=under, groups=labelling
        )
        if sharded:
            sides = (shards.local_shards(cells, axis, Threads()) for axis in (0, 1))
            return ShardedBackend.of(cells, data, encoding, *sides)
        at = latent.rows, latent.cols
        state.latent = z[at].astype(state.dtype) if mixed or censored else None
        state.residuals = (z[at] - state.signal(*at)).astype(state.dtype)
        if heavy:
            noise.tails.weights = weights[at].astype(state.dtype)
        return data

    def step(state, data, rng):
        sweep(state, data, rng, Threads())
        return state

    def statistics(state, data):
        signal, noise, cells = state.signal(*everywhere).reshape(shape), state.noise, data.cells
        misfit = (cells.values - signal[cells.rows, cells.cols]) ** 2
        found = {
            "seen": signal[:, :4][SEEN][0],
            "hole": signal[:, :4][~SEEN][0],
            "misfit": (noise.rows[cells.rows] * noise.cols[cells.cols]) @ misfit,
            "level": noise.level,
            "row noise": noise.rows[1],
            "column noise": noise.cols[1],
        }
        for name, side in zip(("row", "column"), state.sides, strict=True):
            prior = side.prior
            found |= {f"{name} factor": side.factors[1, 1], f"{name} offset": side.factors[2, 0]}
            found |= {f"{name} centre": prior.centre[2], f"{name} weight": prior.weights[0]}
            found[f"{name} precision"] = prior.precision.prod()
            found[f"{name} size"] = np.square(side.factors[:, 1:]).sum()
            if isinstance(prior, dynamic.DynamicPrior):
                found[f"{name} rho"] = prior.rho[1]
        if informed:
            own = state.rows.prior.regression
            found |= {"ridge": own.ridges[1, 0], "slope": own.slopes[0, 1], "rate": own.rates[0, 1]}
            found["slopes"] = np.square(own.slopes).sum(axis=0) @ state.rows.prior.precision
            found["deviations"] = np.square(state.rows.factors - state.rows.prior.means()).sum()
        if not sharded:
            precisions = noise.precisions(data.by_row, state.dtype)
            found |= {"misfit": precisions @ misfit, "residuals": precisions @ state.residuals**2}
        if heavy:
            found["share"] = noise.tails.shares[0]
        if heavy and not sharded:
            found["classes"] = noise.cells.sum()
        if grouped:
            found |= {"effect": state.terms[0].values[1, 1], "τ": state.terms[0].spreads.sum()}
        if lags is not None:
            own = state.terms[-1]
            found |= {"field": own.values[3, 2], "field level": own.noise.level}
            found |= {"lag": own.slopes[0], "edge": own.edge}
        return found

    return geweke(from_prior, simulate, step, statistics, chains=150, rounds=12, reference=2000)


@pytest.mark.parametrize(
    "parts",
    [
        {},
        {"informed": True, "heavy": True, "censored": True},
        {"ordered": (True, True), "lags": ((0, 1), (0, 2))},
        {"ordered": (True, False), "lags": ((1, 0), (2, 0)), "censored": True},
        {"ordered": (True, False), "mixed": True, "held": True},
        {"ordered": ("uneven", False), "informed": True},
    ],
    ids=[
        "plain",
        "features, tails, limits",
        "spectra",
        "series",
        "empirical Bayes",
        "features in uneven time",
    ],
)
def test_the_sweep_keeps_the_joint_law(parts):
    assert_calibrated(scores(**parts))


def test_it_does_so_as_a_large_table_is_run(monkeypatch):
    """In single precision, under the default priors, in blocks, with the gauge moved seldom."""
    monkeypatch.setitem(globals(), "PRIOR_SHAPE", Specification().prior_shape)
    monkeypatch.setattr("rankfill.kernels.rows._BLOCK_CELLS", 100)
    monkeypatch.setattr("rankfill.factor.sweep._FEW_FACTORS", 0)
    assert_calibrated(scores(mixed=True, grouped=True, heavy=True, single=True))


def test_it_does_so_when_an_ordered_axis_is_cut_into_runs(monkeypatch):
    monkeypatch.setattr(dynamic, "_LONGEST_RUN", 4)
    monkeypatch.setattr(dynamic, "RUNS_AT_ONCE", 2)
    assert max(len(dynamic.segments(SHAPE[0], np.random.default_rng(s))) for s in range(9)) > 1
    assert_calibrated(scores(ordered=(True, False)))


@pytest.mark.parametrize(
    "parts", [{"sharded": PLAIN, "heavy": True}, {"sharded": STARS, "informed": True}]
)
def test_it_does_so_on_shards(parts, monkeypatch):
    monkeypatch.setattr(shards, "FEWEST_SHARDS", 3)
    assert_calibrated(scores(**parts))


def test_a_sweep_whose_draws_are_too_narrow_fails(monkeypatch):
    normals = local.standard_normals
    monkeypatch.setattr(local, "standard_normals", lambda *given: 0.8 * normals(*given))
    assert_miscalibrated(scores())


def test_shears_without_their_noise_fail(monkeypatch):
    shears = gauge.draw_shears
    monkeypatch.setattr(gauge, "draw_shears", lambda *given: shears(*given[:-1], 0 * given[-1]))
    assert_miscalibrated(scores())


def test_latent_values_drawn_with_the_wrong_noise_fail(monkeypatch):
    move = bins.move_binned
    monkeypatch.setattr(bins, "move_binned", lambda *x: move(*x[:4], x[4] / 3, *x[5:]))
    assert_miscalibrated(scores(mixed=True))


def product_scores(assumed):
    """λ is truly Gamma(4, 2)."""
    rows, cols = (each.astype(np.int32) for each in np.nonzero(SEEN))

    def from_prior(rng):
        penalty = rng.gamma(4, 1 / 2)
        return ProductState(
            *(rng.normal(size=(n, 3)) * np.sqrt(1.5 / penalty) for n in SHAPE), penalty
        )

    def simulate(state, rng):
        return (state.left @ state.right.T)[SEEN] + rng.normal(size=len(rows))

    def step(state, values, rng):
        data = LocalBackend.plain(Observations(SHAPE, rows, cols, values))
        return ProductSampler(data, 1.0, 3, 1.5, assumed, (rows, cols)).step(
            state, rng, Phase("sample", 0, 1)
        )[0]

    def statistics(state, values):
        signal = state.left @ state.right.T
        sizes = {"left": np.square(state.left).sum(), "right": np.square(state.right).sum()}
        misfit = np.square(values - signal[SEEN]).sum()
        return sizes | {"penalty": state.penalty, "hole": signal[~SEEN][0], "misfit": misfit}

    return geweke(from_prior, simulate, step, statistics, chains=300)


def test_the_normal_product_keeps_the_joint_law_with_the_penalty_learned():
    assert_calibrated(product_scores(rf.GammaPrior(4, 2)))


def test_the_normal_product_fails_under_another_prior():
    assert_miscalibrated(product_scores(rf.GammaPrior(3, 2)))
