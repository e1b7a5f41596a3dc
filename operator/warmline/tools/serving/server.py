"""A server that can be connected to: at an address, or in a pod through a port-forward."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from warmline.errors import InputError
from warmline.tools.flags import refuse_flags
from warmline.tools.serving.endpoint import Access, Endpoint, ServingError

if TYPE_CHECKING:
    from warmline.kube.cluster import Cluster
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
    def reach(self) -> Iterator[Endpoint]:
        if isinstance(place := self.place, Endpoint):
            yield place
            return

        from warmline.kube.tunnel import open_tunnel

        with open_tunnel(place.cluster.configuration, place.namespace, place.pod, place.port) as tunnel:
            try:
                yield Endpoint(place.scheme, f"127.0.0.1:{tunnel.port}")
            except ServingError as error:
                if tunnel.failure:
                    raise ServingError(_explain(tunnel.failure, place.port)) from error
                raise

    @contextmanager
    def connect(self) -> Iterator["Triton"]:
        from warmline.tools.serving.client import Triton

        with self.reach() as endpoint, Triton(endpoint, self.access) as triton:
            yield triton


@dataclass(frozen=True, slots=True)
class Target:
    """A model to send load to. What is None is found out from the server."""

    server: Server
    model: str | None = None
    # These three are for Triton.
    version: str | None = None
    inputs: Path | None = None
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.server.name if self.server.is_direct else f"pod/{self.server.name}"

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except ServingError as error:
            raise InputError(f"{self.name}: {error}") from error

    def refuse_tritons_flags(self) -> None:
        given = {"--model-version": self.version, "--inputs": self.inputs, "--shape": self.shapes}
        refuse_flags(filter(given.get, given), "for Triton, and not for a language model")


def _explain(failure: "KubeError", port: int) -> str:
    if failure.status in (401, 403):
        return f"cannot forward a port to it: {failure}; you need the rights to get and create pods/portforward"
    if "connection refused" in str(failure):
        return f"nothing listens on its port {port}; check --triton-port"
    return f"cannot forward to its port {port}: {' '.join(str(failure).split())[:300]}"
