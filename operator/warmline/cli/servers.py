"""Finds the live servers that the user named, for every command that sends one requests."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from warmline.cli.cluster import ClusterFlags, namespace_of, open_cluster, read_workload, target_of
from warmline.cli.output import say
from warmline.errors import InputError
from warmline.tools.serving.flags import ServerFlags, VerifyFlags

if TYPE_CHECKING:
    from warmline.kube.cluster import Cluster, Replica
    from warmline.tools.plan.verify import Verification
    from warmline.tools.serving.endpoint import Access
    from warmline.tools.serving.server import Server, Target


def verify_target(flags: VerifyFlags, model: str | None) -> "Verification | None":
    if flags.verify is None:
        flags.refuse("for use with --verify", VerifyFlags)
        return None
    if not is_address(flags.verify):
        raise InputError("--verify: give one replica's address, starting with http://, https://, grpc:// or grpcs://")
    from warmline.tools.plan.verify import Verification

    return Verification(find_target(flags.verify, model, flags, ClusterFlags()), flags.verify_duration_s or 60.0, say)


def find_target(source: str, model: str | None, flags: ServerFlags, cluster: ClusterFlags) -> "Target":
    """`source` is an address, a pod, or a workload, of which one Ready pod is taken."""
    from warmline.tools.serving.server import Target

    shapes = flags.shapes()
    server = next(each for each in find_servers([source], flags, cluster)[0] if each.is_ready)
    return Target(server, model, flags.model_version, flags.inputs, shapes)


def is_address(text: str) -> bool:
    return re.match(r"[A-Za-z]+://", text) is not None


def _access_of(flags: ServerFlags) -> "Access":
    from warmline.tools.serving.endpoint import Access

    if flags.triton_key_file and not flags.triton_cert_file:
        raise InputError("--triton-key-file needs --triton-cert-file")
    headers = {}
    for text in flags.triton_header or ():
        # The text is not repeated, as it may be a secret.
        if not (found := re.fullmatch(r"([A-Za-z0-9_.-]+)[=:] *([ -~]*)", text)):
            raise InputError("--triton-header: write NAME=VALUE, on one line and in ASCII")
        headers[found[1].lower()] = found[2]
    if flags.triton_bearer_token_file:
        if "authorization" in headers:
            raise InputError(
                "--triton-bearer-token-file and an Authorization header would replace each other; give one"
            )
        headers["authorization"] = f"Bearer {_read_token(flags.triton_bearer_token_file)}"
    return Access(flags.triton_timeout_s, headers, flags.triton_ca_file, flags.triton_cert_file, flags.triton_key_file)


def _read_token(path: Path) -> str:
    from warmline.tools.files import read_document

    try:
        token = read_document(path, 2**20).text.strip()
    except InputError as error:
        raise InputError(f"--triton-bearer-token-file: {error}") from None
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"--triton-bearer-token-file: {path} must hold the token alone, on one line")
    return token


def find_servers(targets: Sequence[str], flags: ServerFlags, cluster: ClusterFlags) -> list[list["Server"]]:
    """For each target its servers: one for an address or a pod, and a workload's pods, of which one is Ready."""
    from warmline.tools.serving.endpoint import parse_endpoint
    from warmline.tools.serving.server import Server

    access = _access_of(flags)
    try:
        endpoints = {text: parse_endpoint(text) for text in targets if is_address(text)}
    except ValueError as error:
        raise InputError(str(error)) from None
    if bare := [text for text in targets if text not in endpoints and re.search(r":[0-9]+/?$", text)]:
        raise InputError(f"{bare[0][:100]!r} lacks its protocol; put http:// or grpc:// before it")
    tls_flags = flags.given_of("--triton-ca-file", "--triton-cert-file")
    if tls_flags and not any(endpoint.is_tls for endpoint in endpoints.values()):
        raise InputError(f"{tls_flags[0]} has no effect without an https:// or grpcs:// address")
    pod_flags = cluster.given() + flags.given_of("--triton-port")
    if pod_flags and all(text in endpoints for text in targets):
        raise InputError(f"{pod_flags[0]} has no effect with an address; it goes with deployment/NAME")
    return [
        [Server(str(endpoints[text]), endpoints[text], access)]
        if text in endpoints
        else _pods(text, flags, cluster, access)
        for text in targets
    ]


def _pods(text: str, flags: ServerFlags, cluster_flags: ClusterFlags, access: "Access") -> list["Server"]:
    from warmline.tools.serving.server import PodPort, Server

    kind, _, name = text.partition("/")
    target = None if kind.lower() in ("pod", "pods", "po") and name else target_of(text)
    cluster, namespace = open_cluster(cluster_flags, "give Triton's address"), namespace_of(cluster_flags)
    replicas = read_workload(cluster, namespace, target).replicas if target else (_read_pod(cluster, namespace, name),)
    if not any(replica.pod.is_ready for replica in replicas):
        raise InputError(f"{text} in namespace {namespace} has no Ready pod; scale it up, or wait for one")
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
        raise InputError(f"{name[:100]!r} is not a pod's name")
    try:
        return cluster.read_replica(namespace, name)
    except KubeError as error:
        raise InputError(
            f"cannot read pod/{name} in namespace {namespace}: {error}; check the name, and --namespace"
        ) from None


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
        raise InputError(f"--triton-port: {replica.pod.name} has no port {wanted[:40]!r}; it has {named}")
    names = " ".join(name for name, port in ports.items() if port == number)
    return number, "grpc" if "grpc" in names or (number == 8001 and "http" not in names) else "http"
