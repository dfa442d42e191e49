"""What a column's name suggests. `roles` follows a suggestion only where the values agree."""

from __future__ import annotations

import re
from typing import Literal, cast

Hint = Literal["text", "name", "identifier", "serial", "date", "clock"]

_ENTITY = (
    "user|item|movie|customer|client|patient|subject|subj|participant|respondent|person|employee"
    "|individual|student|teacher|household|sample|row|case|record|account|school|classroom|site"
    "|centre|center|clinic|hospital|station|store|firm|company|plot|batch|cluster|obs|observation"
)
_CODE = r"id|ids|uid|uuid|code|zip ?\d?|zipcode|postcode|plz|phone|telephone|fips|sku|isbn|ean|ssn"
_NUMBER = "no|nr|num|number"
_HINTS = {
    "text": r"(.* )?(notes?|comments?|remarks?|description|e ?mail|url|address)",
    "name": r"(.* )?(name|surname|firstname|lastname|username)",
    "identifier": rf"(.* )?({_CODE})( ({_NUMBER}))?|id .*|({_ENTITY})(id)?|label"
    rf"|(.* )?({_ENTITY}|serial|order|invoice|ticket) ({_NUMBER})",
    # These also name nitric oxide, a copy number and an index of air quality.
    "serial": rf"(.* )?({_NUMBER})|index|idx|key|seq|unnamed 0|rownames?|",
    "date": r"(.* )?(date|datum|fecha|timestamp|datetime)|date .*",
    "clock": r"(time|t|year|yr|jahr|année|año|quarter|month|monat|week|day|hour|minute|period"
    r"|step|epoch)( (s|ms|sec|min|h))?",
}
_ANY_HINT = re.compile("|".join(f"(?P<{hint}>{words})" for hint, words in _HINTS.items()))
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")


def hint_of(label: object) -> Hint | None:
    """The suggestion of a label such as "PatientID" or "visit_date", if it makes one."""
    if not isinstance(label, str):
        return None
    match = _ANY_HINT.fullmatch(_WORD_BREAK.sub(" ", label).strip().lower())
    return cast(Hint, match.lastgroup) if match else None
