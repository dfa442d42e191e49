"""Numbers as people type them, and fills typed to match."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from rankfill.arrays import Array

MARKERS = (
    *("na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", r"\n", "?", ":", ".", "..", "..."),
    *("-", "--", "–", "—", "#n/a", "#na", "#nv", "#n/d", "#null!"),
)
"""Ways to say "missing", in lower case."""

# What a cell holds. Every kind from NUMBER up is a number.
EMPTY, MISSING, TEXT, NUMBER = 0, 1, 2, 3
POINT, COMMA = 4, 5
"""A number only if the decimal mark is this one: 1.5 or 1,234,567; 1,5 or 1.234,5."""
POINT_OR_GROUP, COMMA_OR_GROUP = 6, 7
"""1.234 and 1,234, held as 1.234 until the rest of the file shows what the mark is."""
KIND = 7
CENSORED, SYMBOL, FLAGGED = 8, 16, 32
"""Added to a kind: <0.05; a currency or per cent sign; a status such as "p" for provisional."""

SYMBOLS = r"[\p{Sc}%]"
_FLAGGED = r"^([-+0-9., ]*[0-9]|:)(?: +[bcdefnprsuz]{1,3}| *\*+)$"
_TWO_WAYS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_COULD_BE_NUMBER = rf"^[\d\s.,'’()<=≤+\-−–eE＋－．，＜％{SYMBOLS[1:-1]}]+$"


def _pattern(mark: str, groups: str) -> str:
    indian = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+{indian}"
    return rf"^[+-]?(?:{grouped}|[0-9]*)(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?$"


def parse(text: pl.Series, markers: Sequence[str] = ()) -> tuple[Array, Array]:
    """Each cell's float64 value (NaN where it has none) and its uint8 kind.

    Three passes, each on the cells that the last could not read, keep plain files fast.
    """
    values, kinds, sizes = _plain(text)
    rest = np.flatnonzero((kinds == EMPTY) & (sizes > 0))
    words = text.gather(rest).str.strip_chars()
    longest = max(len(marker.encode()) for marker in (*MARKERS, *markers))
    prose = (words.str.contains("^[A-Za-z]") & (words.str.len_bytes() > longest)).to_numpy()
    kinds[rest[prose]], rest = TEXT, rest[~prose]
    if len(rest):
        values[rest], kinds[rest] = _padded_or_comma(words.filter(~prose), markers)
    return values, kinds


def _floats(text: pl.Series) -> Array:
    return text.cast(pl.Float64, strict=False).to_numpy(writable=True)


def _plain(text: pl.Series) -> tuple[Array, Array, Array]:
    """Values, kinds and lengths of cells that a program would write; the others stay EMPTY."""
    values = _floats(text)
    sizes = text.str.len_bytes().fill_null(0).to_numpy()
    finite = np.isfinite(values)
    kinds = finite * (np.uint8(NUMBER) + (values != np.rint(values)))
    size = np.abs(values)
    # The length of "-12.345" rules out nearly every cell before the pattern has to look.
    length = np.uint8(5) + (size >= 10) + (size >= 100) + (values < 0)
    suspects = np.flatnonzero((sizes == length) & (size >= 1) & (size < 1000))
    kinds[suspects[text.gather(suspects).str.contains(_TWO_WAYS).to_numpy()]] = POINT_OR_GROUP
    values[size == np.inf] = np.nan
    return values, kinds, sizes


def _padded_or_comma(text: pl.Series, markers: Sequence[str]) -> tuple[Array, Array]:
    values, kinds, sizes = _plain(text.str.replace(",", ".", literal=True))
    comma = text.str.contains(",", literal=True).to_numpy() & (kinds != EMPTY)
    kinds[comma] = np.where(kinds[comma] == POINT_OR_GROUP, COMMA_OR_GROUP, COMMA)
    rest = np.flatnonzero((kinds == EMPTY) & (sizes > 0))
    words = text.gather(rest)
    known = [*MARKERS, *(marker.strip().lower() for marker in markers)]
    missing = words.str.to_lowercase().is_in(known).to_numpy()
    kinds[rest] = np.where(missing, MISSING, TEXT)
    if len(dressed := rest[~missing & words.str.contains(_COULD_BE_NUMBER).to_numpy()]):
        values[dressed], kinds[dressed] = _dressed(text.gather(dressed))
    if len(flagged := rest[~missing & words.str.contains(_FLAGGED).to_numpy()]):
        values[flagged], own = parse(text.gather(flagged).str.extract(_FLAGGED))
        kinds[flagged] = own + FLAGGED * (own >= NUMBER)
    return values, kinds


def _dressed(text: pl.Series) -> tuple[Array, Array]:
    """Numbers with thousands marks, symbols, an accountant's minus or a detection limit."""
    text = text.str.normalize("NFKC").str.replace(r"[−–]", "-")
    censored = text.str.contains(r"^[<≤]").to_numpy()
    symbol = text.str.contains(SYMBOLS).to_numpy()
    if censored.any():
        text = text.str.replace(r"^(?:<=?|≤) *", "")
    if symbol.any():
        text = text.str.replace(rf"^([(+-]?){SYMBOLS} *| *{SYMBOLS}(\)?)$", "${1}${2}")
    text = text.str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")
    by_point = text.str.contains(_pattern(".", ", '’")).to_numpy()
    by_comma = text.str.contains(_pattern(",", ". '’")).to_numpy()
    two_ways = text.str.contains(_TWO_WAYS).to_numpy()
    comma = text.str.contains(",", literal=True).to_numpy()
    values = np.where(
        by_point & ~(two_ways & comma),
        _floats(text.str.replace_many([",", " ", "'", "’"], [""])),
        _floats(text.str.replace_many([".", " ", "'", "’", ","], ["", "", "", "", "."])),
    )
    kinds = np.select(
        [two_ways & comma, two_ways, by_point & by_comma, by_point],
        [COMMA_OR_GROUP, POINT_OR_GROUP, NUMBER, POINT],
        COMMA,
    )
    readable = (by_point | by_comma) & np.isfinite(values)
    flagged = kinds + CENSORED * censored + SYMBOL * symbol
    return np.where(readable, values, np.nan), np.where(readable, flagged, TEXT)


