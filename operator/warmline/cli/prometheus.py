"""The flags that say where Prometheus is, and how a command reaches it."""

import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warmline.cli.cluster import ClusterFlags, open_cluster
from warmline.cli.errors import refuse
from warmline.cli.settings import flag_of, name_of, option, to_settings, variable_of
from warmline.cli.text import printable
from warmline.prometheus.source import Source

if TYPE_CHECKING:
    from warmline.kube.cluster import Cluster
    from warmline.kube.services import ServiceAddress
    from warmline.prometheus.settings import SignalSettings

# The API server's proxy takes the cluster's credentials, and passes none on.
_NEED_AN_ADDRESS = (
    "prometheus_bearer_token_file",
    "prometheus_username",
    "prometheus_password_file",
    "prometheus_cloud",
    "prometheus_ca_file",
    "prometheus_cert_file",
    "prometheus_key_file",
)


@dataclass(frozen=True)
class SignalFlags:
    """Prometheus."""

    prometheus_url: Annotated[str | None, option("prometheus_url", "URL", "Prometheus's address. Required.")] = None
    prometheus_timeout_s: Annotated[str, option("prometheus_timeout_s", "DURATION", "Limit for a query.")] = "10s"
    prometheus_bearer_token_file: Annotated[
        Path | None, option("prometheus_bearer_token_file", "FILE", "A bearer token, read anew for each query.")
    ] = None
    prometheus_username: Annotated[str | None, option("prometheus_username", "NAME", "For basic auth.")] = None
    prometheus_password_file: Annotated[
        Path | None, option("prometheus_password_file", "FILE", "For basic auth, read anew for each query.")
    ] = None
    prometheus_cloud: Annotated[
        str | None,
        option("prometheus_cloud", "google|aws", "Use this cloud's credentials. Its address implies it."),
    ] = None
    prometheus_ca_file: Annotated[Path | None, option("prometheus_ca_file", "FILE", "A PEM bundle to trust.")] = None
    prometheus_cert_file: Annotated[Path | None, option("prometheus_cert_file", "FILE", "A client certificate.")] = None
    prometheus_key_file: Annotated[Path | None, option("prometheus_key_file", "FILE", "Its key.")] = None
    prometheus_headers: Annotated[
        list[str] | None,
        option(
            "prometheus_headers", "NAME=VALUE", "An extra header. Repeatable; or WARMLINE_PROMETHEUS_HEADERS as JSON."
        ),
    ] = None
    prometheus_matchers: Annotated[
        list[str] | None,
        option(
            "prometheus_matchers",
            "LABEL=VALUE",
            "Read only series with this label. Repeatable; or WARMLINE_PROMETHEUS_MATCHERS as JSON.",
        ),
    ] = None
    namespace_label: Annotated[str, option("namespace_label", "LABEL", "On the server's series.")] = "namespace"
    pod_label: Annotated[str, option("pod_label", "LABEL", "On the server's series.")] = "pod"
    gpu_namespace_label: Annotated[
        str | None, option("gpu_namespace_label", "LABEL", "On DCGM's series, if not exported_namespace or namespace.")
    ] = None
    gpu_pod_label: Annotated[
        str | None, option("gpu_pod_label", "LABEL", "On DCGM's series, if not exported_pod or pod.")
    ] = None


@dataclass(frozen=True)
class PrometheusFlags(SignalFlags):
    """Prometheus.

    Unlike the operator, a command can find it in the cluster.
    """

    prometheus_url: Annotated[
        str | None, option("prometheus_url", "URL", "Prometheus's address. By default it is found in the cluster.")
    ] = None
    prometheus_service: Annotated[
        str | None,
        option("prometheus_service", "NAMESPACE/NAME:PORT", "Its Service, to be reached through the API server."),
    ] = None

    def given(self) -> list[str]:
        """The flags that were set, other than by a variable, for a command to refuse where they would do nothing."""
        return [
            flag_of(field.name)
            for field in fields(self)
            if (value := getattr(self, field.name)) not in (field.default, [])
            and str(value) != os.environ.get(variable_of(field.name))
        ]


