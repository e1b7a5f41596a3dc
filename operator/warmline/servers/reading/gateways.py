"""The HTTP series of gateways and web frameworks. One definition serves a policy's `gateway` and its `wake`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

# A scrape job puts this before a label that it sets too.
EXPORTED = "exported_"


def _check_label_name(name: str) -> str:
    if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", name):
        raise ValueError(f"{name!r} is not a label name; use letters, digits and underscores")
    return name


def _check_metric_name(name: str) -> str:
    if not re.fullmatch(r"[a-zA-Z_:][a-zA-Z0-9_:]*", name):
        raise ValueError(f"{name!r} is not a metric's name; give the name alone, and put labels under matchers")
    return name


LabelName = Annotated[str, AfterValidator(_check_label_name)]
MetricName = Annotated[str, AfterValidator(_check_metric_name)]

# What each placeholder of a `serviceValue` stands for, as a pattern that PromQL and Python read alike.
_PLACEHOLDERS = {"{service}": "([a-z0-9-]+)", "{word}": "[a-z0-9]+", "{any}": ".*"}


class Gateway(BaseModel):
    """docs/reference/signals.md describes each field."""

    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel, populate_by_name=True)

    metric: MetricName
    namespace_label: LabelName | None = None
    service_label: LabelName
    # For a gateway that joins the namespace and the service in one label.
    service_values: tuple[str, ...] = ()
    may_be_exported: bool = False
    matchers: dict[LabelName, str] = Field(default_factory=dict)
    heartbeat_metric: MetricName | None = None
    counts_without_pods: bool = True
    wake_metric: MetricName | None = None
    status_labels: tuple[LabelName, ...] = ()
    grpc_status_label: LabelName | None = None
    route_labels: tuple[LabelName, ...] = ()
    latency_metric: MetricName | None = None
    latency_unit: Literal["s", "ms"] = "s"
    first_token_metric: MetricName | None = None
    per_output_token_metric: MetricName | None = None
    in_flight_metric: MetricName | None = None
    waiting_metric: MetricName | None = None

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if self.namespace_label == self.service_label:
            raise ValueError("namespaceLabel and serviceLabel must differ")
        if (self.namespace_label is None) != bool(self.service_values):
            raise ValueError("give either namespaceLabel or serviceValues, so that a policy reads only its namespace")
        if any(value.count("{namespace}") != 1 or value.count("{service}") != 1 for value in self.service_values):
            raise ValueError("each of serviceValues must hold {namespace} and {service} once")
        return self

    @property
    def unit_s(self) -> float:
        return 1e-3 if self.latency_unit == "ms" else 1.0

    @property
    def owner_labels(self) -> tuple[str, ...]:
        own = tuple(filter(None, (self.namespace_label, self.service_label)))
        return (*own, *(EXPORTED + label for label in own)) if self.may_be_exported else own

    def heartbeat(self, matchers: Mapping[str, str]) -> tuple[str, Mapping[str, str]]:
        """The metric and the matchers that show whether the gateway is scraped."""
        if self.heartbeat_metric:
            return self.heartbeat_metric, matchers
        return self.metric, {**matchers, **self.matchers}

    def service_pattern(self, namespace: str, service: str = _PLACEHOLDERS["{service}"]) -> str:
        """For `service_values`, given patterns for the two."""
        fills = _PLACEHOLDERS | {"{namespace}": f"(?:{namespace})", "{service}": service}
        pieces = (re.split(r"(\{[a-z]+\})", value) for value in self.service_values)
        return "|".join("".join(fills.get(piece) or re.escape(piece) for piece in each) for each in pieces)

    def owners(self, labels: Mapping[str, str], namespaces: Iterable[str]) -> Iterator[tuple[str, str]]:
        """The namespace and service that a series is of. A joined label may fit several."""

        def value(label: str) -> str:
            return (self.may_be_exported and labels.get(EXPORTED + label)) or labels.get(label, "")

        service = value(self.service_label)
        if self.namespace_label:
            namespace = value(self.namespace_label)
            yield from [(namespace, service)] if service and namespace in namespaces else ()
            return
        for namespace in namespaces:
            if namespace in service and (found := re.fullmatch(self.service_pattern(re.escape(namespace)), service)):
                yield namespace, next(filter(None, found.groups()))


def _framework(histogram: str, *status_labels: str, **more: object) -> Gateway:
    """Its pods' own series, which a ServiceMonitor labels with their Service."""
    fields = {"metric": f"{histogram}_count", "latency_metric": histogram, "status_labels": status_labels}
    return Gateway.model_validate(
        {"namespace_label": "namespace", "service_label": "service", "counts_without_pods": False, **fields, **more}
    )


