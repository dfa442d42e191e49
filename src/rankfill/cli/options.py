"""The groups of options that commands share. Their docstrings are the text of --help."""

import codecs
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from rankfill.errors import InputError
from rankfill.files.options import ReadOptions

Words = Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True, consume_multiple=False)]

Stream = Parameter(allow_leading_hyphen=True)
"""For a path that may be "-"."""

_SEPARATOR_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "comma": ",",
    "semicolon": ";",
    "::": ":",
}


@Parameter(name="*", group=Group("Outputs", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Outputs:
    output: Annotated[Path | None, Parameter(alias="-o"), Stream] = None
    """The file to write, in the format of its suffix; a folder for images; - for stdout."""
    intervals: Annotated[Path | None, Stream] = None
    """Also write each new value with its lower and upper end, and each label's probability."""
    level: float = 0.9
    """How often an interval should hold the true value."""
    imputations: Annotated[int | None, Parameter(metavar="N")] = None
    """Also write N copies with the holes drawn at random, as OUT-1, OUT-2 and so on."""
    stacked: Annotated[Path | None, Stream] = None
    """Write those copies as this one table, numbered in a column "imputation"."""
    report: Path | None = None
    """Also write an HTML page on what was filled and how far to trust it."""
    save: Path | None = None
    """Also save the fit, for `rankfill predict` or Python."""
    max_gap: Annotated[str | None, Parameter(metavar="N|SPAN")] = None
    """Leave runs of more holes than this, or longer than a span such as 3h, as they are."""
    pairs: Literal["auto", "listed", "all"] = "auto"
    """In a long file, whether absent pairs get a line too. With auto they do, up to 25 million."""
    overwrite: bool = False
    """Let -o replace the input."""
    verbatim: bool = False
    """In CSV, put no apostrophe before text that a spreadsheet would run as a formula."""


@Parameter(name="*", group=Group("Reading", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Spelling:
    header: Annotated[int | None, Parameter(metavar="LINE")] = None
    """The line that holds the header, or 0 if there is none. Found if left out."""
    separator: Annotated[str | None, Parameter(metavar="CHAR")] = None
    """What parts the fields: one character, or "tab". Found if left out."""
    decimal: Annotated[Literal[".", ","] | None, Parameter(show_choices=False, metavar="MARK")] = (
        None
    )
    """The decimal mark, a point or a comma. Found if left out."""
    encoding: Annotated[str | None, Parameter(metavar="NAME")] = None
    """Such as cp1251. Unicode or else Windows-1252 if left out."""
    sheet: Annotated[str | None, Parameter(metavar="NAME")] = None
    """The worksheet, by name or number. The first with a table if left out."""

    def checked(self, **more: Any) -> ReadOptions:
        given = {field.name: getattr(self, field.name) for field in fields(self)} | more
        given.pop("mask", None)
        if self.separator is not None:
            given["separator"] = separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator.encode()) != 1 or separator in '"\r\n.':
                raise InputError(f'--separator takes one character or "tab", not {separator!r}.')
        try:
            given["encoding"] = self.encoding and codecs.lookup(self.encoding).name
        except LookupError:
            raise InputError(
                f"--encoding {self.encoding} is unknown. Try one like cp1251."
            ) from None
        return ReadOptions(**given)


@Parameter(name="*", group=Group("Reading", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Source(Spelling):
    long: bool = False
    """Each line is one cell: row, column, value."""
    missing: Annotated[Words, Parameter(metavar="[COL=]MARKER")] = ()
    """Another marker of a hole, such as -999, in all columns or in some. May be repeated."""
    no_markers: bool = False
    """Every other value is data: a far-out one such as 99999, and NA among labels."""
    absent: Literal["hole", "zero"] | None = None
    """What a pair that a long or .mtx file lacks is. A hole if left out."""
    types: Annotated[Words, Parameter(name="--type", metavar="COL=KIND")] = ()
    """continuous, binary, ordinal, nominal, count, semicontinuous, circular, group, time or ignore.
    Labels get their order as in size=ordinal:S,M,L. May be repeated."""
    columns: Annotated[Words, Parameter(metavar="A,B")] = ()
    """Model just these: names, numbers, ranges such as q1:q9 or patterns such as 'LFQ*'.
    With --long: row, column and value."""
    include: Annotated[Words, Parameter(metavar="A,B")] = ()
    """Model these columns too."""
    exclude: Annotated[Words, Parameter(metavar="A,B")] = ()
    """Carry these columns through unmodelled."""
    row_features: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """A table of what else is known of each row, with its label in the first column."""
    column_features: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """Likewise for the columns. With --long, a label that is only there is predicted too."""
    mask: Path | None = None
    """An image that is white at the holes, or a folder with one for each image."""

    def checked(self, **more: Any) -> ReadOptions:
        from rankfill.data.roles import KINDS

        for entry in self.types:
            if not re.match(rf"(?s).+=({'|'.join(KINDS)}|auto)$|.+=ordinal:.", entry):
                raise InputError(
                    f"--type takes COLUMN=KIND, not {entry!r}. The kinds are {', '.join(KINDS)}."
                )
        return super().checked(**more)


@Parameter(name="*", group=Group("Model", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Modelling:
    model: Literal["adaptive", "nuclear-norm", "normal-product", "soft-impute", "shrinkage"] = (
        "adaptive"
    )
    """The last two give no intervals, and shrinkage takes no holes."""
    rank: int | None = None
    """Fix the number of factors."""
    units: Literal["auto", "shared", "columns"] | None = None
    """Whether all columns have one unit, as ratings do, or each its own."""
    ordered: Literal["auto", "none", "rows", "columns", "both"] | None = None
    """The axes along which neighbours are alike, such as time."""
    period: Annotated[Words, Parameter(metavar="STEPS|SPAN")] = ()
    """A cycle's length, such as 24 or 1day; or "none". Found if left out. May be repeated."""
    bounds: Annotated[Words, Parameter(metavar="[COL=]LOW,HIGH")] = ()
    """The range of possible values, of all columns or of one; or "none". May be repeated."""
    below: Annotated[Words, Parameter(metavar="[COL=]LIMIT")] = ()
    """Holes are values under this detection limit. May be repeated."""
    noise: Annotated[Words, Parameter(metavar="[COL=]SD")] = ()
    """The noise's standard deviation, if known, in the data's units. May be repeated."""
    penalty: float | None = None
    """Fix the penalty of nuclear-norm, normal-product or soft-impute."""
    sampler: Literal["hmc", "proximal", "svd"] | None = None
    """The sampler of nuclear-norm."""


_RUN = Group("Run", sort_key=4)


@Parameter(name="*", group=_RUN)
@dataclass(frozen=True, kw_only=True)
class Running:
    seed: int = 0
    """The same seed gives the same result."""
    draws: int | None = None
    """Iterations a chain. If left out, the run goes on until it has converged."""
    warmup: int | None = None
    """Iterations a chain before the draws."""
    chains: int | None = None
    """Two if left out."""
    workers: int | None = None
    """The most cores to use. All if left out."""
    memory: Annotated[str | None, Parameter(metavar="SIZE")] = None
    """What the stored draws may take, such as 2GB."""
    device: str = "cpu"
    """cuda runs nuclear-norm on a GPU."""
    checkpoint: Path | None = None
    """Keep the run's state in this file. The same command resumes from it."""
    progress: Annotated[bool | None, Parameter(negative="--no-progress")] = None
    """Draw a bar on stderr. If left out, only on a terminal."""


Scheduler = Annotated[
    str | None,
    Parameter(group=_RUN, metavar="ADDRESS", help="Fit --long Parquet on this Dask cluster."),
]
Json = Annotated[bool, Parameter(name="--json", help="Print the summary as one JSON object.")]
