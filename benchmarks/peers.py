"""The peers, each run in an interpreter of its own: `python peers.py NAME JOB.npz RESULT.npz`.

A job holds `shape`, the training cells `rows`, `cols`, `values` and the cells to predict,
`test_rows` and `test_cols`. A result holds the CPU `seconds` and, but for the sweep timings, `mean`
and 90% `lower` and `upper` ends (NaN where the peer has none). Imports are not timed.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

Z90 = 1.6448536269514722
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def run_peer(python, name, **job):
    """The result of the peer `name`, run by the interpreter `python` on one thread."""
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "job.npz"), Path(folder, "result.npz")
        np.savez(given, **job)
        command = [python, "-P", __file__, name, given, result]
        subprocess.run(command, check=True, env=os.environ | ONE_THREAD, stdout=subprocess.DEVNULL)
        return dict(np.load(result))


def _result(started, mean, std=np.nan):
    seconds = time.process_time() - started
    return {"seconds": seconds, "mean": mean, "lower": mean - Z90 * std, "upper": mean + Z90 * std}


def _centred(job):
    cells = (job["rows"], job["cols"])
    return sparse.coo_matrix((job["values"] - job["values"].mean(), cells), tuple(job["shape"]))


def _dense(job):
    matrix = np.full(job["shape"], np.nan)
    matrix[job["rows"], job["cols"]] = job["values"]
    return matrix


def _smurff_session(job, rank, burnin, samples):
    import smurff

    session = smurff.TrainSession(
        num_latent=rank, num_threads=1, burnin=burnin, nsamples=samples, seed=1, verbose=0
    )
    session.setTrain(_centred(job), smurff.AdaptiveNoise(5.0, 1e8))
    return session


def smurff_fit(job, rank):
    session = _smurff_session(job, rank, 50, 150)
    cells = (job["test_rows"], job["test_cols"])
    session.setTest(sparse.coo_matrix((np.ones(len(cells[0])), cells), tuple(job["shape"])))
    started = time.process_time()
    session.init()
    while session.step():
        pass
    finished = time.process_time()
    found = {tuple(p.coords): p.pred_avg for p in session.getTestPredictions()}
    mean = np.array([found[cell] for cell in zip(*cells, strict=True)]) + job["values"].mean()
    return _result(started, mean) | {"seconds": finished - started}


def smurff_sweep(job):
    session = _smurff_session(job, 32, 10, 0)
    session.init()
    times = []
    for _ in range(4):
        started = time.process_time()
        session.step()
        times.append(time.process_time() - started)
    return {"seconds": np.median(times[1:])}


def cmfrec_sweep(job):
    from cmfrec import CMF

    def seconds(iterations):
        options = {"use_cg": True, "finalize_chol": False, "use_float": True, "nthreads": 1}
        model = CMF(k=32, niter=iterations, precompute_for_predictions=False, **options)
        started = time.process_time()
        model.fit(matrix)
        return time.process_time() - started

    matrix = _centred(job).astype(np.float32)
    # The difference leaves out what a fit spends before its first iteration.
    return {"seconds": (seconds(6) - seconds(1)) / 5}


def myfm_fit(job, rank):
    from myfm import MyFMRegressor

    height, width = job["shape"]

    def design(rows, cols):
        indices = np.column_stack([rows, cols + height]).ravel()
        starts = np.arange(0, len(indices) + 1, 2)
        return sparse.csr_matrix(
            (np.ones(len(indices)), indices, starts), (len(rows), height + width)
        )

    train = design(job["rows"], job["cols"])
    started = time.process_time()
    model = MyFMRegressor(rank=rank, random_seed=1)
    model.fit(train, job["values"], n_iter=200, n_kept_samples=180, group_shapes=[height, width])
    finished = time.process_time()
    mean = model.predict(design(job["test_rows"], job["test_cols"]))
    return _result(started, mean) | {"seconds": finished - started}


def iterative_fit(job, forest):
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    matrix = _dense(job)
    imputer = IterativeImputer(random_state=0, keep_empty_features=True)
    if forest:
        features = 0.33 if matrix.shape[1] <= 64 else "sqrt"
        trees = ExtraTreesRegressor(40, max_features=features, random_state=0)
        imputer.set_params(estimator=trees, max_iter=3)
    started = time.process_time()
    wide = matrix.shape[1] > matrix.shape[0]
    filled = imputer.fit_transform(matrix.T).T if wide else imputer.fit_transform(matrix)
    return _result(started, filled[job["test_rows"], job["test_cols"]])


def copula_fit(job):
    from gcimpute.gaussian_copula import GaussianCopula

    matrix, cells = _dense(job), (job["test_rows"], job["test_cols"])
    started = time.process_time()
    model = GaussianCopula()
    result = _result(started, model.fit_transform(matrix)[cells])
    ends = model.get_confidence_interval(alpha=0.9)
    return result | {"lower": ends["lower"][cells], "upper": ends["upper"][cells]}


PEERS = {
    "smurff_r32": partial(smurff_fit, rank=32),
    "myfm_r10": partial(myfm_fit, rank=10),
    "myfm_r32": partial(myfm_fit, rank=32),
    "iterative": partial(iterative_fit, forest=False),
    "forest": partial(iterative_fit, forest=True),
    "gcimpute_full": copula_fit,
    "smurff_sweep": smurff_sweep,
    "cmfrec_sweep": cmfrec_sweep,
}

if __name__ == "__main__":
    peer, job_file, result_file = sys.argv[1:]
    np.savez(result_file, **PEERS[peer](dict(np.load(job_file))))
