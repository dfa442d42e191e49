"""A tree of dataclasses, containers, numbers and arrays as one file, without pickle.

The file is an uncompressed zip of `header.json` (kind and format version), `tree.json` and one
`.npy` for each array. In the tree, text, numbers, None and lists stand for themselves; any other
value is an object with a single key that names its type. Reading builds only the types listed here
and those that the caller's `Classes` admits.
"""

from __future__ import annotations

import dataclasses
import datetime
import json
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, Protocol
from uuid import UUID

import numpy as np
from numpy.lib import format as npy

from rankfill.arrays import Array
from rankfill.atomic import replacing
from rankfill.data import memory
from rankfill.errors import InputError

_PLAIN = (str, int, float, bool, type(None))
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "decimal": (Decimal, str, Decimal),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda span: str(span // datetime.timedelta.resolution),
        lambda text: datetime.timedelta(microseconds=int(text)),
    ),
    "uuid": (UUID, str, UUID),
}
_TEXT_TAGS = {kind: tag for tag, (kind, _, _) in _AS_TEXT.items()}


class Streamed(ABC):
    """A flat array that is written piece by piece, and read back as an ordinary one."""

    dtype: np.dtype[Any]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def pieces(self) -> Iterator[Array]: ...


class Classes(Protocol):
    """The further types that a kind of file may hold."""

    def take_apart(self, value: Any) -> tuple[str, dict[str, Any]]:
        """A name for the value's type, and its parts. `InputError` if it cannot be stored."""

    def put_together(self, name: str, parts: dict[str, Any]) -> Any:
        """The inverse. `KeyError` for a name that is not admitted."""


@dataclasses.dataclass(frozen=True)
class Format:
    """One kind of file."""

    kind: str
    """As messages name it, such as "rankfill fit"."""
    version: int
    classes: Classes
    mend: str
    """What to do about a file that cannot be read."""

    def write(self, path: Path, tree: Any, draft_tag: str | None = None) -> None:
        arrays: list[Any] = []
        text = json.dumps(self._encode(tree, arrays))
        header = json.dumps({"kind": self.kind, "version": self.version})
        with replacing(path, draft_tag) as draft, zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(zipfile.ZipInfo("header.json"), header)
            archive.writestr(zipfile.ZipInfo("tree.json"), text)
            for number, array in enumerate(arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    _write_array(member, array)

    def read(self, path: Path) -> Any:
        if not path.is_file():
            raise InputError(f"There is no file {path}. Check the name.")
        with path.open("rb") as file:
            if b"header.json" not in file.read(64):  # A zip opens with its first member's name.
                raise InputError(f"{path} is not a {self.kind}. {self.mend}")
            try:
                with zipfile.ZipFile(file) as archive:
                    size = sum(member.file_size for member in archive.infolist())
                    memory.require(size, f"reading {path}", "Read it on a larger machine.")
                    self._check_header(json.loads(archive.read("header.json")), path)
                    text = archive.read("tree.json")
                    return json.loads(text, object_hook=lambda node: self._decode(node, archive))
            except (InputError, ImportError):
                raise
            except Exception as error:  # Damage surfaces as almost any error of zip, JSON or npy.
                raise InputError(
                    f"{path} is truncated or damaged ({type(error).__name__}: {error}). {self.mend}"
                ) from error

    def _check_header(self, header: dict[str, Any], path: Path) -> None:
        if header.get("kind") != self.kind:
            raise InputError(f"{path} is not a {self.kind}. {self.mend}")
        if header["version"] > self.version:
            raise InputError(
                f"{path} has format version {header['version']}, newer than the {self.version} "
                "that this rankfill reads. Upgrade rankfill."
            )

    def _encode(self, value: Any, arrays: list[Any]) -> Any:
        def each(items: Any) -> list[Any]:
            return [x if type(x) in _PLAIN else self._encode(x, arrays) for x in items]

        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is list:
            return each(value)
        if kind is tuple:
            return {"tuple": each(value)}
        if kind in _TEXT_TAGS:
            return {_TEXT_TAGS[kind]: _AS_TEXT[_TEXT_TAGS[kind]][1](value)}
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            return {"objects": [value.shape, each(value.reshape(-1).tolist())]}
        if isinstance(value, str):
            return str(value)
        if isinstance(value, np.ndarray | np.generic):
            arrays.append(np.asarray(value))
            return {"array" if isinstance(value, np.ndarray) else "scalar": len(arrays) - 1}
        if isinstance(value, Streamed):
            arrays.append(value)
            return {"array": len(arrays) - 1}
        if isinstance(value, Mapping):
            return {"dict": [each(value.keys()), each(value.values())]}
        name, parts = self.classes.take_apart(value)
        return {"instance": [name, list(parts), each(parts.values())]}

    def _decode(self, node: dict[str, Any], archive: zipfile.ZipFile) -> Any:
        ((tag, content),) = node.items()
        if tag == "tuple":
            return tuple(content)
        if tag == "objects":
            return np.fromiter(content[1], object, len(content[1])).reshape(content[0])
        if tag in ("array", "scalar"):
            with archive.open(f"{content}.npy") as member:
                array = npy.read_array(member, allow_pickle=False)
            return array if tag == "array" else array[()]
        if tag == "dict":
            return dict(zip(*content, strict=True))
        if tag == "instance":
            return self.classes.put_together(content[0], dict(zip(*content[1:], strict=True)))
        return _AS_TEXT[tag][2](content)


def _write_array(file: IO[bytes], array: Array | Streamed) -> None:
    if isinstance(array, Streamed):
        header = {"descr": array.dtype.str, "fortran_order": False, "shape": (len(array),)}
        npy.write_array_header_1_0(file, header)
        for piece in array.pieces():
            file.write(np.ascontiguousarray(piece, array.dtype).data)
    else:
        npy.write_array(file, array, allow_pickle=False)


def fields_of(record: Any) -> dict[str, Any]:
    """The fields of a dataclass or a named tuple, not copied."""
    if isinstance(record, tuple):
        return dict(record._asdict())  # type: ignore[attr-defined]
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def from_fields(kind: Any, parts: dict[str, Any]) -> Any:
    """The inverse of `fields_of`."""
    if issubclass(kind, tuple):
        return kind(**parts)
    later = {field.name for field in dataclasses.fields(kind) if not field.init}
    record = kind(**{name: part for name, part in parts.items() if name not in later})
    for name in later:
        object.__setattr__(record, name, parts[name])
    return record


def is_record(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
