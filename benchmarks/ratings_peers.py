"""myFM, cmfrec and SMURFF's Macau on ml100k with its features: ratings_peers.py DATA_FOLDER.

It runs under an interpreter that has those, and needs no rankfill.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

RANK, SWEEPS = 10, 200


def ratings(folder, name):
    file = np.load(Path(folder) / f"{name}.npz")
    cells = file["row"].astype(int), file["col"].astype(int), file["value"].astype(float)
    return cells, tuple(file["shape"]), file["test"]


def features(folder):
    return [pd.read_csv(Path(folder) / f"ml100k_{side}.csv") for side in ("users", "items")]


def splits(cells, test):
    return {"films with no rating": cells[1] % 10 == 3, "test cells": test}


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def as_numbers(frame):
    """Indicators as they are, and other numbers standardised."""
    frame = pd.get_dummies(frame, dtype=float).astype(float)
    wide = frame.columns[frame.nunique() > 2]
    frame[wide] = (frame[wide] - frame[wide].mean()) / frame[wide].std()
    return frame.fillna(0).to_numpy()


def by_myfm(train, rows, cols, sides):
    import myfm

    tables = [sp.hstack([sp.eye(len(side)), sp.csr_matrix(side)]).tocsr() for side in sides]

    def blocks(*lines):
        return [myfm.RelationBlock(*pair) for pair in zip(lines, tables, strict=True)]

    groups = [size for side in sides for size in side.shape]
    model = myfm.MyFMRegressor(rank=RANK)
    model.fit(None, train.data, blocks(train.row, train.col), n_iter=SWEEPS, group_shapes=groups)
    return model.predict(None, blocks(rows, cols))


def by_cmfrec(train, rows, cols, sides):
    import cmfrec

    model = cmfrec.CMF(k=RANK, nthreads=1, verbose=False).fit(train, U=sides[0], I=sides[1])
    return model.predict(rows, cols)


def by_macau(train, rows, cols, sides):
    import smurff

    centre = train.data.mean()
    session = smurff.TrainSession(
        priors=["macau", "macau"],
        num_latent=RANK,
        burnin=SWEEPS // 5,
        nsamples=SWEEPS - SWEEPS // 5,
        num_threads=1,
        seed=0,
        verbose=0,
    )
    centred = sp.coo_matrix((train.data - centre, (train.row, train.col)), train.shape)
    test = sp.coo_matrix((np.ones(len(rows)), (rows, cols)), train.shape)
    session.addTrainAndTest(centred, test, smurff.AdaptiveNoise())
    for axis, side in enumerate(sides):
        session.addSideInfo(axis, side, direct=True)
    session.init()
    while session.step():
        pass
    found = {tuple(cell.coords): cell.pred_avg for cell in session.getTestPredictions()}
    return centre + np.array([found[cell] for cell in zip(rows, cols, strict=True)])


if __name__ == "__main__":
    cells, shape, test = ratings(sys.argv[1], "ml100k")
    sides = [as_numbers(frame) for frame in features(sys.argv[1])]
    for name, peer in {"myFM": by_myfm, "cmfrec": by_cmfrec, "Macau": by_macau}.items():
        for split, hidden in splits(cells, test).items():
            rows, cols, values = cells
            train = sp.coo_matrix((values[~hidden], (rows[~hidden], cols[~hidden])), shape)
            started = time.process_time()
            errors = peer(train, rows[hidden], cols[hidden], sides).clip(1, 5) - values[hidden]
            seconds = time.process_time() - started
            print(f"{split}, {name}: RMSE {rmse(errors):.4f}, {seconds:.1f} CPU s", flush=True)
