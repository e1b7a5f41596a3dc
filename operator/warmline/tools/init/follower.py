"""The ScaledObject or HPA to print beside a Publish policy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from warmline.api.spec import Spec
from warmline.kube.follower import GAUGE, Follower, hpa_manifest, keeps_tolerance, scaled_object_manifest
from warmline.kube.incumbents import Incumbent
from warmline.kube.services import ServiceAddress
from warmline.kube.transport import Body, Transport
from warmline.prometheus.source import Source
from warmline.tools.gauge import gauge_query
from warmline.tools.init.findings import InCluster, policy_name
from warmline.tools.init.proposal import Tool

_KINDS = {"keda": "ScaledObject", "hpa": "HorizontalPodAutoscaler"}
USUAL_ADDRESS = "http://prometheus-operated.monitoring.svc:9090"
# KEDA names its HPA keda-hpa-NAME, in at most 63 characters, and NAME ends in -warmline.
_LONGEST_STEM = 45


@dataclass(frozen=True, slots=True)
class Store:
    """Prometheus, as a pod would reach it."""

    address: str | None = None
    matchers: Mapping[str, str] = field(default_factory=dict)
    needs_credentials: bool = False

    @classmethod
    def of(cls, source: Source) -> Self:
        settings = source.settings
        address: str | None = settings.prometheus_url
        if source.place != address:
            service = ServiceAddress.parse(source.place.rpartition(" ")[2])
            host = f"http{'s' * service.is_https}://{service.name}.{service.namespace}.svc"
            address = f"{host}:{service.port}{service.path}" if service.port.isdigit() else None
        secrets = (settings.prometheus_bearer_token_file, settings.prometheus_username, settings.prometheus_cert_file)
        return cls(address, settings.prometheus_matchers, any((*secrets, settings.cloud, settings.prometheus_headers)))


class Following(NamedTuple):
    manifest: Body
    notes: tuple[str, ...]
    # The autoscaler whose name it takes, so that applying it replaces that one.
    replaced: Incumbent | None


def propose_follower(transport: Transport, found: InCluster, spec: Spec, tool: Tool, store: Store) -> Following:
    """Raises ValueError if this tool cannot follow the policy."""
    namespace, target, policy = found.workload.namespace, found.workload.target, policy_name(found)
    # An owner's own autoscaler goes with its setting, and the owner may delete whatever has that name.
    is_owners = found.part is not None and found.part.conduct == "autoscales"
    replaced = next((old for old in found.incumbents if old.kind == _KINDS[tool] and not is_owners), None)
    name = replaced.name if replaced else f"{policy[:_LONGEST_STEM].rstrip('-.')}-warmline"
    sleeps = any(old.kind == "InferenceAutoscaler" and not old.min_replicas for old in found.incumbents)
    least = 0 if sleeps and tool == "hpa" else spec.min_warm_replicas
    is_exact = keeps_tolerance(transport, namespace, target, through_keda=tool == "keda")
    follower = Follower(namespace, name, policy, target, least, spec.max_replicas, is_exact)
    query = gauge_query(namespace, policy, store.matchers)
    manifest = (
        scaled_object_manifest(follower, store.address or USUAL_ADDRESS, query)
        if tool == "keda"
        else hpa_manifest(follower)
    )
    return Following(manifest, tuple(_notes(follower, tool, store, query)), replaced)


def _notes(follower: Follower, tool: Tool, store: Store, query: str) -> Iterator[str]:
    if tool == "hpa":
        yield f"An adapter for external.metrics.k8s.io must serve {GAUGE} as {query}, and nothing while that is empty."
    elif store.address is None:
        yield "serverAddress is a guess. Set it to the Prometheus that scrapes Warmline."
    elif urlsplit(store.address).hostname in ("localhost", "127.0.0.1", "::1"):
        yield "serverAddress is on this machine. Set it to an address that KEDA's pod can reach."
    if tool == "keda" and store.needs_credentials:
        yield "Prometheus's credentials and headers are not printed. Give them to KEDA in a TriggerAuthentication."
    if not follower.zero_tolerance:
        yield (
            "No tolerance is set, since this cluster would not keep it. An HPA ignores a step within 10%, so from "
            "10 replicas Warmline makes small steps by way of a higher count: see docs/moving-from-keda.md."
        )
