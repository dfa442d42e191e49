"""PyPOTS' SAITS on one standardised matrix, in an environment of its own: see `series.py`."""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from pypots.imputation import SAITS

WINDOW, STRIDE, EPOCHS = 48, 6, 60

torch.set_num_threads(1)
torch.manual_seed(0)
path = Path(sys.argv[1])
data, start = np.load(path).astype(np.float32), time.process_time()
firsts = np.arange(0, len(data) - WINDOW + 1, STRIDE)
steps = np.append(firsts, len(data) - WINDOW)[:, None] + np.arange(WINDOW)
sizes = {"n_layers": 2, "d_model": 64, "n_heads": 4, "d_k": 16, "d_v": 16, "d_ffn": 64}
model = SAITS(WINDOW, data.shape[1], **sizes, batch_size=16, epochs=EPOCHS, device="cpu")
model.fit({"X": data[steps]})
sums = np.zeros(data.shape)
np.add.at(sums, steps, model.impute({"X": data[steps]}))
fills = sums / np.bincount(steps.ravel())[:, None]
np.savez(path.with_suffix(".npz"), fills=fills, seconds=time.process_time() - start)
