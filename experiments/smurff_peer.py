"""Bayesian PMF by SMURFF, run by an interpreter that has it: smurff_peer.py IN.npy OUT.npz RANK N.

IN is a stack of matrices with NaN in the holes, and N the number of sweeps.
"""

import sys
import time

import numpy as np
import smurff
from scipy import sparse


def fit(data, rank, sweeps):
    """The posterior mean and standard deviation of every cell, and the CPU seconds they took."""
    start, centre = time.process_time(), np.nanmean(data)
    seen = np.nonzero(~np.isnan(data))
    train = sparse.coo_matrix((data[seen] - centre, seen), data.shape)
    test = sparse.coo_matrix(np.ones(data.shape))
    burnin = sweeps // 5
    session = smurff.TrainSession(
        num_latent=rank, burnin=burnin, nsamples=sweeps - burnin, num_threads=1, seed=0, verbose=0
    )
    session.addTrainAndTest(train, test, smurff.AdaptiveNoise())
    session.init()
    while session.step():
        pass
    mean, squares = np.empty(data.shape), np.empty(data.shape)
    for cell in session.getTestPredictions():
        mean[tuple(cell.coords)], squares[tuple(cell.coords)] = cell.pred_avg, cell.var
    return centre + mean, np.sqrt(squares / (sweeps - burnin - 1)), time.process_time() - start


if __name__ == "__main__":
    source, target, rank, sweeps = sys.argv[1:]
    fits = [fit(data, int(rank), int(sweeps)) for data in np.load(source)]
    means, deviations, seconds = zip(*fits, strict=True)
    np.savez(target, means=means, deviations=deviations, seconds=seconds)
