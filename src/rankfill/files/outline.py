"""Finding the table in a sheet: its header and its body, among titles, units, totals and notes."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from rankfill.arrays import Array
from rankfill.errors import InputError
from rankfill.files.grid import Grid
from rankfill.files.numbers import EMPTY, MISSING, NUMBER, TEXT
from rankfill.files.options import ReadOptions

_TOP = 200
"""The header is looked for among this many rows that are not blank."""
_TOTAL = re.compile(
    r"(grand |sub-?|column )?(totals?|sum|mean|average|avg|median|std?\.? ?dev|sd|min|max|count"
    r"|summe|gesamt|insgesamt|mittelwert|totaal|totale|somme|moyenne|итого|合計|合计)"
    r"( ?\(.*\)| général| general)?[.:]?",
    re.IGNORECASE,
)
_NOTE = re.compile(r"[*#©†]|```|(sources?|notes?|quelle)\b|\w[\w ]*: ", re.IGNORECASE)
_LABEL_HEADING = re.compile(
    r"(user|sample|subject|row)?[ _]?(id|name|label)|user|sample|subject|country|date|time|year",
    re.IGNORECASE,
)
_DASHES = {"", "-", "--", "---", "–", "—"}
_UNITS = re.compile(r"[(\[].*[)\]]|(units?|einheit(en)?|unités?|unidad(es)?)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Outline:
    header: int | None
    body: Array
    """The grid's rows that hold data, ascending."""

    def names(self, grid: Grid, warnings: list[str]) -> list[str]:
        """The header's names, once the lines are seen to match it in length."""
        header, lengths = self.header, grid.lengths[self.body]
        names = [""] * grid.shape[1] if header is None else grid.row_text(header)
        usual = int(np.bincount(lengths).argmax())
        expected = usual if header is None else int(grid.lengths[header])
        if expected < usual == lengths.min() == lengths.max():
            labelled = grid.kinds[self.body[0], 0] == TEXT or grid.separator != ","
            if not grid.kinds[self.body, expected:].any():
                expected = usual
            elif usual == expected + 1 and labelled:
                names, expected = ["", *names[:-1]], usual  # R writes no name over row names.
        named = max((at + 1 for at, name in enumerate(names) if name), default=expected)
        exact = header is None or grid.separator == " "
        if (wrong := lengths != expected if exact else lengths > expected).any():
            at = int(wrong.argmax())
            raise InputError(
                f"Line {grid.line(self.body[at])} of {grid.path.name} has {lengths[at]} fields "
                f"where {expected} are expected. Quote any value that holds the separator, or name "
                "the right one with --separator."
            )
        if (short := lengths < named).any():
            lines = _lines(grid, self.body[short])
            warnings.append(f"Lines shorter than the header ({lines}) were taken to end in holes.")
        return names

    def facts(self, grid: Grid) -> dict[str, str]:
        others = np.asarray(grid.kinds.any(axis=1))
        blank = np.flatnonzero(~others[self.body[0] : self.body[-1]]) + self.body[0]
        others[self.body] = others[[] if self.header is None else [self.header]] = False
        lines = {"not data": np.flatnonzero(others), "left blank": blank}
        header = "none" if self.header is None else f"line {grid.line(self.header)}"
        return {"header": header} | {key: _lines(grid, at) for key, at in lines.items() if len(at)}


def _lines(grid: Grid, rows: Array) -> str:
    more = f" and {len(rows) - 6:,} more" if len(rows) > 6 else ""
    return f"line{'s' * (len(rows) > 1)} {', '.join(str(grid.line(row)) for row in rows[:6])}{more}"


