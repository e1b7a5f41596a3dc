"""Groups of flags: declared once as a dataclass, shared by commands, and listed under a title by `--help`."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Annotated, Any

from typer.core import TyperCommand

from warmline.cli.options import option
from warmline.tools.flags import Flags, flag_name, flags_in

_OWN_FLAGS = "Options"


def flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees a parameter that is typed with a dataclass as that class's fields, and the command gets it whole."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}
    fields = {name: _parameters(group) for name, group in groups.items()}
    flat = [
        field.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in own.items()
        for field in (fields[name].values() if name in groups else [parameter])
    ]

    @functools.wraps(command)
    def gather(**given: Any) -> None:
        for name, group in groups.items():
            build = group.read if issubclass(group, Flags) else group
            given[name] = build(**{field: given.pop(field) for field in fields[name]})
        command(**given)

    titles = {field: _title(group, field) for name, group in groups.items() for field in fields[name]}
    vars(gather).update(__signature__=inspect.Signature(flat), flag_titles=titles)
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gather


def _parameters(group: type) -> dict[str, inspect.Parameter]:
    parameters = dict(inspect.signature(group).parameters)
    if not issubclass(group, Flags):
        return parameters
    declared = {}
    for name, flag in flags_in(group).items():
        kind = str | None if flag.is_text else parameters[name].annotation
        annotation = Annotated[kind, option(flag_name(name), flag.metavar, flag.help)]  # type: ignore[valid-type]
        default = inspect.Parameter.empty if flag.default is ... else flag.default
        declared[name] = parameters[name].replace(annotation=annotation, default=default)
    return declared


def _title(group: type, field: str) -> str:
    """The first line of the docstring of the class that declares the field."""
    owner = next(each for each in group.__mro__ if field in inspect.get_annotations(each))
    line = (owner.__doc__ or "").partition("\n")[0]
    # A dataclass with no docstring is given its signature as one.
    return _OWN_FLAGS if line.startswith(f"{owner.__name__}(") else line.removesuffix(".")


class GroupedHelp(TyperCommand):
    """Lists the command's own flags first, and then each group under its title. Groups with one title are joined."""

    def flags_by_title(self, ctx: Any) -> dict[str, list[tuple[str, str]]]:
        titles = getattr(self.callback, "flag_titles", {})
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], _OWN_FLAGS: []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else _OWN_FLAGS
                sections.setdefault(titles.get(parameter.name, usual), []).append(record)
        return sections

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, records in self.flags_by_title(ctx).items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
