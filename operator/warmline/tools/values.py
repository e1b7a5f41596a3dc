"""Declares and checks what a command is given: its flags, and the extra that it needs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple, Self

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


class Flag(NamedTuple):
    metavar: str | None
    help: str
    # As the user would write it.
    default: Any = None
    # Checks what the user wrote, and gives the field's value. It raises ValueError.
    read: Callable[[Any], Any] = lambda value: value
    # Whether `read` takes text, whatever the field's type.
    is_text: bool = False


def flag(*declared: Any, **more: Any) -> Any:
    """Declares a field of `Flags`. The arguments are those of `Flag`."""
    return field(metadata={"flag": Flag(*declared, **more)})


def number(metavar: str, text: str, least: float, most: float, default: float | None = None) -> Any:
    def read(value: float) -> float:
        if not least <= value <= most:
            raise ValueError(f"must be from {least:,.10g} to {most:,.10g}")
        return value

    return flag(metavar, text, default, read)


def duration(text: str, least: str, most: str, default: object = None) -> Any:
    return flag("DURATION", text, default, lambda value: read_duration_s(value, least, most), is_text=True)


def share(text: str, most: float, default: str | None = None) -> Any:
    return flag("SHARE", text, default, lambda value: read_share(value, most), is_text=True)


def flag_name(field_name: str) -> str:
    return "--" + field_name.removesuffix("_s").replace("_", "-")


def flags_in(group: type) -> dict[str, Flag]:
    return {each.name: each.metadata["flag"] for each in fields(group) if each.metadata}


def refuse_flags(flags: Iterable[str], purpose: str) -> None:
    if lines := [f"{name}: this is {purpose}; leave it out" for name in flags]:
        raise InputError("\n".join(lines))


@dataclass(frozen=True)
class Flags:
    """A command's flags, each declared once. The field `cold_start_s` is --cold-start, checked and in seconds."""

    # The flags that the user gave, as in --max-batch.
    given: tuple[str, ...]

    @classmethod
    def read(cls, **written: Any) -> Self:
        values, faults, declared = {}, [], flags_in(cls)
        for name, each in declared.items():
            try:
                values[name] = None if written[name] is None else each.read(written[name])
            except ValueError as error:
                faults.append(f"{flag_name(name)}: {error}")
        if faults:
            raise InputError("\n".join(faults))
        return cls(tuple(flag_name(name) for name, each in declared.items() if written[name] != each.default), **values)

    def given_of(self, *flags: str | type) -> list[str]:
        """Those that the user gave, of these flags and groups of flags."""
        in_groups = [flag_name(name) for group in flags if isinstance(group, type) for name in flags_in(group)]
        return [name for name in self.given if name in (*flags, *in_groups)]

    def refuse(self, purpose: str, *flags: str | type) -> None:
        """Raises InputError if the user gave any of these, so that no flag is ignored in silence."""
        refuse_flags(self.given_of(*flags), purpose)
