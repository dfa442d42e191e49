"""Which suffix means which kind of file, and text through compression or the standard streams."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from rankfill.atomic import replacing
from rankfill.errors import InputError
from rankfill.files import limits

STDIN, STDOUT = Path("<stdin>"), Path("<stdout>")

_FAMILIES = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), "excel"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt"), "survey"),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".tif", ".tiff"), "image"),
    **{".npy": "numpy", ".mtx": "market"},
}
_TEXT = ("", ".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".data", ".asc", ".out")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")


def suffix(path: Path) -> str:
    """In lower case, and under any compression: ".csv" for "a.CSV.gz"."""
    return (Path(path.stem) if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def family(path: Path) -> str:
    """Any suffix that is not another format's may be text: MovieLens alone has four."""
    kind = _FAMILIES.get(suffix(path), "text")
    if kind not in ("text", "market") and suffix(path) != path.suffix.lower():
        raise InputError(f"{path.name}: only text and .mtx files may be compressed.")
    return kind


def check_suffix(target: Path, source: Path) -> None:
    """Refuse to write text under a suffix that may promise something else."""
    if family(target) == "text" and suffix(target) not in (*_TEXT, suffix(source)):
        raise InputError(
            f"{target.name}: {suffix(target)} files are not supported. Name a .csv, .tsv, .txt, "
            ".xlsx, .parquet, .npy or .mtx file."
        )


@contextmanager
def _through_codec(file: IO[bytes], path: Path, mode: Any) -> Iterator[Any]:
    stream: Any = nullcontext(file)
    match path.suffix.lower():
        case ".gz":
            stream = gzip.GzipFile("", mode, 6, file, mtime=0)
        case ".bz2" | ".xz" as kind:
            stream = (bz2.open if kind == ".bz2" else lzma.open)(file, mode)
        case ".zst":
            import pyarrow as pa

            stream = (pa.input_stream if mode == "r" else pa.output_stream)(file, "zstd")
        case ".zip":
            archive = zipfile.ZipFile(file, mode, zipfile.ZIP_DEFLATED)
            names = [n for n in archive.namelist() if n[-1:] != "/" and "__MACOSX" not in n]
            if mode == "r" and len(names) != 1:
                raise InputError(f"{path.name} holds {len(names)} files. Unpack the one you want.")
            with archive, archive.open([*names, path.stem][0], mode, force_zip64=True) as member:
                yield member
            return
    with stream as opened:
        yield opened


def read_bytes(path: Path) -> bytes:
    """The content, unpacked a block at a time so that a bomb is stopped at its start."""
    if path != STDIN and path.suffix.lower() not in _COMPRESSED:
        limits.check(path, path.stat().st_size, limits.TEXT_BYTES, "bytes", 4)
        return path.read_bytes()
    whole = io.BytesIO()
    source = nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb")
    checked = limits.refusing_damage(path, "a compressed file")
    with source as file, checked, _through_codec(file, path, "r") as stream:
        while whole.write(stream.read(2**23)):
            packed = whole.tell() if path == STDIN else file.tell()
            limits.check_unpacked(path, whole.tell(), packed, limits.TEXT_BYTES)
    return whole.getvalue()


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """A stream to a file that appears whole or not at all, compressed as its suffix says."""
    if path == STDOUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with replacing(path) as draft, draft.open("wb") as file, _through_codec(file, path, "w") as out:
        yield out
