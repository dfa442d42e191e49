"""Which suffix means which kind of file."""

from pathlib import Path

from rankfill.errors import InputError

_FAMILIES = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), "excel"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".tif", ".tiff"), "image"),
    ".npy": "numpy",
    ".mtx": "market",
}
_FOREIGN = {
    *(".gz", ".bz2", ".xz", ".zst", ".zip", ".npz", ".ods", ".xlsb", ".numbers", ".json", ".jsonl"),
    *(".html", ".pdf", ".feather", ".arrow", ".h5", ".mat", ".pkl", ".sav", ".dta", ".rds"),
    *(".gif", ".bmp", ".webp", ".heic", ".svg"),
}


def family(path: Path) -> str:
    """One of "text", "excel", "parquet", "numpy", "market", "image" and "foreign".

    Text files go by any suffix: MovieLens alone has .data, .dat, .base and .test.
    """
    suffix = path.suffix.lower()
    return "foreign" if suffix in _FOREIGN else _FAMILIES.get(suffix, "text")


def refuse_foreign(path: Path) -> None:
    if family(path) == "foreign":
        raise InputError(
            f"{path.name}: {path.suffix} files are not supported. Use CSV, TSV, .xlsx, .parquet, "
            ".npy, .mtx, PNG, JPEG or TIFF, unpacked."
        )