def open_prometheus(flags: PrometheusFlags, cluster: ClusterFlags, namespace: str) -> Source:
    """With no address, it takes the first one in the cluster that has inference servers' series in `namespace`."""
    if isinstance(source := try_prometheus(flags, cluster, namespace), str):
        refuse(source)
    return source


def try_prometheus(flags: PrometheusFlags, cluster: ClusterFlags, namespace: str) -> Source | str:
    """For a command that can do without it: Prometheus, or why none was found. Wrong flags still end the command."""
    from warmline.kube.services import ServiceAddress
    from warmline.prometheus.client import Prometheus

    # A flag wins over the other's variable.
    given = flags.given()
    are_equals = ("--prometheus-url" in given) == ("--prometheus-service" in given)
    if flags.prometheus_url and flags.prometheus_service and are_equals:
        refuse(f"give {name_of('prometheus_url')} or {name_of('prometheus_service')}, not both")
    if flags.prometheus_url and "--prometheus-service" not in given:
        settings = _settings(flags, flags.prometheus_url)
        return Source(Prometheus(settings), settings, settings.prometheus_url)
    for setting in _NEED_AN_ADDRESS:
        if getattr(flags, setting):
            refuse(f"{name_of(setting)} needs --prometheus-url: the API server's proxy passes on no credentials")
    connected = open_cluster(cluster, or_else="give --prometheus-url")
    if not flags.prometheus_service:
        return _discover(flags, connected, namespace)
    try:
        return _through_proxy(flags, connected, ServiceAddress.parse(flags.prometheus_service))
    except ValueError as error:
        refuse(f"{name_of('prometheus_service')}: {error}")


def _settings(flags: PrometheusFlags, url: str) -> "SignalSettings":
    from warmline.prometheus.settings import SignalSettings

    given = asdict(flags) | {"prometheus_url": url}
    del given["prometheus_service"]
    return to_settings(SignalSettings, given)


def _through_proxy(flags: PrometheusFlags, cluster: "Cluster", service: "ServiceAddress") -> Source:
    from warmline.kube.proxy import ProxyAdapter
    from warmline.prometheus.client import Prometheus, PrometheusError

    adapter = ProxyAdapter(cluster.configuration, service, PrometheusError)
    settings = _settings(flags, adapter.url)
    if "authorization" in map(str.lower, settings.prometheus_headers):
        refuse("an Authorization header needs --prometheus-url: the API server would take it for its own")
    return Source(Prometheus(settings, adapter=adapter), settings, f"the Service {service}")


def _discover(flags: PrometheusFlags, cluster: "Cluster", namespace: str) -> Source | str:
    from warmline.kube.services import find_prometheus_services
    from warmline.kube.transport import KubeError
    from warmline.prometheus.client import PrometheusError
    from warmline.prometheus.diagnosis import has_servers

    fix = "give --prometheus-url or --prometheus-service"
    try:
        services = find_prometheus_services(cluster.transport, namespace)
    except KubeError as error:
        return f"cannot look for Prometheus in the cluster: {error}; {fix}"
    if not services:
        return f"found no Prometheus among the Services that you may list; {fix}"
    sources, faults = [_through_proxy(flags, cluster, service) for service in services], []
    # A header may be a credential, and anyone can give a Service a likely name.
    if sources[0].settings.prometheus_headers:
        refuse(f"headers go only to a Prometheus that you name; {fix}, perhaps {services[0]}")
    answering = []
    for source in sources:
        try:
            if has_servers(source.prometheus, source.settings, namespace):
                answering = [source]
                break
            answering.append(source)
        except PrometheusError as error:
            faults.append(error)
    if not answering:
        return f"{sources[0].place} looks like Prometheus, but: {faults[0]}"
    typer.echo(printable(f"Using Prometheus at {answering[0].place}"), err=True)
    return answering[0]
