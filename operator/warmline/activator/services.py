"""Watches a namespace to learn whether the activator can serve a Service, and which Ready pods the Service has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from warmline.activator.route import Address
from warmline.api.activator import MANAGED_BY_LABEL, SERVICE_LABEL
from warmline.api.wake import Wake
from warmline.kube.slices import API
from warmline.kube.transport import Body
from warmline.kube.watch import Collection, Item, Watcher

_MOST_PORTS = 16
_CONTROLLER = "endpointslice-controller.k8s.io"
_POOL_APIS = ("inference.networking.k8s.io/v1", "inference.networking.x-k8s.io/v1alpha2")

Labels = Mapping[str, str]


class Named(NamedTuple):
    name: str
    spec: Body


class _Pod(NamedTuple):
    labels: Labels
    addresses: frozenset[str]


class SeenSlice(NamedTuple):
    name: str
    labels: Labels
    ports: Mapping[str, int]
    ready_addresses: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Service:
    refusal: str | None = None
    selector: Labels = field(default_factory=dict)
    # As a slice lists them, without their numbers.
    ports: tuple[Mapping[str, str], ...] = ()
    # The Ready ones, by the port's name.
    pods: Mapping[str, list[Address]] = field(default_factory=dict)


class Namespace:
    """Watched for as long as it has a policy that uses the activator."""

    def __init__(self, watcher: Watcher, name: str, on_change: Callable[[], None]) -> None:
        self._collections: list[Collection[Any]] = []

        def watch(api: str, plural: str, read: Callable[[Body], Item | None]) -> Collection[Item]:
            self._collections.append(Collection(watcher, f"{api}/namespaces/{name}/{plural}", read, on_change))
            return self._collections[-1]

        self._services = watch("/api/v1", "services", _read_named)
        self._pods = watch("/api/v1", "pods", _read_pod)
        self._slices = watch(API, "endpointslices", _read_slice)
        self._guards = watch("/apis/networking.k8s.io/v1", "networkpolicies", _read_named)
        self._pools = [watch(f"/apis/{api}", "inferencepools", _read_named) for api in _POOL_APIS]

    @property
    def is_listed(self) -> bool:
        return all(each.is_listed for each in self._collections)

    def close(self) -> None:
        for each in self._collections:
            each.task.cancel()

    def slices_of(self, service: str) -> list[SeenSlice]:
        return [each for each in self._slices.items.values() if each.labels.get(SERVICE_LABEL) == service]

    def read_service(self, wake: Wake, family: str) -> Service:
        spec = next((each.spec for each in self._services.items.values() if each.name == wake.service), None)
        if spec is None:
            return Service(f"the namespace has no Service {wake.service}; check wake.service")
        if fault := find_fault(spec, family):
            return Service(f"the Service {wake.service} {fault}")
        selector = spec["selector"]
        pods = [pod for pod in self._pods.items.values() if selector.items() <= pod.labels.items()]
        pools = [each for kind in self._pools for each in kind.items.values()]
        guards = [] if wake.bypass_network_policy else list(self._guards.items.values())
        for labels in [pod.labels for pod in pods] or [selector]:
            if refusal := find_bypass(labels, guards, pools):
                return Service(refusal)
        ports = tuple(
            {"name": port.get("name", "")} | {key: port[key] for key in port.keys() & {"appProtocol"}}
            for port in spec["ports"]
        )
        # Only pod addresses are trusted, since anyone who can write an EndpointSlice could put any address in it.
        own = {address for pod in pods for address in pod.addresses if (":" in address) == (family == "IPv6")}
        ready: dict[str, list[Address]] = {}
        for each in self.slices_of(wake.service):
            for name, port in each.ports.items() if each.labels.get(MANAGED_BY_LABEL) == _CONTROLLER else ():
                for address in sorted(own.intersection(each.ready_addresses)):
                    ready.setdefault(name, []).append((address, port))
        return Service(None, selector, ports, ready)


def find_fault(spec: Body, family: str) -> str | None:
    """Why a Service's callers could not all reach the activator, or could not be passed on."""
    ports = spec.get("ports") or ()
    faults = {
        "has no selector, so it has no pods to pass connections to": not spec.get("selector"),
        "is headless, so its clients connect to pods by their addresses; use one with a cluster IP": (
            spec.get("clusterIP") in ("None", None, "")
        ),
        "has a port that is not TCP; give that one a Service of its own": any(
            port.get("protocol", "TCP") != "TCP" for port in ports
        ),
        f"has more than {_MOST_PORTS} ports": len(ports) > _MOST_PORTS,
        "sends connections to pods that are not Ready; turn publishNotReadyAddresses off": spec.get(
            "publishNotReadyAddresses"
        ),
        "keeps connections on the caller's node, where no activator may run; set its traffic policies to Cluster": (
            "Local" in (spec.get("internalTrafficPolicy"), spec.get("externalTrafficPolicy"))
        ),
        f"has an address that is not {family}, the activator's only IP family; use a single-stack Service": spec.get(
            "ipFamilies", [family]
        )
        != [family],
    }
    return next((fault for fault, is_found in faults.items() if is_found), None)


def find_bypass(labels: Labels, guards: list[Named], pools: list[Named]) -> str | None:
    """For a pod with these labels: why callers would bypass the activator, or it would bypass a NetworkPolicy."""
    for pool in pools:
        selector: Body = pool.spec.get("selector") or {}
        if selector and selector.get("matchLabels", selector).items() <= labels.items():
            return (
                f"the InferencePool {pool.name} routes to the pods directly, so its requests never reach the "
                "activator. Make its router hold the requests, and set wake.source to llm-d"
            )
    guards = [each for each in guards if "Ingress" in each.spec["policyTypes"] and _selects(each.spec, labels)]
    rules = [rule for each in guards for rule in each.spec.get("ingress") or ()]
    if guards and all(rule.get("from") or rule.get("ports") for rule in rules):
        return (
            f"the NetworkPolicy {guards[0].name} guards the pods, and any client that can reach the activator would "
            "bypass it. To accept that, allow the activator's pods in the NetworkPolicy, and set "
            "wake.bypassNetworkPolicy"
        )
    return None


def _selects(policy: Body, labels: Labels) -> bool:
    selector = policy.get("podSelector") or {}
    return (selector.get("matchLabels") or {}).items() <= labels.items() and all(
        (labels.get(each["key"]) in each["values"] if each.get("values") else each["key"] in labels)
        == (each["operator"] in ("In", "Exists"))
        for each in selector.get("matchExpressions") or ()
    )


def _read_named(body: Body) -> Named:
    return Named(body["metadata"]["name"], body.get("spec") or {})


def _read_pod(body: Body) -> _Pod | None:
    metadata, status = body["metadata"], body.get("status") or {}
    if metadata.get("deletionTimestamp") or status.get("phase") in ("Succeeded", "Failed"):
        return None
    return _Pod(metadata.get("labels") or {}, frozenset(each["ip"] for each in status.get("podIPs") or ()))


def _read_slice(body: Body) -> SeenSlice:
    ready = (each for each in body.get("endpoints") or () if (each.get("conditions") or {}).get("ready", True))
    return SeenSlice(
        body["metadata"]["name"],
        body["metadata"].get("labels") or {},
        {port.get("name", ""): port["port"] for port in body.get("ports") or () if "port" in port},
        tuple(each["addresses"][0] for each in ready),
    )
