"""The one error that a user's file can cause, and how its messages show values and lines."""

from collections.abc import Iterable

from warmline.wording import listed


class InputError(ValueError):
    """The message names the place, the cause and the fix, and is meant to be shown as it is."""


def quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:56]}...{text[-1]}"


def format_lines(lines: Iterable[int]) -> str:
    """As in `lines 2-4, 9`."""
    spans: list[list[int]] = []
    for line in (each := sorted(set(lines))):
        if spans and spans[-1][1] == line - 1:
            spans[-1][1] = line
        else:
            spans.append([line, line])
    told = (str(first) if first == last else f"{first}-{last}" for first, last in spans)
    return f"line{'s' * (len(each) > 1)} {listed(told, 6)}"
