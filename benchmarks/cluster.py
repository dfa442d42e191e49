"""One matrix on a Dask cluster on loopback, against threads: time, traffic and the client's memory.

python -m benchmarks.cluster FOLDER [--cells 3e7 ...] [--on threads 1 2] [--rank K] [--draws N]

The simulated ratings are written to FOLDER once. `--on` takes numbers of worker processes, each
with one thread, and "threads" for two threads in one process.
"""

import argparse
import hashlib
import resource
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

import rankfill as rf
from benchmarks.scale import in_fresh_process, long_tailed
from rankfill.mcmc import legs

SHAPE, RANK, PARTITIONS = (160_000, 15_000), 20, 12


def write(folder, count):
    import polars as pl

    rows, cols, values = long_tailed(*SHAPE, count, RANK)
    frame = pl.DataFrame({"user": rows, "item": cols, "rating": values.round().clip(1, 5)})
    folder.mkdir(parents=True)
    for at in range(PARTITIONS):
        frame.gather_every(PARTITIONS, at).write_parquet(folder / f"{at}.parquet")


def loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def watch_sampling():
    """A list that gains the time, the bytes sent and a number of sweeps at each leg's ends."""
    marks, advance = [], legs.advance

    def watched(sampler, chain, leg, threads):
        before = time.perf_counter(), loopback_bytes(), 0
        outcome = advance(sampler, chain, leg, threads)
        if leg.stage == "sample":
            marks.extend([before, (time.perf_counter(), loopback_bytes(), outcome.steps)])
        return outcome

    legs.advance = watched
    return marks


def run(folder, address, rank, draws):
    """Seconds in all and a sweep, bytes a sweep, peak bytes, and what the fit found."""
    import dask.dataframe as dd
    import pandas as pd
    from distributed import Client

    marks = watch_sampling()
    with ExitStack() as stack:
        if address:
            stack.enter_context(Client(address))
        started = time.perf_counter()
        frame = (dd if address else pd).read_parquet(folder)
        cells = rf.Cells(frame["user"], frame["item"], frame["rating"], SHAPE)
        fit = rf.fit(cells, rf.Adaptive(rank), draws=draws, workers=2)
        total = time.perf_counter() - started
    times, sent, steps = np.transpose(marks)
    digest = hashlib.sha256(fit.predict(np.arange(1000), np.arange(1000)).data).hexdigest()[:8]
    found = f"rank {fit.rank}, converged {fit.diagnostics.converged}, result {digest}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return total, np.ptp(times) / steps.sum(), np.ptp(sent) / steps.sum(), peak, found


def on_cluster(workers, *job):
    """The client has a process of its own, so that its memory is not the scheduler's."""
    from distributed import LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=workers, **options) as cluster:
        return in_fresh_process(run, job[0], cluster.scheduler_address, *job[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cells", type=float, nargs="+", default=[3e7])
    parser.add_argument("--on", nargs="+", default=["threads", "1", "2"])
    parser.add_argument("--rank", type=int)
    parser.add_argument("--draws", type=int)
    options = parser.parse_args()
    print("      cells       on   seconds   a sweep   MB a sweep   client GB")
    for count in map(int, options.cells):
        if not (folder := options.folder / str(count)).exists():
            in_fresh_process(write, folder, count)
        for on in options.on:
            job = options.rank, options.draws
            if on == "threads":
                total, sweep, sent, peak, found = in_fresh_process(run, folder, None, *job)
            else:
                total, sweep, sent, peak, found = on_cluster(int(on), folder, *job)
            figures = f"{total:10.1f}{sweep:10.3f}{sent / 1e6:13.1f}{peak / 1e9:12.2f}"
            print(f"{count:11,}{on:>9}{figures}   {found}", flush=True)


if __name__ == "__main__":
    main()
