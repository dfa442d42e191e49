import gzip
import tracemalloc
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from scipy.io import mmread

from rankfill import InputError

TEXT = "a,b\n1.5,2\n3,\n"


@pytest.mark.parametrize("kind", ["gz", "bz2", "xz", "zip"])
def test_compressed_text_is_read_and_written(read, filled, tmp_path, kind):
    frame = pd.DataFrame({"a": [1.5, 3], "b": [2, None]})
    frame.to_csv(path := tmp_path / f"in.tsv.{kind}", sep="\t", index=False)
    assert pd.read_csv(filled(read(path), f"out.csv.{kind}")).equals(frame.fillna(7.5))
    with pytest.raises(InputError, match="cannot be read"):
        read(path.read_bytes()[:-9], f"cut.tsv.{kind}")


def test_zstandard(read, filled):
    path = filled(read(pa.compress(TEXT.encode(), "zstd", asbytes=True), "in.zst"), "out.csv.zst")
    assert pa.input_stream(path).read() == b"a,b\n1.5,2\n3,7.5\n"


def test_compressed_matrix_market(read, filled):
    text = b"%%MatrixMarket matrix coordinate real general\n1 3 2\n1 1 2\n1 2 4\n"
    path = filled(read(gzip.compress(text), "in.mtx.gz"), "out.mtx.gz")
    assert mmread(path).toarray().tolist() == [[2, 4, 7.5]]


def test_an_archive_of_several_files_is_refused(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.writestr("a.csv", TEXT)
        archive.writestr("b.csv", TEXT)
    with pytest.raises(InputError, match="2 files"):
        read(tmp_path / "in.zip")


def test_a_bomb_is_refused_at_its_start(read):
    bomb = gzip.compress(b"0,0\n" * 2**22) * 600  # 10 GB.
    tracemalloc.start()
    with pytest.raises(InputError, match="once unpacked"):
        read(bomb, "in.csv.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
