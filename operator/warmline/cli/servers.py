"""The flags that name a live server and say how to reach it, for every command that sends one requests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from warmline.cli.cluster import ClusterFlags, namespace_of, open_cluster, read_workload, target_of
from warmline.cli.options import given_in, option
from warmline.cli.output import say
from warmline.errors import InputError
from warmline.tools.values import duration_s

if TYPE_CHECKING:
    from warmline.kube.cluster import Cluster, Replica
    from warmline.tools.plan.verify import Verification
    from warmline.tools.serving.endpoint import Access
    from warmline.tools.serving.server import Server, Target


@dataclass(frozen=True)
class TritonFlags:
    """Reaching a live server, and what to send it."""

    model_version: Annotated[str | None, option("--model-version", "N", "By default the latest that is served.")] = None
    inputs: Annotated[
        Path | None,
        option("--inputs", "FILE", "Triton's inputs: perf_analyzer's --input-data JSON, or .npz. By default made up."),
    ] = None
    shapes: Annotated[
        list[str] | None,
        option("--shape", "INPUT=3x224x224", "One item's shape, for an input of any length. Repeatable."),
    ] = None
    triton_port: Annotated[
        str | None,
        option("--triton-port", "PORT", "A pod's port, by name or number. By default 8000, or one named http."),
    ] = None
    triton_timeout: Annotated[
        str | None, option("--triton-timeout", "DURATION", "Limit for a request. By default 30s.")
    ] = None
    triton_headers: Annotated[
        list[str] | None, option("--triton-header", "NAME=VALUE", "An extra header. Repeatable.")
    ] = None
    triton_bearer_token_file: Annotated[
        Path | None, option("--triton-bearer-token-file", "FILE", "A bearer token, or an API key.")
    ] = None
    triton_ca_file: Annotated[Path | None, option("--triton-ca-file", "FILE", "A PEM bundle to trust.")] = None
    triton_cert_file: Annotated[Path | None, option("--triton-cert-file", "FILE", "A client certificate.")] = None
    triton_key_file: Annotated[Path | None, option("--triton-key-file", "FILE", "Its key.")] = None

    def given(self) -> list[str]:
        """The flags that were set, for a command to refuse where they would do nothing."""
        return given_in(vars(self), TritonFlags)


@dataclass(frozen=True)
class VerifyFlags(TritonFlags):
    """Trying the plan on a real replica."""

    verify: Annotated[
        str | None, option("--verify", "URL", "Send this replica its share of the load. Exits 1 if it misses the SLO.")
    ] = None
    verify_duration: Annotated[
        str | None, option("--verify-duration", "DURATION", "How long to send it. By default 1m.")
    ] = None


def verify_target(flags: VerifyFlags, model: str | None) -> "Verification | None":
    if flags.verify is None:
        if given := given_in(vars(flags), VerifyFlags):
            raise InputError(f"{given[0]}: this is for use with --verify; leave it out")
        return None
    if not is_address(flags.verify):
        raise InputError("--verify: give one replica's address, starting with http://, https://, grpc:// or grpcs://")
    from warmline.tools.plan.verify import Verification

    length_s = duration_s("--verify-duration", flags.verify_duration or "1m", "1s", "1h")
    return Verification(find_target(flags.verify, model, flags, ClusterFlags()), length_s, say)


def find_target(source: str, model: str | None, flags: TritonFlags, cluster: ClusterFlags) -> "Target":
    """`source` is an address, a pod, or a workload, of which one Ready pod is taken."""
    from warmline.tools.serving.server import Target

    version, shapes = version_of(flags), shapes_of(flags)
    server = next(each for each in find_servers([source], flags, cluster)[0] if each.is_ready)
    return Target(server, model, version, flags.inputs, shapes)


def is_address(text: str) -> bool:
    return re.match(r"[A-Za-z]+://", text) is not None


def version_of(flags: TritonFlags) -> str | None:
    if flags.model_version is not None and not re.fullmatch(r"[0-9]{1,18}", flags.model_version):
        raise InputError(f"--model-version: {flags.model_version[:40]!r} is not a version; write its number")
    return flags.model_version


def shapes_of(flags: TritonFlags) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for text in flags.shapes or ():
        # The second spelling is perf_analyzer's.
        if not (found := re.fullmatch(r"(.+)[=:]([1-9][0-9]{0,9}(?:[x,][1-9][0-9]{0,9}){0,15})", text)):
            raise InputError(
                f"--shape: {text[:100]!r} is not an input and its lengths; write one such as IMAGE=3x224x224"
            )
        shapes[found[1]] = tuple(map(int, re.split("[x,]", found[2])))
    return shapes


def _access_of(flags: TritonFlags) -> "Access":
    from warmline.tools.serving.endpoint import Access

    if flags.triton_key_file and not flags.triton_cert_file:
        raise InputError("--triton-key-file needs --triton-cert-file")
    headers = {}
    for text in flags.triton_headers or ():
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
    timeout_s = duration_s(
        "--triton-timeout", "30s" if flags.triton_timeout is None else flags.triton_timeout, "1ms", "1h"
    )
    return Access(timeout_s, headers, flags.triton_ca_file, flags.triton_cert_file, flags.triton_key_file)


def _read_token(path: Path) -> str:
    from warmline.tools.files import read_document

    try:
        token = read_document(path, 2**20).text.strip()
    except InputError as error:
        raise InputError(f"--triton-bearer-token-file: {error}") from None
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"--triton-bearer-token-file: {path} must hold the token alone, on one line")
    return token


def find_servers(targets: Sequence[str], flags: TritonFlags, cluster: ClusterFlags) -> list[list["Server"]]:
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
    tls_flags = [flag for flag in flags.given() if flag.endswith(("-ca-file", "-cert-file"))]
    if tls_flags and not any(endpoint.is_tls for endpoint in endpoints.values()):
        raise InputError(f"{tls_flags[0]} has no effect without an https:// or grpcs:// address")
    pod_flags = cluster.given() + [flag for flag in flags.given() if flag == "--triton-port"]
    if pod_flags and all(text in endpoints for text in targets):
        raise InputError(f"{pod_flags[0]} has no effect with an address; it goes with deployment/NAME")
    return [
        [Server(str(endpoints[text]), endpoints[text], access)]
        if text in endpoints
        else _pods(text, flags, cluster, access)
        for text in targets
    ]


def _pods(text: str, flags: TritonFlags, cluster_flags: ClusterFlags, access: "Access") -> list["Server"]:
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
