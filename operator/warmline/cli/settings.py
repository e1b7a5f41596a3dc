"""Settings that are given as flags or as variables. A fault in one is named as the user gave it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast

import typer

from warmline.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel

_Settings = TypeVar("_Settings", bound="BaseModel")

# Settings that hold several values take a singular flag, given again for each.
_REPEATED_FLAGS = {
    "prometheus_headers": "--prometheus-header",
    "prometheus_matchers": "--prometheus-matcher",
    "namespaces": "--namespace",
}
_FLAG_ONLY = {"namespaces", "kubeconfig", "context"}
_JSON_EXAMPLES = {
    "prometheus_headers": {"name": "value"},
    "prometheus_matchers": {"name": "value"},
    "wake_sources": {"ingress": {"metric": "requests_total", "namespaceLabel": "namespace", "serviceLabel": "service"}},
    "spares": {"namespace": "warmline-spares", "priorityClass": "warmline-spares", "image": "example.com/warmline:1"},
}


def flag_of(setting: str) -> str:
    return _REPEATED_FLAGS.get(setting) or f"--{setting.removesuffix('_s').replace('_', '-')}"


def _variable_of(setting: str) -> str:
    return f"WARMLINE_{setting.removesuffix('_s').upper()}"


def name_of(setting: str) -> str:
    return flag_of(setting) if setting in _FLAG_ONLY else f"{flag_of(setting)} ({_variable_of(setting)})"


def option(setting: str, metavar: str, text: str) -> Any:
    """Its default must be None or False, so that the variable, and then the setting's own default, can apply."""
    if setting not in _FLAG_ONLY:
        text += f"  [env var: {_variable_of(setting)}{', as JSON' * (setting in _REPEATED_FLAGS)}]"
    return typer.Option(flag_of(setting), metavar=metavar, help=text)


NamespacesFlag = Annotated[
    list[str] | None, option("namespaces", "NAME", "Handle only this namespace. Repeatable; by default all.")
]
KubeconfigFlag = Annotated[
    Path | None, option("kubeconfig", "FILE", "By default KUBECONFIG, the pod's own cluster, or ~/.kube/config.")
]
LogFormatFlag = Annotated[str | None, option("log_format", "text|json", "The form of log lines. By default text.")]
LogLevelFlag = Annotated[str | None, option("log_level", "LEVEL", "debug, info (the default), warning or error.")]


def to_settings(kind: type[_Settings], flags: Mapping[str, Any]) -> _Settings:
    """A flag wins over its variable. No message quotes a JSON value or a header, which may be a credential."""
    # These would slow `--help`.
    from pydantic import AliasGenerator, ValidationError
    from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

    def alias(setting: str) -> str:
        """A variable is read only where the command has its flag. The others get a name that no shell can set."""
        return _variable_of(setting) if setting in flags and setting not in _FLAG_ONLY else flag_of(setting)

    class WithVariables(kind, BaseSettings):  # type: ignore[valid-type, misc]
        model_config = SettingsConfigDict(
            alias_generator=AliasGenerator(validation_alias=alias), case_sensitive=True, env_ignore_empty=True
        )

    settings = {alias(setting): setting for setting in kind.model_fields}
    given = {
        variable: _parsed(setting, value)
        for variable, setting in settings.items()
        if (value := flags.get(setting)) not in (None, [], "") and value is not False
    }
    try:
        return cast(_Settings, WithVariables(**given))
    except SettingsError as error:
        setting = next(each for each in _JSON_EXAMPLES if f'"{each}"' in str(error))
        raise InputError(f"{_variable_of(setting)}: {_needs_json(setting)}") from None
    except ValidationError as error:
        raise InputError("\n".join(_describe(fault, settings) for fault in error.errors())) from None


def _parsed(setting: str, value: Any) -> Any:
    if setting not in _JSON_EXAMPLES:
        return value
    if setting in _REPEATED_FLAGS:
        if not all("=" in pair for pair in value):
            raise InputError(f"{flag_of(setting)}: give NAME=VALUE")
        return dict(pair.split("=", 1) for pair in value)
    try:
        return json.loads(value)
    except ValueError:
        raise InputError(f"{flag_of(setting)}: {_needs_json(setting)}") from None


def _needs_json(setting: str) -> str:
    return f"give a JSON object, such as {json.dumps(_JSON_EXAMPLES[setting])}"


def _describe(fault: Mapping[str, Any], settings: Mapping[str, str]) -> str:
    cause = "must be set" if fault["type"] == "missing" else str(fault["msg"]).removeprefix("Value error, ")
    if not fault["loc"]:
        return cause
    variable, *inner = map(str, fault["loc"])
    setting = settings.get(variable, variable)
    if setting in _JSON_EXAMPLES and not inner and fault["type"] in ("dict_type", "model_type"):
        cause = _needs_json(setting)
    path = "" if setting in _REPEATED_FLAGS else ".".join(part for part in inner if part != "[key]")
    return ": ".join(filter(None, (name_of(setting), path, cause)))
