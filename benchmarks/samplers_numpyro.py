"""NumPyro's NUTS on the nuclear-norm posterior, for `benchmarks.samplers` to run in its own Python.

The noise is 1. λ is integrated out, its half-Cauchy prior taken at the conditional mean, and the
nuclear norm comes from the Gram matrix, as in rankfill. Compilation and warm-up are not timed.
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer import MCMC, NUTS


def main(given, returned):
    jax.config.update("jax_enable_x64", True)
    problem = dict(np.load(given))
    values, mask, draws = problem["values"], problem["mask"], int(problem["draws"])

    def potential(matrix):
        norm = jnp.sqrt(jnp.abs(jnp.linalg.eigvalsh(matrix.T @ matrix))).sum()
        penalty = values.size / norm
        misfit = jnp.sum(mask * (matrix - values) ** 2)
        return misfit / 2 + values.size * jnp.log(norm) - jnp.log(penalty / (1 + penalty**2))

    kernel = NUTS(potential_fn=potential)
    mcmc = MCMC(kernel, num_warmup=300, num_samples=1, progress_bar=False)
    mcmc.run(jax.random.key(0), init_params=jnp.asarray(problem["start"]))
    step = jax.jit(lambda state: kernel.sample(state, (), {}))
    state, kept = jax.block_until_ready(step(mcmc.last_state)), []
    started = time.perf_counter()
    for _ in range(draws):
        state = step(state)
        kept.append(np.asarray(state.z))
    seconds = time.perf_counter() - started
    norms = np.linalg.svd(kept, compute_uv=False).sum(axis=1)
    penalty = np.random.default_rng(0).gamma(values.size, 1 / norms)
    np.savez(returned, draws=kept, penalty=penalty, seconds=seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
