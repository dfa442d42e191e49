"""Keeping text from running as a formula when a spreadsheet opens a CSV file."""

import polars as pl

from rankfill.files import numbers
from rankfill.phrases import counted

# "=" always opens a formula. So do + - and @, but labels such as "-control", "+/+" and "@ana"
# can compute nothing: it takes a call, a link, an operator or a cell's address.
_FORMULA = (
    r'^"?\s*(?:=.*[\w"]'
    r"|[+\-@].*\w.*[(|!]|[+\-@].*[(|!].*\w"
    r"|[+\-@].*\w\s*[-+*/^&=<>]\s*\w"
    r'|[+\-]\$?[A-Z]{1,3}\$?[0-9]+"?$)'
)


def defused(text: pl.Series) -> tuple[pl.Series, int]:
    """`text` with an apostrophe before each formula, inside any quotes, and how many there were."""
    at = text.str.contains(f"(?s){_FORMULA}").arg_true()
    if len(at):
        at = at.filter(numbers.parse(text.gather(at))[1] == numbers.TEXT)  # -1e-5 is no formula.
    if len(at) == 0:
        return text, 0
    return text.clone().scatter(at, text.gather(at).str.replace(r'^( *"|)', "${1}'")), len(at)


def note_formulas(count: int, warnings: list[str]) -> None:
    if count:
        warnings.append(
            f"An apostrophe now stands before {counted(count, 'text cell')} that a "
            "spreadsheet would run as a formula. --verbatim leaves such text as it is."
        )
