"""The flags that say where Prometheus is, and how a command reaches it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from warmline.cli.cluster import ClusterFlags, open_cluster
from warmline.cli.output import say
from warmline.cli.settings import flag_of, name_of, option, to_settings
from warmline.errors import InputError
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
    prometheus_timeout_s: Annotated[
        str | None, option("prometheus_timeout_s", "DURATION", "The longest that a query may take. By default 10s.")
    ] = None
    prometheus_bearer_token_file: Annotated[
        Path | None, option("prometheus_bearer_token_file", "FILE", "A bearer token, read anew for each query.")
    ] = None
    prometheus_username: Annotated[str | None, option("prometheus_username", "NAME", "For basic auth.")] = None
    prometheus_password_file: Annotated[
        Path | None, option("prometheus_password_file", "FILE", "For basic auth, read anew for each query.")
    ] = None
    prometheus_cloud: Annotated[
        str | None,
        option("prometheus_cloud", "google|aws", "Use this cloud's credentials. By default the address decides."),
    ] = None
    prometheus_ca_file: Annotated[Path | None, option("prometheus_ca_file", "FILE", "A PEM bundle to trust.")] = None
    prometheus_cert_file: Annotated[Path | None, option("prometheus_cert_file", "FILE", "A client certificate.")] = None
    prometheus_key_file: Annotated[Path | None, option("prometheus_key_file", "FILE", "Its key.")] = None
    prometheus_headers: Annotated[
        list[str] | None,
        option("prometheus_headers", "NAME=VALUE", "An extra header. Repeatable."),
    ] = None
    prometheus_matchers: Annotated[
        list[str] | None,
        option("prometheus_matchers", "LABEL=VALUE", "Read only series with this label. Repeatable."),
    ] = None
    namespace_label: Annotated[
        str | None, option("namespace_label", "LABEL", "On the server's series, if not namespace.")
    ] = None
    pod_label: Annotated[str | None, option("pod_label", "LABEL", "On the server's series, if not pod.")] = None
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
        return [flag_of(setting) for setting, value in vars(self).items() if value not in (None, [])]

    def with_variables(self) -> dict[str, Any]:
        """The addresses and credentials that a flag or a variable sets, not yet checked."""
        from pydantic import create_model

        names = ("prometheus_url", "prometheus_service", *_NEED_AN_ADDRESS)
        types: dict[str, Any] = {name: (Path | None if name.endswith("_file") else str | None, None) for name in names}
        return dict(to_settings(create_model("Given", **types), vars(self)).model_dump(exclude_none=True))


def open_prometheus(flags: PrometheusFlags, cluster: ClusterFlags, namespace: str) -> Source:
    """With no address, it takes the first one in the cluster that has inference servers' series in `namespace`."""
    if isinstance(source := try_prometheus(flags, cluster, namespace), str):
        raise InputError(source)
    return source


def try_prometheus(flags: PrometheusFlags, cluster: ClusterFlags, namespace: str) -> Source | str:
    """For a command that can do without it: Prometheus, or why none was found. Wrong flags still end the command."""
    from warmline.kube.services import ServiceAddress
    from warmline.prometheus.client import Prometheus

    known = flags.with_variables()
    url, service = known.get("prometheus_url"), known.get("prometheus_service")
    # A flag wins over the other's variable.
    if url and service and bool(flags.prometheus_url) == bool(flags.prometheus_service):
        raise InputError(f"give {name_of('prometheus_url')} or {name_of('prometheus_service')}, not both")
    if url and not flags.prometheus_service:
        settings = _settings(flags, url)
        return Source(Prometheus(settings), settings, settings.prometheus_url)
    if setting := next((each for each in _NEED_AN_ADDRESS if each in known), None):
        raise InputError(f"{name_of(setting)} needs --prometheus-url: the API server's proxy passes on no credentials")
    connected = open_cluster(cluster, or_else="give --prometheus-url")
    if not service:
        return _discover(flags, connected, namespace)
    try:
        address = ServiceAddress.parse(service)
    except ValueError as error:
        raise InputError(f"{name_of('prometheus_service')}: {error}") from None
    return _through_proxy(flags, connected, address)


def _settings(flags: PrometheusFlags, url: str) -> "SignalSettings":
    from warmline.prometheus.settings import SignalSettings

    return to_settings(SignalSettings, vars(flags) | {"prometheus_url": url})


def _through_proxy(flags: PrometheusFlags, cluster: "Cluster", service: "ServiceAddress") -> Source:
    from warmline.kube.proxy import ProxyAdapter
    from warmline.prometheus.client import Prometheus, PrometheusError

    adapter = ProxyAdapter(cluster.configuration, service, PrometheusError)
    settings = _settings(flags, adapter.url)
    if "authorization" in map(str.lower, settings.prometheus_headers):
        raise InputError("an Authorization header needs --prometheus-url: the API server would take it for its own")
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
        raise InputError(f"headers go only to a Prometheus that you name; {fix}, perhaps {services[0]}")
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
    say(f"Using Prometheus at {answering[0].place}")
    return answering[0]
