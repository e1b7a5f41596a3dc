"""One connection to Triton, the same over HTTP and gRPC. Each call has a time limit, and fails with a ServingError."""

import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Any, NamedTuple, Self

import gevent  # type: ignore[import-untyped]
import gevent.ssl  # type: ignore[import-untyped]
import numpy as np
from google.protobuf import json_format
from numpy.typing import NDArray
from tritonclient import grpc, http
from tritonclient.grpc import aio as grpc_aio
from tritonclient.http import aio as http_aio
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from warmline.tools.serving.endpoint import (
    Access,
    Endpoint,
    ServingError,
    explain_connection,
    explain_status,
    not_triton,
    tls_context,
)
from warmline.tools.serving.load import Send, Sender

Tensors = Mapping[str, NDArray[Any]]

_CHANNEL_OPTIONS = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # As over HTTP: a connection of its own, straight to the server.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
]


class Reply(NamedTuple):
    outputs: Tensors
    latency_s: float


class Triton:
    """Use as a context manager, from one thread. Answers are Triton's own protobuf messages."""

    def __init__(self, endpoint: Endpoint, access: Access) -> None:
        self.endpoint = endpoint
        self.access = access
        self._library = grpc if endpoint.is_grpc else http
        with self._limited():
            self._client = _connect_grpc(endpoint, access) if endpoint.is_grpc else _connect_http(endpoint, access)

    def server(self) -> Any:
        return self._ask("get_server_metadata", grpc.service_pb2.ServerMetadataResponse)

    def index(self) -> Any:
        return self._ask("get_model_repository_index", grpc.service_pb2.RepositoryIndexResponse).models

    def metadata(self, model: str, version: str) -> Any:
        return self._ask("get_model_metadata", grpc.service_pb2.ModelMetadataResponse, model, version)

    def config(self, model: str, version: str) -> Any:
        if self.endpoint.is_grpc:
            return self._ask("get_model_config", None, model, version).config
        return self._ask("get_model_config", grpc.model_config_pb2.ModelConfig, model, version)

    def statistics(self, model: str = "", version: str = "") -> Any:
        """Of every loaded model, if none is named."""
        kind = grpc.service_pb2.ModelStatisticsResponse
        return self._ask("get_inference_statistics", kind, model, version).model_stats

    def infer(self, model: str, version: str, inputs: Tensors) -> Reply:
        with self._limited():
            tensors = self._tensors(inputs)
            started_s = time.perf_counter()
            result = self._client.infer(model, tensors, model_version=version, **self._options())
            latency_s = time.perf_counter() - started_s
            response = result.get_response()
            if self.endpoint.is_grpc:
                names = [output.name for output in response.outputs]
            else:
                names = [output["name"] for output in response.get("outputs", ())]
            return Reply({name: result.as_numpy(name) for name in sorted(names)}, latency_s)

    def sender(self, model: str, version: str, next_inputs: Callable[[], Tensors]) -> Sender:
        """For a load, which has connections of its own."""
        endpoint, access = self.endpoint, self.access

        async def send(client: Any, *_: object) -> None:
            with self._explained():
                await client.infer(model, self._tensors(next_inputs()), model_version=version, **self._options())

        @asynccontextmanager
        async def connect() -> AsyncIterator[Send]:
            if endpoint.is_grpc:
                client = _connect_grpc(endpoint, access, grpc_aio)
            else:
                client = http_aio.InferenceServerClient(
                    endpoint.address + endpoint.prefix,
                    conn_limit=0,
                    conn_timeout=access.timeout_s,
                    ssl=endpoint.is_tls,
                    ssl_context=tls_context(access) if endpoint.is_tls else True,
                )
            async with client:
                yield partial(send, client)

        return connect

    def _tensors(self, inputs: Tensors) -> list[Any]:
        tensors = []
        for name, data in inputs.items():
            tensors.append(self._library.InferInput(name, list(data.shape), np_to_triton_dtype(data.dtype)))
            tensors[-1].set_data_from_numpy(np.ascontiguousarray(data))
        return tensors

    def _ask(self, call: str, kind: Any, *arguments: str) -> Any:
        with self._limited():
            answer = getattr(self._client, call)(*arguments, **self._options())
            if self.endpoint.is_grpc:
                return answer
            fields = {"models": answer} if isinstance(answer, list) else answer
            return json_format.ParseDict(fields, kind(), ignore_unknown_fields=True)

    def _options(self) -> dict[str, Any]:
        limit = {"client_timeout": self.access.timeout_s} if self.endpoint.is_grpc else {}
        return {"headers": dict(self.access.headers), **limit}

    @contextmanager
    def _limited(self) -> Iterator[None]:
        # The HTTP client's own limit is for each read, which a server that trickles never reaches.
        with self._explained(), gevent.Timeout(self.access.timeout_s, TimeoutError):
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ServingError:
            raise
        except InferenceServerException as error:
            raise explain_status(error.status(), str(error.message()), self.endpoint, self.access) from error
        # The client lets through whatever its parsers raise on an answer that is not Triton's.
        except Exception as error:
            raise explain_connection(error, self.endpoint, self.access) or not_triton(self.endpoint) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()


def _connect_http(endpoint: Endpoint, access: Access) -> Any:
    # Or gevent would log Ctrl-C as a failure of its own.
    hub = gevent.get_hub()
    hub.NOT_ERROR = tuple({*hub.NOT_ERROR, KeyboardInterrupt})
    context = tls_context(access, gevent.ssl.SSLContext) if endpoint.is_tls else None
    return http.InferenceServerClient(
        endpoint.address + endpoint.prefix,
        connection_timeout=access.timeout_s,
        network_timeout=access.timeout_s,
        ssl=endpoint.is_tls,
        ssl_context_factory=(lambda **_: context) if context else None,
    )


def _connect_grpc(endpoint: Endpoint, access: Access, library: Any = grpc) -> Any:
    if endpoint.is_tls:
        # gRPC would only log that a file is no certificate.
        tls_context(access)
    return library.InferenceServerClient(
        # Without its scheme, a host named "unix" would be taken for one.
        f"dns:///{endpoint.address}",
        ssl=endpoint.is_tls,
        root_certificates=access.ca_file,
        private_key=access.key_file or access.cert_file,
        certificate_chain=access.cert_file,
        channel_args=_CHANNEL_OPTIONS,
    )
