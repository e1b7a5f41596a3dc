"""`warmline run`."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from warmline.cli.errors import refuse

if TYPE_CHECKING:
    from warmline.controller.settings import Settings

# Settings that hold several values take a singular flag, given again for each.
_REPEATED_FLAGS = {
    "prometheus_headers": "--prometheus-header",
    "prometheus_matchers": "--prometheus-matcher",
    "namespaces": "--namespace",
}
_FLAG_ONLY = {"namespaces", "kubeconfig", "context"}


def _flag(setting: str) -> str:
    return _REPEATED_FLAGS.get(setting) or f"--{setting.removesuffix('_s').replace('_', '-')}"


def _variable(setting: str) -> str:
    return f"WARMLINE_{setting.removesuffix('_s').upper()}"


def _name(setting: str) -> str:
    return _flag(setting) if setting in _FLAG_ONLY else f"{_flag(setting)} ({_variable(setting)})"


def _option(setting: str, metavar: str, text: str) -> Any:
    from_variable = setting not in _FLAG_ONLY and setting not in _REPEATED_FLAGS
    envvar = _variable(setting) if from_variable else None
    return typer.Option(_flag(setting), envvar=envvar, metavar=metavar, help=text)


def run(
    prometheus_url: Annotated[str | None, _option("prometheus_url", "URL", "Prometheus's address. Required.")] = None,
    prometheus_timeout_s: Annotated[str, _option("prometheus_timeout_s", "DURATION", "Limit for a query.")] = "10s",
    prometheus_bearer_token_file: Annotated[
        Path | None, _option("prometheus_bearer_token_file", "FILE", "A bearer token, read anew for each query.")
    ] = None,
    prometheus_username: Annotated[str | None, _option("prometheus_username", "NAME", "For basic auth.")] = None,
    prometheus_password_file: Annotated[
        Path | None, _option("prometheus_password_file", "FILE", "For basic auth, read anew for each query.")
    ] = None,
    prometheus_ca_file: Annotated[Path | None, _option("prometheus_ca_file", "FILE", "A PEM bundle to trust.")] = None,
    prometheus_cert_file: Annotated[
        Path | None, _option("prometheus_cert_file", "FILE", "A client certificate.")
    ] = None,
    prometheus_key_file: Annotated[Path | None, _option("prometheus_key_file", "FILE", "Its key.")] = None,
    prometheus_headers: Annotated[
        list[str] | None,
        _option(
            "prometheus_headers", "NAME=VALUE", "An extra header. Repeatable; or WARMLINE_PROMETHEUS_HEADERS as JSON."
        ),
    ] = None,
    prometheus_matchers: Annotated[
        list[str] | None,
        _option(
            "prometheus_matchers",
            "LABEL=VALUE",
            "Read only series with this label. Repeatable; or WARMLINE_PROMETHEUS_MATCHERS as JSON.",
        ),
    ] = None,
    namespace_label: Annotated[str, _option("namespace_label", "LABEL", "On the server's series.")] = "namespace",
    pod_label: Annotated[str, _option("pod_label", "LABEL", "On the server's series.")] = "pod",
    gpu_namespace_label: Annotated[
        str | None, _option("gpu_namespace_label", "LABEL", "On DCGM's series, if not exported_namespace or namespace.")
    ] = None,
    gpu_pod_label: Annotated[
        str | None, _option("gpu_pod_label", "LABEL", "On DCGM's series, if not exported_pod or pod.")
    ] = None,
    wake_sources: Annotated[
        str | None, _option("wake_sources", "JSON", "Gateways' request counters, by name, that can wake a target.")
    ] = None,
    tick_s: Annotated[str, _option("tick_s", "DURATION", "How often to decide.")] = "15s",
    namespaces: Annotated[
        list[str] | None, _option("namespaces", "NAME", "Handle only this namespace. Repeatable; by default all.")
    ] = None,
    kubeconfig: Annotated[
        Path | None, _option("kubeconfig", "FILE", "By default KUBECONFIG, the pod's own cluster, or ~/.kube/config.")
    ] = None,
    context: Annotated[str | None, _option("context", "NAME", "The kubeconfig context to use.")] = None,
    lease: Annotated[
        str | None,
        _option("lease", "NAMESPACE/NAME", "Write only while holding this Lease."),
    ] = None,
    steer_scale_down: Annotated[
        bool, _option("steer_scale_down", "", "Mark the least useful pods to go first. Needs the right to patch pods.")
    ] = False,
    listen: Annotated[str, _option("listen", "HOST:PORT", "For /metrics, /healthz and /readyz.")] = "0.0.0.0:8080",
    log_format: Annotated[str, _option("log_format", "text|json", "The form of log lines.")] = "text",
    log_level: Annotated[
        str, _option("log_level", "LEVEL", "debug (every decision), info, warning or error.")
    ] = "info",
) -> None:
    """Start the operator, in a pod or from a kubeconfig."""
    settings = _to_settings(dict(locals()))

    from warmline.controller.main import StartError, run_operator

    try:
        run_operator(settings)
    except StartError as error:
        refuse(str(error))


def _to_settings(given: dict[str, Any]) -> "Settings":
    from pydantic import ValidationError

    from warmline.controller.settings import Settings

    for setting in ("prometheus_headers", "prometheus_matchers"):
        given[setting] = _read_pairs(setting, given[setting] or [])
    try:
        given["wake_sources"] = json.loads(given["wake_sources"] or "{}")
    except ValueError:
        example = {"ingress": {"metric": "requests_total", "namespaceLabel": "namespace", "serviceLabel": "service"}}
        refuse(f"{_name('wake_sources')}: give a JSON object, such as {json.dumps(example)}")
    try:
        return Settings(**{setting: value for setting, value in given.items() if value is not None})
    except ValidationError as error:
        refuse(
            *(
                _place(fault["loc"])
                + ("must be set" if fault["type"] == "missing" else fault["msg"].removeprefix("Value error, "))
                for fault in error.errors()
            )
        )


def _place(location: tuple[int | str, ...]) -> str:
    if not location:
        return ""
    setting, *inner = map(str, location)
    path = ".".join(part for part in inner if part != "[key]") if setting == "wake_sources" else ""
    return f"{_name(setting)}: {path}: " if path else f"{_name(setting)}: "


def _read_pairs(setting: str, flags: list[str]) -> dict[str, str]:
    # The messages do not quote the input, since a header may be a credential.
    try:
        pairs = json.loads(os.environ.get(_variable(setting)) or "{}")
    except ValueError:
        pairs = None
    if not isinstance(pairs, dict):
        refuse(f'{_variable(setting)}: give a JSON object, such as {{"name": "value"}}')
    if not all("=" in flag for flag in flags):
        refuse(f"{_flag(setting)}: give NAME=VALUE")
    return pairs | dict(flag.split("=", 1) for flag in flags)
