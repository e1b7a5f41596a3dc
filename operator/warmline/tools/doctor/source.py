"""The Prometheus that an operator is set to use: whether it works from there, and a way to it from here."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from warmline.api.reasons import Reason
from warmline.kube.cluster import Cluster
from warmline.kube.installation import Operator
from warmline.kube.proxy import ProxyAdapter
from warmline.kube.services import WrongAddressError, find_prometheus_services, service_behind
from warmline.kube.transport import KubeError
from warmline.prometheus.client import Prometheus, PrometheusError
from warmline.prometheus.settings import SignalSettings
from warmline.tools.doctor.findings import Subject
from warmline.tools.doctor.reports import Report
from warmline.tools.validate.check import Check
from warmline.wording import listed

_LABEL_SETTINGS = (
    "namespace_label",
    "pod_label",
    "gpu_namespace_label",
    "gpu_pod_label",
    "prometheus_matchers",
    "wake_sources",
)
_CREDENTIALS = ("PROMETHEUS_BEARER_TOKEN_FILE", "PROMETHEUS_USERNAME", "PROMETHEUS_CLOUD", "PROMETHEUS_CERT_FILE")
# The API server would act on some headers, such as Impersonate-User, so a Deployment may choose only this one.
_TENANT_HEADER = "x-scope-orgid"


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    prometheus: Prometheus
    settings: SignalSettings
    # Otherwise the user named it, and it may be another one.
    is_operators: bool


def settings_of(operator: Operator) -> SignalSettings | None:
    """Without its credentials. None if the Deployment does not show them, or they are not valid."""
    given: dict[str, Any] = {}
    try:
        for name in ("prometheus_url", "prometheus_headers", *_LABEL_SETTINGS):
            if (value := operator.settings.get(name.upper(), "")) is None:
                return None
            if value:
                given[name] = json.loads(value) if name.endswith(("headers", "matchers", "sources")) else value
        return SignalSettings(**given)
    except ValueError:
        return None


def with_labels_of(operator: Operator, named: Source) -> Source:
    """The user's Prometheus is read with the operator's labels, but for those that the user set."""
    # The operator's address and headers may be in a Secret, and are not needed here.
    labels = {name: value for name, value in operator.settings.items() if name.lower() in _LABEL_SETTINGS}
    settings = settings_of(replace(operator, settings=labels | {"PROMETHEUS_URL": named.settings.prometheus_url}))
    if settings is None:
        return named
    given = named.settings.model_dump(include=set(_LABEL_SETTINGS), exclude_defaults=True)
    return replace(named, settings=settings.model_copy(update=given))


def check_prometheus(
    cluster: Cluster, subject: Subject, operator: Operator | None, reports: Sequence[Report]
) -> tuple[Check, Source | None]:
    """Only the operator knows what its pod can reach, so its status decides. A query from here can add the cause."""
    settings = operator and settings_of(operator)
    url = settings.prometheus_url if settings else "its Prometheus"
    way: Source | str = ""
    if operator and settings:
        try:
            way = _reach(cluster, operator, settings)
        except WrongAddressError as error:
            return subject.fault(
                "prometheus", f"{url} cannot be reached: {error}", _other_address(cluster, operator)
            ), None
    source = way if isinstance(way, Source) else None
    if failure := next(filter(None, (report.says(Reason.PROMETHEUS_UNAVAILABLE) for report in reports)), None):
        fix = f"{_other_address(cluster, operator)}, and check its credentials and any NetworkPolicy"
        if source:
            fix = (
                "it answers through the API server, so check any NetworkPolicy, DNS and prometheus.tls for the operator"
            )
        seen = f"the operator reports: {failure.message.partition('; ')[0]}"
        return subject.fault("prometheus", f"{seen} ({url})" if settings else seen, fix), source
    if any(report.has_read_prometheus for report in reports):
        starts = (report.policy.status.cold_start for report in reports if report.is_current)
        delay = next((each.store_delay for each in starts if each and each.store_delay), None)
        late = f"; its samples arrive up to {delay} late, and Warmline keeps more headroom for that" if delay else ""
        return subject.ok("prometheus", f"the operator reads {url}{late}"), source
    seen = f"{url} answers through the API server" if source else f"{url} was not tried: {way}"
    why = "no policy's status shows yet that the operator reaches it"
    return subject.unknown("prometheus", f"{seen}; {why}" if settings else why), source


def _reach(cluster: Cluster, operator: Operator, settings: SignalSettings) -> Source | str:
    """Through the API server or not at all: anyone who may write a Deployment can put an address in it."""
    try:
        service = service_behind(cluster.transport, settings.prometheus_url, operator.namespace)
    except KubeError as error:
        return "you may not read its Service" if error.status == 403 else str(error)
    if service is None:
        return "it is not a Service of this cluster"
    has_own_headers = any(name.lower() != _TENANT_HEADER for name in settings.prometheus_headers)
    if has_own_headers or any(name in operator.settings for name in _CREDENTIALS):
        return "the API server's proxy cannot carry its credentials or headers"
    adapter = ProxyAdapter(cluster.configuration, service, PrometheusError)
    prometheus = Prometheus(settings.model_copy(update={"prometheus_url": adapter.url}), adapter=adapter)
    try:
        prometheus.query("vector(1)")
    except PrometheusError as error:
        return str(error).partition("; ")[0]
    return Source(prometheus, settings, is_operators=True)


def _other_address(cluster: Cluster, operator: Operator | None) -> str:
    fix, likely = "correct the chart's prometheus.url", []
    with suppress(KubeError):
        likely = find_prometheus_services(cluster.transport, operator.namespace) if operator else []
    urls = [f"http://{each.name}.{each.namespace}.svc:{each.port}" for each in likely]
    return f"{fix} (this cluster has {listed(urls, 3)})" if urls else fix
