"""From what the user names, an address or a workload, to servers that can be connected to."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from warmline.cli.cluster import ClusterFlags, namespace_of, open_cluster, read_workload, target_of
from warmline.cli.errors import refuse
from warmline.cli.triton import TritonFlags, access_of, is_endpoint
from warmline.tools.serving.endpoint import Access, Endpoint, ServingError, parse_endpoint

if TYPE_CHECKING:
    from warmline.kube.cluster import Cluster, Replica
    from warmline.kube.transport import KubeError
    from warmline.tools.serving.client import Triton

# gRPC's core would write its own lines beside Warmline's one.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")


@dataclass(frozen=True, slots=True)
class PodPort:
    cluster: "Cluster"
    namespace: str
    pod: str
    port: int
    scheme: str


@dataclass(frozen=True, slots=True)
class Server:
    # A pod's name, or the address.
    name: str
    place: Endpoint | PodPort
    access: Access
    node: str | None = None
    is_ready: bool = True

    @property
    def is_direct(self) -> bool:
        return isinstance(self.place, Endpoint)

    @contextmanager
    def connect(self) -> Iterator["Triton"]:
        from warmline.tools.serving.client import Triton

        if isinstance(place := self.place, Endpoint):
            with Triton(place, self.access) as triton:
                yield triton
            return

        from warmline.kube.tunnel import open_tunnel

        with open_tunnel(place.cluster.configuration, place.namespace, place.pod, place.port) as tunnel:
            try:
                with Triton(Endpoint(place.scheme, f"127.0.0.1:{tunnel.port}"), self.access) as triton:
                    yield triton
            except ServingError as error:
                if tunnel.failure:
                    raise ServingError(_explain(tunnel.failure, place.port)) from error
                raise


def find_servers(targets: Sequence[str], flags: TritonFlags, cluster: ClusterFlags) -> list[list[Server]]:
    """For each target its servers: one for an address or a pod, and a workload's pods, of which one is Ready."""
    access = access_of(flags)
    try:
        endpoints = {text: parse_endpoint(text) for text in targets if is_endpoint(text)}
    except ValueError as error:
        refuse(str(error))
    if bare := [text for text in targets if text not in endpoints and re.search(r":[0-9]+/?$", text)]:
        refuse(f"{bare[0][:100]!r} lacks its protocol; put http:// or grpc:// before it")
    tls_flags = [flag for flag in flags.given() if flag.endswith(("-ca-file", "-cert-file"))]
    if tls_flags and not any(endpoint.is_tls for endpoint in endpoints.values()):
        refuse(f"{tls_flags[0]} has no effect without an https:// or grpcs:// address")
    pod_flags = cluster.given() + [flag for flag in flags.given() if flag == "--triton-port"]
    if pod_flags and all(text in endpoints for text in targets):
        refuse(f"{pod_flags[0]} has no effect with an address; it goes with deployment/NAME")
    return [
        [Server(str(endpoints[text]), endpoints[text], access)]
        if text in endpoints
        else _pods(text, flags, cluster, access)
        for text in targets
    ]


def _pods(text: str, flags: TritonFlags, cluster_flags: ClusterFlags, access: Access) -> list[Server]:
    kind, _, name = text.partition("/")
    target = None if kind.lower() in ("pod", "pods", "po") and name else target_of(text)
    cluster, namespace = open_cluster(cluster_flags, "give Triton's address"), namespace_of(cluster_flags)
    replicas = read_workload(cluster, namespace, target).replicas if target else (_read_pod(cluster, namespace, name),)
    if not any(replica.pod.is_ready for replica in replicas):
        refuse(f"{text} in namespace {namespace} has no Ready pod; scale it up, or wait for one")
    return [
        Server(
            replica.pod.name,
            PodPort(cluster, namespace, replica.pod.name, *_port_of(replica, flags.triton_port)),
            access,
            replica.node,
            replica.pod.is_ready,
        )
        for replica in replicas
    ]


def _read_pod(cluster: "Cluster", namespace: str, name: str) -> "Replica":
    from warmline.kube.transport import KubeError

    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", name):
        refuse(f"{name[:100]!r} is not a pod's name")
    try:
        return cluster.read_replica(namespace, name)
    except KubeError as error:
        refuse(f"cannot read pod/{name} in namespace {namespace}: {error}; check the name, and --namespace")


def _port_of(replica: "Replica", wanted: str | None) -> tuple[int, str]:
    """Its number, and what it speaks. Triton's own numbers come first, since a sidecar may call its port http."""
    ports = replica.ports
    if wanted is None:
        http = (port for name, port in ports.items() if name.startswith("http") and "metrics" not in name)
        grpc = (port for name, port in ports.items() if "grpc" in name or port == 8001)
        number = 8000 if 8000 in ports.values() else next(http, None) or next(grpc, 8000)
    elif wanted in ports:
        number = ports[wanted]
    elif re.fullmatch(r"[0-9]{1,5}", wanted) and 0 < int(wanted) < 65536:
        number = int(wanted)
    else:
        named = ", ".join(ports) or "none by name"
        refuse(f"--triton-port: {replica.pod.name} has no port {wanted[:40]!r}; it has {named}")
    names = " ".join(name for name, port in ports.items() if port == number)
    return number, "grpc" if "grpc" in names or (number == 8001 and "http" not in names) else "http"


def _explain(failure: "KubeError", port: int) -> str:
    if failure.status in (401, 403):
        return f"cannot forward a port to it: {failure}; you need the rights to get and create pods/portforward"
    if "connection refused" in str(failure):
        return f"nothing listens on its port {port}; check --triton-port"
    return f"cannot forward to its port {port}: {' '.join(str(failure).split())[:300]}"
