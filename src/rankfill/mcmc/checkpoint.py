"""A run's whole position in one file, replaced atomically, so that a kill loses only time."""

from __future__ import annotations

import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rankfill import __version__
from rankfill.atomic import check_writable
from rankfill.data import archive
from rankfill.errors import InputError
from rankfill.mcmc.sampler import Sampler, Settings

_LEAST_SECONDS = 1.0
_WORK_PER_WRITE = 20
_MEND = "Delete it, or give the checkpoint another name."


@dataclass(frozen=True)
class _StateClasses:
    """Generators, and the dataclasses of rankfill and of the sampler's own module."""

    sampler_module: str

    def take_apart(self, value: Any) -> tuple[str, dict[str, Any]]:
        kind = type(value)
        if kind is np.random.Generator:
            bits = value.bit_generator
            return "generator", {"seeds": bits.seed_seq.state, "state": bits.state}
        if not archive.is_record(kind):
            raise InputError(
                f"This sampler's state holds a {kind.__name__}, which a checkpoint cannot store. "
                "Leave checkpoint out."
            )
        return f"{kind.__module__}:{kind.__name__}", archive.fields_of(value)

    def put_together(self, name: str, parts: dict[str, Any]) -> Any:
        if name == "generator":
            bits = np.random.PCG64(np.random.SeedSequence(**parts["seeds"]))
            bits.state = parts["state"]
            return np.random.Generator(bits)
        module, class_name = name.split(":")
        kind = getattr(sys.modules[module], class_name)
        ours = kind.__module__.startswith("rankfill.") or kind.__module__ == self.sampler_module
        if not (ours and archive.is_record(kind)):
            raise KeyError(name)
        return archive.from_fields(kind, parts)


class Checkpoint:
    """The file of one run. Writing it takes at most a twentieth of the run's time."""

    def __init__(self, path: Path, sampler: Sampler[Any], settings: Settings, chains: int) -> None:
        check_writable(path)
        self._path = path
        classes = _StateClasses(type(sampler).__module__)
        self._format = archive.Format("rankfill checkpoint", 1, classes, _MEND)
        self._identity = {
            "rankfill version": __version__,
            "data or model": (settings.fingerprint, type(sampler).__name__),
            "chains": chains,
        } | {name: getattr(settings, name) for name in ("draws", "warmup", "seed", "memory")}
        self._due = 0.0

    def read(self) -> Any:
        """What was last written, or None if there is no file yet."""
        if not self._path.exists() or self._path.stat().st_size == 0:
            return None
        identity, position = self._format.read(self._path)
        for name, ours in self._identity.items():
            if identity.get(name) != ours:
                raise InputError(
                    f"The checkpoint {self._path} belongs to another run: it differs in {name}. "
                    + _MEND
                )
        return position

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due

    def write(self, position: Any) -> None:
        started = time.monotonic()
        self._format.write(self._path, (self._identity, position), draft_tag="draft")
        ended = time.monotonic()
        self._due = ended + max(_LEAST_SECONDS, _WORK_PER_WRITE * (ended - started))
