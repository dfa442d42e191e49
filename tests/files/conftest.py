import numpy as np
import pytest

from rankfill.files.document import Fills, Request
from rankfill.files.options import ReadOptions
from rankfill.files.reading import read_document


@pytest.fixture
def read(tmp_path):
    """Read a path, or text or bytes saved under `name`."""

    def read(content, name="in.csv", **options):
        if isinstance(content, str | bytes):
            path = tmp_path / name
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            path = content
        return read_document(path, ReadOptions(**options))

    return read


@pytest.fixture
def filled(tmp_path):
    """Write a document with `value` in every cell that the request sets."""

    def filled(document, name=None, value=7.5, **request):
        path, request = tmp_path / (name or f"out{document.path.suffix}"), Request(**request)
        seen = document.observations.dense()
        matrix = np.where(np.isnan(seen) | request.everywhere, value, seen)
        document.check_output(path, request)
        document.write(path, Fills(matrix.copy), request)
        return path

    return filled