def are_markers(values: Array, markers: Sequence[str]) -> Array:
    """Which `values` equal a marker that is a number, so that -999 also finds -999.0."""
    found = np.zeros_like(values, bool)
    for number in parse(pl.Series(markers, dtype=pl.String))[0].tolist():
        # The ends of a float type's range are typed to six digits, as in -3.40282e38.
        found |= np.abs(values / number - 1) < 1e-5 if abs(number) > 1e30 else values == number
    return found


def blank_out(values: Array, markers: Sequence[str]) -> Array:
    return np.where(are_markers(values, markers), np.nan, values) if markers else values


def useful_decimals(matrix: Array) -> Array:
    """(columns,) the decimals that each column was typed with, or enough for 0.1% of its spread."""
    sample = np.ma.masked_invalid(matrix[:: 1 + len(matrix) // 1000].astype(np.float64))
    spread = np.ma.filled(sample.std(axis=0), 0.0)
    varies = np.ma.filled(sample.max(axis=0) > sample.min(axis=0), False)  # Unlike std, exact.
    decimals = np.where(varies, _decimals_for(spread), 0)
    typed = np.ma.filled(sample, 0.0)
    longer = np.arange(typed.shape[1])
    for count in range(23):
        longer = longer[(_rounded(typed[:, longer], np.array(count)) != typed[:, longer]).any(0)]
        decimals[longer] = np.maximum(decimals[longer], count + 1)
    return decimals


def tidy(values: Array, decimals: Array) -> Array:
    """`values` rounded to their `decimals`, but never to fewer than four significant digits."""
    return _rounded(values, np.maximum(decimals, _decimals_for(np.abs(values))))


def _decimals_for(size: Array) -> Array:
    magnitude = np.floor(np.log10(np.where(size > 0, size, 1.0)))
    return np.asarray(np.maximum(3 - magnitude, 0), dtype=np.int64)


def _rounded(values: Array, decimals: Array) -> Array:
    scale = 10.0 ** np.minimum(decimals, 22)  # The largest power of ten that float64 holds exactly.
    scaled = values * scale
    return np.where((decimals <= 22) & (np.abs(scaled) < 2**52), np.rint(scaled) / scale, values)


def as_text(values: Array) -> pl.Series:
    """The shortest text that reads back as each value; null for NaN."""
    return pl.Series(values + 0.0, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")
