"""How people write numbers in text. The patterns suit both Python's `re` and Arrow's."""

import functools
import re

CURRENCIES = "$€£¥₹₩₽₺₪₫₴₦₱฿"
SPACES = " \xa0\u2007\u2009\u202f"
APOSTROPHES = "'’"
# Prices in these currencies are not written with three decimals after a comma.
WHOLE_DOLLARS = r"[$£¥₹] ?\d{1,3},\d{3}\)?$"
OTHER_MARK = {".": ",", ",": "."}


@functools.cache
def grammar(decimal: str, thousands: str) -> str:
    """Return the pattern of a number with these marks, and any sign, currency or percent."""

    def grouped_by(mark: str) -> str:
        return rf"[1-9]\d{{0,2}}({mark}\d{{3}})+"

    wholes = [r"\d+", grouped_by(re.escape(thousands)), grouped_by(f"[{SPACES}{APOSTROPHES}]")]
    if thousands == ",":
        wholes.append(r"[1-9]\d?(,\d\d)+,\d{3}")  # lakhs and crores
    mark = re.escape(decimal)
    digits = rf"(({'|'.join(wholes)})({mark}\d*)?|{mark}\d+)"
    sign = "[-+−]?"
    space = f"[{SPACES}]*"
    currency = f"[{CURRENCIES}]"
    amount = f"({currency}{space}{digits}|{digits}({space}({currency}|%))?)"
    forms = [
        f"{sign}{amount}",
        f"{currency}{space}{sign}{digits}",
        f"{digits}-",
        rf"{sign}{digits}[eE][-+]?\d+",
        rf"\({amount}\)|{currency}{space}\({digits}\)",  # negative, as accountants write it
    ]
    return f"^({'|'.join(forms)})$"


def marks_that_read(text: str) -> list[str]:
    """Return the decimal marks under which some text is a number."""
    return [mark for mark in ".," if _compiled(mark).match(text)]


def is_number(text: str) -> bool:
    """Tell whether some text is a number under either decimal mark."""
    return bool(_compiled(".").match(text) or _compiled(",").match(text))


@functools.cache
def _compiled(decimal: str) -> re.Pattern[str]:
    return re.compile(grammar(decimal, OTHER_MARK[decimal]), re.ASCII)
