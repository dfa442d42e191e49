"""Compiling kernels: the cache follows every file of theirs, and other code is left alone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np

from rankfill.kernels import compile as compiling
from rankfill.kernels import noise, rows


def test_a_kernels_cache_is_named_after_its_source():
    digest = compiling.source_digest(Path(rows.__file__))
    assert digest in rows.residuals._cache._impl.filename_base


def test_the_digest_changes_with_what_is_imported_and_with_nothing_else(tmp_path, monkeypatch):
    folder = shutil.copytree(
        Path(rows.__file__).parent, tmp_path / "kernels", ignore=shutil.ignore_patterns("__*")
    )
    monkeypatch.setattr(compiling, "__file__", str(folder / "compile.py"))
    digests = []
    for name in ("blocks", "trees", "lanes", "simd", "compile", "pipeline"):
        with (folder / f"{name}.py").open("a") as file:
            file.write("# A change.\n")
        compiling.source_digest.cache_clear()
        digests.append(compiling.source_digest(folder / "rows.py"))
    assert digests[0] == digests[1]
    assert len(set(digests)) == 5


def test_the_notice_comes_once_for_each_cache_though_later_runs_compile_more(tmp_path):
    def notices(call):
        script = f"import numpy as np; from rankfill.kernels import blocks, noise; {call}"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, check=True
        )
        return done.stderr.count(b"compiling kernels"), len(list(tmp_path.rglob("*.nbc")))

    assert notices("noise.cell_uniforms(0, [0], [0], [0])") == (1, 1)
    assert notices("blocks.join_columns(*np.zeros((3, 1), int))") == (0, 2)


def test_a_helper_is_compiled_once_for_all_constants_and_powers_keep_their_values():
    @compiling.helper
    def powers(x, shift):
        return (x + shift) ** 2 + x**3 + 2**x

    @compiling.kernel
    def total(x):
        return powers(x, 1) + powers(x, 2)

    total._cache.disable()
    assert total(3) == 16 + 25 + 2 * (27 + 8)
    assert len(powers.signatures) == 1


def test_other_functions_compile_as_ever_and_can_use_the_routines_that_a_kernel_did():
    def spread(x):
        return np.zeros(6).reshape(2, 3) + max(x, 0.0) ** 3

    ours = compiling.kernel(spread)
    ours._cache.disable()
    np.testing.assert_array_equal(ours(2.0), np.full((2, 3), 8))
    theirs = numba.njit(error_model="numpy")(spread)
    np.testing.assert_array_equal(theirs(2.0), np.full((2, 3), 8))
    assert type(theirs.overloads[theirs.signatures[0]].library).__module__.startswith("numba.")


def test_a_later_release_of_numba_uses_its_own_compiler_to_the_same_effect(tmp_path):
    script = """
import numba
numba.version_info = numba.version_info._replace(short=(9, 0))
import sys
from rankfill.kernels import noise
print(noise.cell_uniforms(0, [1], [2], [3]).item(), "rankfill.kernels.pipeline" in sys.modules)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, check=True, text=True
    )
    assert done.stdout.split() == [str(noise.cell_uniforms(0, [1], [2], [3]).item()), "False"]
