"""Durations as Kubernetes writes them: `200ms`, `1.6s`, `4m10s`."""

import re
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

_UNIT_S = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = r"([0-9]{1,6}(?:\.[0-9]{1,6})?)(us|ms|s|m|h)"
# A subset of what CEL's duration() reads: no sign, no nanoseconds, and a bounded length.
DURATION_PATTERN = r"^([0-9]{1,6}(\.[0-9]{1,6})?(us|ms|s|m|h)){1,3}$"


def parse_duration_s(text: object) -> float:
    if not isinstance(text, str) or not re.fullmatch(DURATION_PATTERN, text):
        raise ValueError(f"{text!r} is not a duration; write a number and a unit, such as 200ms, 1.6s, 8m or 24h")
    return sum(float(number) * _UNIT_S[unit] for number, unit in re.findall(_PART, text))


def format_duration(seconds: float) -> str:
    """Rounded for people to read: three digits below a minute, whole seconds above."""
    if seconds <= 0:
        return "0s"
    if seconds < 0.9995:
        return f"{float(f'{round(seconds * 1000, 3):.3g}'):g}ms"
    if seconds < 59.95:
        return f"{seconds:.3g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return "".join(f"{count}{unit}" for count, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if count)


# Text in the resource, seconds in Python.
Duration = Annotated[
    float,
    BeforeValidator(parse_duration_s),
    PlainSerializer(format_duration, return_type=str),
    WithJsonSchema({"type": "string", "pattern": DURATION_PATTERN, "maxLength": 48}),
]
