"""Declares each of a command's flags once: its help, its limits and its value. `--help` imports this."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

from warmline.errors import InputError
from warmline.tools.values import read_duration_s, read_share


class Flag(NamedTuple):
    metavar: str | None
    help: str
    # As the user would write it, or ... for a flag that is required.
    default: Any = None
    # Turns what the user wrote into the field's value. It raises ValueError, or an InputError that names the flag.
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
            except InputError as error:
                faults.append(str(error))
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
