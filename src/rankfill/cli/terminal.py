"""All that a command prints. Text from a file is shown, and never obeyed as a control code."""

from __future__ import annotations

import json
import math
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TextIO

FAILED, REFUSED, INTERRUPTED = 1, 2, 130

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_OPTIONS = (
    "(absent|below|bounds|chains|checkpoint|device|draws|fraction|holdout|level|max_gap|memory"
    "|missing|noise|ordered|penalty|period|rank|run_length|sampler|seed|units|unseen|warmup|workers)"
)
_PYTHON_WORDS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"\bmissing=\(\)": "--no-markers",
    r"\bmissing=\[(.*?)\]": lambda found: "--missing " + found[1].replace(", ", " --missing "),
    rf"""(?<![-\w']){_OPTIONS}=(?:["']([\w:]+)["']|([\d.e-]*\d))?""": (
        lambda found: f"--{found[1].replace('_', '-')} {found[2] or found[3] or ''}".strip()
    ),
    rf"^{_OPTIONS}(?= (must|is) )": lambda found: f"--{found[1].replace('_', '-')}",
    r"\btypes=|(?<=name their )types": "--type",
    r'\bthe type "(\w+)"': r"the --type \1",
    "Make it an ordered categorical or an Enum": "Give their order, as in size=ordinal:S,M,L",
    r"a sparse array or rf\.Cells": "a long or .mtx file",
    r"\brf\.Cells\b": "--long",
    r"\b([Tt]he) frame\b": r"\1 table",
    r"`rankfill\.recoverability`": "`rankfill evaluate`",
    r"\b(?:model=)?rf\.(Adaptive|NuclearNorm|NormalProduct|SoftImpute|Shrinkage)\(\)": (
        lambda name: "--model " + re.sub(r"(?<=.)(?=[A-Z])", "-", name[1]).lower()
    ),
}


@dataclass
class Summary:
    """The outcome of a command, for a person and for a script."""

    heading: str
    lines: list[tuple[str, str]] = field(default_factory=list)
    record: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    on_stderr: bool = False
    """Whether stdout has taken a table."""

    def show(self, as_json: bool) -> None:
        stream = sys.stderr if self.on_stderr else sys.stdout
        warnings = [in_command_words(warning) for warning in dict.fromkeys(self.warnings)]
        if as_json:
            record = _plain(self.record | {"warnings": warnings})
            print(json.dumps(record, allow_nan=False), file=stream)
        else:
            width = shutil.get_terminal_size().columns if stream.isatty() else 10**6
            margin = max((len(name) for name, _ in self.lines), default=0) + 4
            wrapper = textwrap.TextWrapper(max(width, 60), subsequent_indent=" " * margin)
            _write(stream, _harmless(self.heading))
            for name, text in self.lines:
                wrapper.initial_indent = f"  {_harmless(name)}".ljust(margin)
                _write(stream, wrapper.fill(_harmless(text)))
        for warning in warnings:
            complain(f"warning: {warning}")


def complain(message: str) -> None:
    with suppress(OSError):
        sys.stdout.flush()
    _write(sys.stderr, _harmless(f"rankfill: {' '.join(message.splitlines())}"))


def in_command_words(message: str) -> str:
    """A message of the library with its mends spelled as options."""
    for pattern, words in _PYTHON_WORDS.items():
        message = re.sub(pattern, words, message)
    return message


def _harmless(text: str) -> str:
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)


def _write(stream: TextIO, line: str) -> None:
    encoding = stream.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def _plain(value: Any) -> Any:
    """`value` in JSON's own types, with null for NaN."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)