def find_outline(grid: Grid, options: ReadOptions) -> Outline:
    used = np.flatnonzero(grid.kinds.any(axis=1))
    if len(used) < 2 and not (grid.kinds >= NUMBER).any():
        raise InputError(f"{grid.path.name} holds no rows of data. Check --separator or --sheet.")
    finder = _Finder(grid, used)
    if options.header is None:
        header = finder.header(not options.long) if finder.count else finder.header_of_labels()
    else:
        header = stated_header(grid, options.header)
    rows = used if header is None else used[used > header]
    skips = finder.is_title if header is None else finder.is_units
    first = next((at for at, row in enumerate(rows) if not skips(row)), len(rows))
    body = finder.without_footer(rows[first:])
    if len(body) == 0:
        raise InputError(f"{grid.path.name} has a header and no rows of data below it.")
    if grid.shape[1] == 1:  # In a lone column, an empty line is how a hole is saved.
        body = np.arange(body[0], body[-1] + 1)
    return Outline(header, body)


def stated_header(grid: Grid, line: int) -> int | None:
    """The row that `--header LINE` names."""
    for row in range(min(line, grid.shape[0])):
        if grid.line(row) == line:
            return row
    if line != 0:
        raise InputError(f"--header {line} names no line of {grid.path.name} that holds cells.")
    return None