FRAMEWORKS: Mapping[str, Gateway] = {
    "opentelemetry": _framework(
        "http_server_request_duration_seconds",
        "http_response_status_code",
        route_labels=("http_route",),
        in_flight_metric="http_server_active_requests",
    ),
    "opentelemetry-old": _framework(
        "http_server_duration_milliseconds",
        "http_status_code",
        latency_unit="ms",
        route_labels=("http_route", "http_target"),
        in_flight_metric="http_server_active_requests",
    ),
    "prometheus-http": _framework(
        "http_request_duration_seconds",
        "status",
        "code",
        "status_code",
        metric="http_requests_total",
        route_labels=("handler", "path", "route", "exported_endpoint", "endpoint"),
        in_flight_metric="http_requests_inprogress",
    ),
    "starlette": _framework(
        "starlette_request_duration_seconds",
        "status_code",
        route_labels=("path",),
        in_flight_metric="starlette_requests_in_progress",
    ),
    "flask": _framework("flask_http_request_duration_seconds", "status", route_labels=("path",)),
    "spring": _framework("http_server_requests_seconds", "status", route_labels=("uri",)),
    "bentoml": _framework(
        "bentoml_service_request_duration_seconds",
        "http_response_code",
        route_labels=("exported_endpoint", "endpoint"),
        in_flight_metric="bentoml_service_request_in_progress",
    ),
}

# `warmline init` takes the first that has a service's series.
PRESETS: Mapping[str, Gateway] = {
    "traefik": Gateway(
        metric="traefik_service_requests_total",
        service_label="service",
        service_values=(
            "{namespace}-{service}-http-{word}@kubernetesgateway",
            "{namespace}-{service}-{word}@kubernetes{any}",
        ),
        may_be_exported=True,
        heartbeat_metric="traefik_config_reloads_total",
        wake_metric="traefik_router_requests_total",
        status_labels=("code",),
        latency_metric="traefik_service_request_duration_seconds",
    ),
    "ingress-nginx": Gateway(
        metric="nginx_ingress_controller_requests",
        namespace_label="namespace",
        service_label="service",
        may_be_exported=True,
        heartbeat_metric="nginx_ingress_controller_build_info",
        status_labels=("status",),
        latency_metric="nginx_ingress_controller_request_duration_seconds",
    ),
    "istio": Gateway(
        metric="istio_requests_total",
        namespace_label="destination_service_namespace",
        service_label="destination_service_name",
        matchers={"reporter": "source"},
        heartbeat_metric="istio_build",
        status_labels=("response_code",),
        grpc_status_label="grpc_response_status",
        latency_metric="istio_request_duration_milliseconds",
        latency_unit="ms",
    ),
    "envoy": Gateway(
        metric="envoy_cluster_upstream_rq_xx",
        service_label="envoy_cluster_name",
        # Envoy Gateway names the route, and Contour the Service.
        service_values=("{word}route/{namespace}/{service}/rule/{any}", "{namespace}_{service}_{any}"),
        heartbeat_metric="envoy_server_live",
        counts_without_pods=False,
        status_labels=("envoy_response_code_class",),
        latency_metric="envoy_cluster_upstream_rq_time",
        latency_unit="ms",
        in_flight_metric="envoy_cluster_upstream_rq_active",
        waiting_metric="envoy_cluster_upstream_rq_pending_active",
    ),
    "llm-d": Gateway(
        metric="llm_d_epp_request_outcome_total",
        namespace_label="namespace",
        service_label="service",
        heartbeat_metric="llm_d_epp_info",
        status_labels=("outcome",),
        latency_metric="llm_d_epp_request_duration_seconds",
        first_token_metric="llm_d_epp_request_ttft_seconds",
        per_output_token_metric="llm_d_epp_request_streaming_tpot_seconds",
        waiting_metric="llm_d_epp_flow_control_queue_size",
    ),
    "keda-http": Gateway(
        metric="interceptor_request_count_total",
        namespace_label="route_namespace",
        service_label="route_name",
        status_labels=("code",),
        latency_metric="interceptor_request_duration_seconds",
        in_flight_metric="interceptor_request_concurrency",
    ),
    **FRAMEWORKS,
}
