"""The package in the places where people run it: threads, forks and locked-down machines."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rankfill as rf


def python(script, **options):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_the_import_loads_no_heavy_library():
    heavy = ["numba", "sklearn", "pandas", "matplotlib", "polars", "scipy"]
    assert python(f"import sys, rankfill; print(set({heavy}) & set(sys.modules))") == "set()"


def test_a_small_table_is_filled_from_the_cache_without_what_it_does_not_use(tmp_path):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(60, 1)) + rng.normal(size=(60, 4))
    table[::7, 0] = np.nan
    np.savetxt(source := tmp_path / "in.csv", table, delimiter=",", header="a,b,c,d", comments="")
    unused = ["pandas", "sklearn", "scipy.ndimage", "scipy.linalg", "numba.np.arraymath"]
    script = f"""
import sys
from rankfill.cli import main
main(["complete", {str(source)!r}, "-o", {str(tmp_path / "out.csv")!r}])
print(set({unused}) & set(sys.modules))
"""
    python(script)
    assert python(script).splitlines()[-1] == "set()"


def test_every_public_name_exists():
    assert all(getattr(rf, name) for name in rf.__all__)
    assert not hasattr(rf, "complete")


def test_concurrent_fits_equal_those_made_one_by_one():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 20)) + 0.3 * rng.normal(size=(60, 20))
    data[rng.random(data.shape) < 0.3] = np.nan

    def filled(seed):
        return rf.fit(data, seed=seed, workers=2).completed()

    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(filled, range(3)))
    np.testing.assert_array_equal(together, [filled(seed) for seed in range(3)])


FORK = """
import multiprocessing, warnings, numpy as np, rankfill as rf
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
data = rng.normal(size=(1500, 3)) @ rng.normal(size=(3, 200)) + rng.normal(size=(1500, 200))
data[rng.random(data.shape) < 0.5] = np.nan

def filled(_=None):
    return rf.fit(data, rf.Adaptive(rank=3), draws=5, warmup=5, workers=2).completed()

before = filled()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(np.array_equal(before, pool.apply_async(filled).get(timeout=300)))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this platform")
def test_a_fork_after_a_fit_can_fit():
    assert python(FORK) == "True"


READ_ONLY = """
import numpy as np, rankfill as rf
data = np.random.default_rng(0).normal(size=(12, 8))
data[0, 0] = np.nan
lower, upper = rf.fit(data, rf.NuclearNorm(), noise=1.0).interval(0, 0)
print(rf.__file__, lower < upper)
"""


def test_a_read_only_install_with_a_read_only_home(tmp_path):
    """Permissions do not bind root, so a plain file stands wherever a cache folder would go."""
    install, home = tmp_path / "rankfill", tmp_path / "home"
    shutil.copytree(Path(rf.__file__).parent, install, ignore=shutil.ignore_patterns("__pycache__"))
    for package in list(install.rglob("__init__.py")):
        (package.parent / "__pycache__").touch()
    home.touch()
    before = set(tmp_path.rglob("*"))
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "NUMBA_"))}
    environment |= {"HOME": str(home), "PYTHONPATH": str(tmp_path)}
    output = python(READ_ONLY, env=environment, cwd=tmp_path)
    assert output == f"{install / '__init__.py'} True"
    assert set(tmp_path.rglob("*")) == before
