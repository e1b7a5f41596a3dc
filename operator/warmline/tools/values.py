"""Checks what a command is given: durations, shares, and the extra that it needs."""

from importlib.util import find_spec
from typing import Literal

from warmline.errors import InputError

_EXTRAS = {
    "sim": ("numba", "matplotlib", "jinja2"),
    "triton": ("tritonclient", "geventhttpclient"),
}


def read_duration_s(text: str, least: str, most: str) -> float:
    # Pydantic would slow `warmline --help`.
    from warmline.api.duration import parse_duration_s

    seconds = 0.0 if text == "0" else parse_duration_s(text)
    if not parse_duration_s(least) <= seconds <= parse_duration_s(most):
        raise ValueError(f"must be from {least} to {most}")
    return seconds


def read_share(text: str, most: float = 1) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= most:
        raise ValueError(f"{text!r} is not a share from 0 to {most:g}; write it as in 0.8 or 80%")
    return share


def duration_s(flag: str, text: str, least: str, most: str) -> float:
    try:
        return read_duration_s(text, least, most)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def parse_share(flag: str, text: str) -> float:
    try:
        return read_share(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def require_extra(extra: Literal["sim", "triton"], needed_by: str) -> None:
    if missing := [module for module in _EXTRAS[extra] if find_spec(module) is None]:
        raise InputError(
            f"{needed_by} needs the extra warmline[{extra}] (not installed: {', '.join(missing)}); "
            f'in a clone of Warmline, run: pip install ".[{extra}]"'
        )
