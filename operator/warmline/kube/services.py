"""Finds the Services that may be a Prometheus, and those of a workload."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from warmline.kube.reading import get_if_there, list_all
from warmline.kube.transport import Body, KubeError, Transport

_MOST_TRIED = 6
# For a user who may not list Services everywhere.
_USUAL_NAMESPACES = ("monitoring", "prometheus", "observability", "kube-prometheus-stack", "cattle-monitoring-system")
_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_ADDRESS = re.compile(rf"(?:(https?)://)?({_LABEL})/({_LABEL}):({_LABEL})((?:/[A-Za-z0-9][-\w.]*)*)/?", re.ASCII)
_SERVICE_HOST = re.compile(rf"(?:{_LABEL}\.)?({_LABEL})\.({_LABEL})\.svc(\..+)?")
_SHORT_HOST = re.compile(rf"(?=[a-z])({_LABEL})(?:\.({_LABEL}))?")
_LIKELY_NAME = re.compile(r"(^|-)(prometheus(-(server|k8s|operated))?|thanos-query|thanos-querier|vmsingle(-.*)?)$")
_PORT_NAMES = ("web", "http-web", "http")
_PORTS = (9090, 10902, 8428, 8429)


@dataclass(frozen=True, slots=True)
class ServiceAddress:
    namespace: str
    name: str
    # A number or a name.
    port: str
    # Empty, or as in /prometheus.
    path: str = ""
    is_https: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _ADDRESS.fullmatch(text.strip())):
            raise ValueError("give [https://]NAMESPACE/NAME:PORT[/PATH], such as monitoring/prometheus-operated:9090")
        return cls(found[2], found[3], found[4], found[5], found[1] == "https")

    @property
    def proxy_path(self) -> str:
        service = f"{'https:' if self.is_https else ''}{self.name}:{self.port}"
        return f"/api/v1/namespaces/{self.namespace}/services/{service}/proxy{self.path}"

    def __str__(self) -> str:
        return f"{'https://' if self.is_https else ''}{self.namespace}/{self.name}:{self.port}{self.path}"


def services_selecting(transport: Transport, namespace: str, pod_labels: Mapping[str, str]) -> list[str]:
    services = list_all(transport, f"/api/v1/namespaces/{namespace}/services")
    selectors = {each["metadata"]["name"]: (each.get("spec") or {}).get("selector") for each in services}
    return sorted(name for name, selector in selectors.items() if selector and selector.items() <= pod_labels.items())


def find_prometheus_services(transport: Transport, own_namespace: str) -> list[ServiceAddress]:
    """The likeliest first."""
    likely = (*_USUAL_NAMESPACES, own_namespace)
    try:
        found = _list(transport, "/api/v1/services")
    except KubeError as error:
        if error.status != 403:
            raise
        found = []
        for namespace in dict.fromkeys(likely):
            with suppress(KubeError):
                found += _list(transport, f"/api/v1/namespaces/{namespace}/services")

    def rank(service: ServiceAddress) -> tuple[int, str]:
        return likely.index(service.namespace) if service.namespace in likely else len(likely), str(service)

    return sorted(found, key=rank)[:_MOST_TRIED]


def _list(transport: Transport, path: str) -> list[ServiceAddress]:
    return list(filter(None, map(_address, list_all(transport, path))))


def _address(service: Body) -> ServiceAddress | None:
    metadata, spec = service["metadata"], service["spec"]
    labels, ports = metadata.get("labels") or {}, spec.get("ports") or []
    is_likely = _LIKELY_NAME.search(metadata["name"]) or (
        labels.get("app.kubernetes.io/name") == "prometheus" and any(port["port"] == _PORTS[0] for port in ports)
    )
    if not is_likely or not ports or spec.get("type") == "ExternalName":
        return None
    port = min(ports, key=lambda port: (port.get("name") not in _PORT_NAMES, port["port"] not in _PORTS))
    return ServiceAddress(metadata["namespace"], metadata["name"], str(port["port"]))


class WrongAddressError(Exception):
    """The URL names a Service, but the cluster has no such Service or port."""


def service_behind(transport: Transport, url: str, own_namespace: str) -> ServiceAddress | None:
    """The Service that a pod in `own_namespace` reaches at `url`, if any. Only the API server is asked."""
    parts = urlsplit(url)
    host, port = (parts.hostname or "").rstrip("."), parts.port or (443 if parts.scheme == "https" else 80)
    if surely := _SERVICE_HOST.fullmatch(host):
        name, namespace = surely[1], surely[2]
    elif perhaps := _SHORT_HOST.fullmatch(host):
        name, namespace = perhaps[1], perhaps[2] or own_namespace
    else:
        name = namespace = ""
    if name:
        service = get_if_there(transport, f"/api/v1/namespaces/{namespace}/services/{name}")
    elif re.fullmatch(r"[0-9.]+|[0-9a-f]*:[0-9a-f:]+", host):
        listing = list_all(transport, "/api/v1/services")
        service = next((each for each in listing if host in (each["spec"].get("clusterIPs") or ())), None)
    else:
        return None
    if service is None and surely and surely[3] in (None, ".cluster.local"):
        raise WrongAddressError(f"namespace {namespace} has no Service {name}")
    if service is None or service["spec"].get("type") == "ExternalName":
        return None
    place, ports = "{namespace}/{name}".format_map(service["metadata"]), service["spec"].get("ports") or []
    if service["spec"].get("clusterIP") == "None":
        # A headless Service's name leads straight to its pods' own ports.
        port = next((each["port"] for each in ports if each.get("targetPort") == port), port)
    elif port not in (numbers := [each["port"] for each in ports]):
        raise WrongAddressError(f"the Service {place} has no port {port}, only {', '.join(map(str, numbers))}")
    try:
        return ServiceAddress.parse(f"{parts.scheme}://{place}:{port}{parts.path}")
    except ValueError:
        return None
