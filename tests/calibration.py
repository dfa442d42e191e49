"""One harness that every sampler must pass: Geweke's test, and simulation-based calibration.

Both return z-scores, so that tolerances are in standard errors. Among the `statistics`, include one
that involves the data, such as the log-likelihood: a sampler that ignored the data would leave
every statistic of the parameters alone at its prior law.
"""

import numpy as np
from scipy.special import ndtri

LIMIT = 4.5
"""A right sampler exceeds this on one of 50 scores about once in 3,000 seeds."""


def geweke(prior, simulate, step, statistics, *, chains=100, rounds=20, reference=4000, seed=0):
    """z-scores that test whether `step` leaves the posterior invariant (Geweke, JASA 99, 2004).

    prior(rng) -> state; simulate(state, rng) -> data; step(state, data, rng) -> state;
    statistics(state, data) -> {name: number}.

    Each chain starts from the prior, then alternates fresh data with one step. A right step keeps
    the joint law, so the statistics must match `reference` direct draws from it. The chains are
    independent and start at equilibrium, so the standard errors hold however slowly they mix.
    """
    rng = np.random.default_rng(seed)
    direct = []
    for _ in range(reference):
        state = prior(rng)
        direct.append(statistics(state, simulate(state, rng)))
    stepped, moved = [], 0
    for _ in range(chains):
        state = prior(rng)
        for _ in range(rounds):
            data = simulate(state, rng)
            before = dict(statistics(state, data))
            state = step(state, data, rng)
            stepped.append(dict(statistics(state, data)))
            moved += stepped[-1] != before
    assert moved > 0.05 * len(stepped), "a step that hardly moves passes without being tested"

    scores = {}
    for name in direct[0]:
        # Normal scores of the pooled ranks have light tails, whatever the prior.
        pooled = _normal_scores([values[name] for values in direct + stepped], rng)
        for moment, feature in (("location", pooled), ("spread", pooled**2)):
            exact, means = feature[:reference], feature[reference:].reshape(chains, -1).mean(axis=1)
            error = np.sqrt(exact.var(ddof=1) / reference + means.var(ddof=1) / chains)
            scores[f"{name} {moment}"] = (means.mean() - exact.mean()) / error
    return scores


def sbc(prior, simulate, posterior, statistics, *, replicates=200, seed=0):
    """z-scores that test whether the truth ranks uniformly among posterior draws (Talts, 2018).

    posterior(data, rng) -> a list of nearly independent states; the rest is as in `geweke`. Unlike
    that test, this one covers the start, the warm-up and the adaptation as well.
    """
    rng = np.random.default_rng(seed)
    places = {}
    for _ in range(replicates):
        truth = prior(rng)
        data = simulate(truth, rng)
        draws = [statistics(state, data) for state in posterior(data, rng)]
        for name, value in statistics(truth, data).items():
            others = np.array([draw[name] for draw in draws])
            rank = np.sum(others < value) + rng.uniform() * (1 + np.sum(others == value))
            places.setdefault(name, []).append(rank / (len(others) + 1))
    scores = {}
    for name, uniforms in places.items():
        normals = ndtri(uniforms)
        scores[f"{name} location"] = normals.mean() * np.sqrt(replicates)
        scores[f"{name} spread"] = (np.mean(normals**2) - 1) * np.sqrt(replicates / 2)
    return scores


def assert_calibrated(scores):
    failed = {name: round(z, 1) for name, z in scores.items() if not abs(z) < LIMIT}
    assert not failed, f"z-scores beyond {LIMIT}: {failed}"


def assert_miscalibrated(scores):
    """For a deliberately wrong sampler, which shows that the test has the power to fail."""
    worst = max(map(abs, scores.values()))
    assert worst > LIMIT, f"a wrong sampler passed: its worst z-score is {worst:.1f}"


def _normal_scores(values, rng):
    values = np.asarray(values, dtype=float)
    assert not np.isnan(values).any(), "a statistic is NaN"
    order = np.lexsort((rng.random(len(values)), values))  # Ties are broken at random.
    return ndtri((np.argsort(order) + 0.5) / len(values))
