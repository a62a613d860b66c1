"""The one form of a label, whichever type or file it came from."""

import datetime
import math
import numbers
import re
import unicodedata
import uuid
from decimal import Decimal
from typing import Any

from fastlin.sources.schema import Label

TRUTH = {"True": True, "true": True, "TRUE": True, "False": False, "false": False, "FALSE": False}
_INTEGER = re.compile(r"(0|-?[1-9]\d{0,38})(\.0)?", re.ASCII)
_FLOAT = re.compile(r"-?\d+(\.\d+)?(e[+-]\d+)?", re.ASCII)
_TIMESTAMP = re.compile(
    r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?)(\.\d+)?(Z|[+-]\d\d(?::?\d\d)?)?", re.ASCII
)
_PANDAS_DURATION = re.compile(r"(-?\d{1,6}) days \+?(\d\d):(\d\d):(\d\d(?:\.\d{6})?)", re.ASCII)


def canonical(label: Any) -> Label | None:
    """Return a label in a form that is the same for every type, or None if it is missing.

    So `7`, `7.0` and `"7"` are 7, `"true"` is True, which equals 1, and midnight is its date.
    """
    if isinstance(label, str):
        return _of_text(str(label))
    if label is None or isinstance(label, int):
        return label
    if isinstance(label, Decimal) and label.is_finite():
        return int(label) if label == int(label) else _of_decimal(label)
    if isinstance(label, numbers.Real | Decimal) and not isinstance(label, numbers.Integral):
        return _of_float(float(str(label)))  # by its digits, so that a float32's 0.1 is 0.1
    if isinstance(label, bytes):
        return _of_bytes(label)
    return _of_text(str(label))


def _of_text(text: str) -> Label | None:
    if text in TRUTH:
        return TRUTH[text]
    if text[:1] not in "-0123456789":
        return unicodedata.normalize("NFC", text)
    if match := _INTEGER.fullmatch(text):
        return int(match[1])
    if _FLOAT.fullmatch(text) and text == repr(float(text)):
        return _of_float(float(text))
    if match := _TIMESTAMP.fullmatch(text):
        return _of_timestamp(match)
    if match := _PANDAS_DURATION.fullmatch(text):
        days, hours, minutes, seconds = map(float, match.groups())
        return str(datetime.timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds))
    return unicodedata.normalize("NFC", text)


def _of_float(number: float) -> Label | None:
    if math.isnan(number):
        return None
    return int(number) if number.is_integer() else number


def _of_decimal(number: Decimal) -> Label:
    is_held_by_float = Decimal(repr(float(number))) == number
    return float(number) if is_held_by_float else f"{number:f}".rstrip("0")


def _of_bytes(label: bytes) -> Label | None:
    text = label.decode(errors="replace")
    if text.isprintable() and "\ufffd" not in text:
        return _of_text(text)
    return str(uuid.UUID(bytes=label)) if len(label) == 16 else f"0x{label.hex()}"


def _of_timestamp(match: re.Match[str]) -> str:
    whole_seconds, fraction, zone = match.groups("")
    fraction = fraction.rstrip("0").rstrip(".")  # kept as text, as datetime has no nanoseconds
    try:
        time = datetime.datetime.fromisoformat(whole_seconds + zone)
        if zone:
            return f"{time.astimezone(datetime.UTC):%Y-%m-%d %H:%M:%S}{fraction}+00:00"
    except ValueError, OverflowError:  # it only looks like a time
        return match[0]
    return f"{time}{fraction}".removesuffix(" 00:00:00")
