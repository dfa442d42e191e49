"""The cache of compiled kernels follows every file that a kernel is made of."""

import shutil
from pathlib import Path

from rankfill.kernels import compile as compiling
from rankfill.kernels import rows


def test_a_kernels_cache_is_named_after_its_source():
    digest = compiling.source_digest(Path(rows.__file__))
    assert digest in rows.residuals._cache._impl.filename_base


def test_the_digest_changes_with_what_is_imported_and_with_nothing_else(tmp_path, monkeypatch):
    folder = shutil.copytree(
        Path(rows.__file__).parent, tmp_path / "kernels", ignore=shutil.ignore_patterns("__*")
    )
    monkeypatch.setattr(compiling, "__file__", str(folder / "compile.py"))
    digests = []
    for name in ("blocks", "trees", "lanes", "simd", "compile"):
        with (folder / f"{name}.py").open("a") as file:
            file.write("# A change.\n")
        compiling.source_digest.cache_clear()
        digests.append(compiling.source_digest(folder / "rows.py"))
    assert digests[0] == digests[1]
    assert len(set(digests)) == 4