class _Finder:
    def __init__(self, grid: Grid, used: Array) -> None:
        self.grid, self.used, top = grid, used, used[: 10 * _TOP]
        kinds, lengths = grid.kinds[top], grid.lengths[top]
        with_numbers = (kinds >= NUMBER).any(axis=1)
        self.length = np.bincount(lengths[with_numbers], minlength=1).argmax()
        """That of most lines with numbers. The first of them starts the sample of the data."""
        kinds = kinds[(with_numbers & (lengths == self.length)).argmax() :]
        self.numeric = (kinds >= NUMBER).sum(axis=0) >= np.maximum((kinds == TEXT).sum(axis=0), 1)
        self.count = int(self.numeric.sum())
        self.labels = ~self.numeric & kinds[:_TOP].any(axis=0)

    def _tally(self, row: int) -> tuple[int, int, int]:
        """The row's words and numbers in the number columns, and its filled cells anywhere."""
        kinds = self.grid.kinds[row]
        inside = kinds[self.numeric]
        return int((inside == TEXT).sum()), int((inside >= NUMBER).sum()), int((kinds > 0).sum())

    def _texts(self, row: int) -> list[str]:
        cells = zip(self.grid.row_text(row), self.grid.kinds[row], strict=True)
        return [text for text, kind in cells if kind == TEXT]

    def header(self, numbers_can_head: bool) -> int | None:
        """Of the headings above the numbers, one as long as the data with the most names."""
        best, most = None, (False, 0)
        narrowest = min(2, self.count + int(self.labels.sum()))
        for row in self.used[:_TOP].tolist():
            words, numbers, filled = self._tally(row)
            covered = np.count_nonzero(self.grid.kinds[row, self.numeric])
            if 2 * covered <= self.count or filled < narrowest:
                continue
            if words and words >= numbers + (numbers > 0):
                heads = True
            elif numbers and numbers_can_head:
                heads = self._numbers_head(row, words, beneath_header=best is not None)
            else:
                heads = numbers > 0 and self._heads_long_file(row)
            fits = bool(0 <= self.length - self.grid.lengths[row] <= 1)
            if heads and (merit := (fits, len(set(self.grid.row_text(row)) - {""}))) > most:
                best, most = row, merit
            if 2 * numbers > self.count and not self.is_title(row):
                break
        return best

    def header_of_labels(self) -> int | None:
        """Without numbers, the first full row is a header unless one of its cells comes again."""
        filled = np.count_nonzero(self.grid.kinds[self.used[:_TOP]], axis=1)
        row = int(self.used[np.argmax(filled >= max(filled.max() - 1, min(2, filled.max())))])
        return None if self._recurs(row, np.flatnonzero(self.grid.kinds[row]), _TOP) else row

    def _recurs(self, row: int, columns: Array, rows: int | None = None) -> bool:
        """Whether any of the row's cells in `columns` comes again in the `rows` rows below it."""
        later, names = self.used[self.used > row][:rows], self.grid.row_text(row)
        below = self.grid.column_text(later, columns.tolist()) if len(later) else []
        pairs = zip(columns, below, strict=False)
        return any(names[at] in cells.str.strip_chars() for at, cells in pairs)

    def _heads_long_file(self, row: int) -> bool:
        """Whether two names stand beside a 0, as pandas calls stacked values, or beside a year.

        In a line of data they would be labels, and come again below.
        """
        kinds = self.grid.kinds[row]
        columns, values = np.flatnonzero(kinds == TEXT), self.grid.values[row, kinds >= NUMBER]
        named = len(columns) > 1 and ((values == 0) | _are_years(values)).all()
        return bool(named and row < self.used[-1] and not self._recurs(row, columns))

    def _numbers_head(self, row: int, words: int, beneath_header: bool) -> bool:
        """Whether a row's numbers are years, wavelengths, doses or item codes rather than data."""
        grid, later = self.grid, self.used[self.used > row][:_TOP]
        columns = self.numeric & (grid.kinds[row] >= NUMBER)
        names = grid.values[row, columns]
        below = np.ma.masked_invalid(grid.values[later][:, columns])
        if below.count() == 0:
            return bool(_are_years(names).all())
        if _are_years(names).all() and _are_years(below.compressed()).mean() < 0.5:
            return len(names) > 1 or not beneath_header
        has_holes = (grid.kinds[row, self.numeric] == MISSING).any()
        if beneath_header or has_holes or len(np.unique(names)) < len(names):
            return False

        steps, steps_below = np.diff(names), below[:, 1:] - below[:, :-1]
        ordered = len(names) > 2 and ((steps > 0).all() or (steps < 0).all())
        even = ordered and np.allclose(steps, steps[0])
        even_below = np.allclose(np.ma.filled(steps_below[:, 1:] - steps_below[:, :-1], 0), 0)
        alike = np.ma.filled(steps_below * np.sign(steps) > 0, True).all(axis=1)
        lone_order = ordered and alike.mean() < 0.5  # Ordered, as few rows below are.
        lone_integers = (names % 1 == 0).all() and (below.compressed() % 1 > 0).mean() > 0.5
        low, high = below.min(axis=0), below.max(axis=0)
        outside = np.ma.filled(np.abs(names - (low + high) / 2) > 1.5 * (high - low), False)
        apart = len(below) >= 5 and outside.mean() > 0.5
        labelled = words > 0 or self.labels.any()
        first = int(grid.kinds[self.used[:_TOP]].any(axis=0).argmax())
        corner = grid.kinds[row, first] == EMPTY and grid.kinds[later, first].all()
        counts_from_zero = len(names) > 2 and np.array_equal(names, np.arange(len(names)))
        if (
            (corner and (self.labels[first] or lone_order or lone_integers))
            or (counts_from_zero and (corner or not even_below))
            or (labelled and _LABEL_HEADING.fullmatch(grid.row_text(row)[first]))
            or (apart and (ordered or words > 0 or (labelled and len(names) >= 8)))
            or (lone_order and len(names) >= 8)
            or (lone_integers and (even or words > 0 or (ordered and labelled)))
            or (even and labelled and _are_years(names).all())
        ):
            return True
        if (lone_order and (even or labelled)) or (apart and labelled):
            line = grid.line(row)
            raise InputError(
                f"Line {line} of {grid.path.name} could be a header of numbers or the first row of "
                f"data. Give --header {line} if it is the header, or --header 0 if there is none."
            )
        return False

    def is_title(self, row: int) -> bool:
        """Whether a row above the data is a title, a comment or a detail of the export."""
        _, numbers, filled = self._tally(row)
        kinds = self.grid.kinds[row]
        if kinds[(kinds != EMPTY).argmax()] != TEXT:
            return False
        short = self.grid.lengths[row] < self.length
        return bool(
            (filled == 1 and self.count + self.labels.sum() > 1)
            or (short and (numbers == 0 or self._texts(row)[0].startswith("#")))
        )

    def is_units(self, row: int) -> bool:
        """Whether a row under the header is more of the header, such as units or a rule."""
        words, numbers, _ = self._tally(row)
        if numbers:
            return False
        if self.labels.any() and not self.grid.kinds[row, self.labels].any():
            return True
        if set(self.grid.row_text(row)) <= _DASHES:  # "No unit", unless dashes mark holes below.
            below = self.grid.text(self.used[self.used > row][:_TOP])
            return not below.str.strip_chars().is_in(_DASHES - {""}).any()
        # Words over numbers are units or statistics. One that comes again, as "ND" would, is data.
        worded = np.flatnonzero(self.numeric & (self.grid.kinds[row] == TEXT))
        named = any(map(_UNITS.fullmatch, self._texts(row)))
        lone = words == 1 < self.count and self.labels.any() and not named
        return words > 0 and not lone and not self._recurs(row, worded, _TOP)

    def without_footer(self, rows: Array) -> Array:
        stop = len(rows)
        while stop > 1 and (self._is_note(rows, stop - 1) or self._is_total(rows, stop - 1)):
            stop -= 1
        return rows[:stop]

    def _is_note(self, rows: Array, at: int) -> bool:
        row = rows[at]
        words, numbers, filled = self._tally(row)
        texts = self._texts(row)
        if not texts or (numbers and self.grid.lengths[row] >= self.grid.lengths[rows[0]]):
            return False
        if _NOTE.match(texts[0]) and not (self.grid.kinds[rows[0]] == TEXT).sum() == filled > 1:
            return True
        # A lone label on a line of full length, right under the data, is a row of holes.
        return filled == 1 and bool(
            self.grid.lengths[row] < self.grid.lengths[rows[0]]
            or (words and self.count > 1)
            or self._after_gap(rows, at)
        )

    def _after_gap(self, rows: Array, at: int) -> bool:
        """Whether a blank row parts this row from the last one with numbers."""
        while at > 0 and not self._tally(rows[at])[1]:
            if rows[at] - rows[at - 1] > 1:
                return True
            at -= 1
        return False

    def _total_label(self, row: int) -> tuple[int, str] | None:
        """The column and text of the row's first word, if that could name a total after it."""
        column = int((self.grid.kinds[row] == TEXT).argmax())
        label = self.grid.row_text(row)[column]
        return (column, label) if _TOTAL.fullmatch(label) and self.numeric[column:].any() else None

    def _sums_up(self, rows: Array, at: int, column: int, label: str) -> bool:
        """Whether such a row is a summary: Max is also a name, SD a state, average a grade."""
        end = at
        while end > 1 and self._total_label(rows[end - 1]) is not None:
            end -= 1
        data, last = self.grid.values[rows[0] : rows[end]], self.grid.values[rows[at]]
        match label.lower():
            case "max" | "min" as extreme:
                agrees = (np.fmax if extreme == "max" else np.fmin).reduce(data) == last
            case "sd":
                spreads = np.ma.masked_invalid(data).std(axis=0, ddof=1).filled(np.nan)
                agrees = np.isclose(last, spreads, rtol=0.2)
            case "average" | "mean" | "median":
                (above,) = self.grid.column_text(rows[:end][:_TOP], [column])
                return label not in above.str.strip_chars()
            case _:
                return True
        return bool(agrees[self.numeric].mean() > 0.5)

    def _is_total(self, rows: Array, at: int) -> bool:
        last = self.grid.values[rows[at], self.numeric]
        above = self.grid.values[rows[0] : rows[at]]
        if found := self._total_label(rows[at]):
            return self._sums_up(rows, at, *found)
        present = np.flatnonzero(self.numeric)[np.nan_to_num(last) != 0]
        if at < 3 or len(present) < 2:
            return False
        return all(
            np.count_nonzero(np.nan_to_num(above[:, column])) > 1
            and np.isclose(np.nansum(above[:, column]), self.grid.values[rows[at], column], 1e-6, 0)
            for column in present
        )


def _are_years(values: Array) -> Array:
    return np.asarray((values >= 1700) & (values <= 2200) & (values % 1 == 0))
