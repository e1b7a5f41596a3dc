"""Where a server is, how to be let in, and one line for whatever went wrong in a call to it."""

import re
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from warmline.api.duration import format_duration

DENIED = "access is denied; check --triton-header and --triton-bearer-token-file"
_NO_ENTRY = ("401", "403", "StatusCode.UNAUTHENTICATED", "StatusCode.PERMISSION_DENIED")
_NO_CONNECTION = "nothing listens there; check the address, and that the server has finished loading its models"
_NO_HOST = "the host's name is not known; check the address"
_UNTRUSTED = "check the host's name, or give its authority in --triton-ca-file"
_DEFAULT_PORTS = {"http": 80, "https": 443, "grpc": 8001, "grpcs": 443}
_HOST = re.compile(r"(?:[\w:-]{1,63}(?:\.|$))+", re.ASCII)
_OPENAI_PATH = re.compile(r"/v1(/(models|completions|chat/completions))?$")


class ServingError(Exception):
    """The message gives the cause and the fix, on one line. Whoever shows it names the server."""


class RefusedError(ServingError):
    """The server is there, and said no."""


class NotTritonError(ServingError):
    """Something else answers there."""


@dataclass(frozen=True, slots=True)
class Endpoint:
    scheme: str
    # As in triton:8000.
    address: str
    # Under which a gateway serves Triton's /v2.
    prefix: str = ""

    @property
    def is_grpc(self) -> bool:
        return self.scheme.startswith("grpc")

    @property
    def is_tls(self) -> bool:
        return self.scheme.endswith("s")

    @property
    def is_openai(self) -> bool:
        return _OPENAI_PATH.search(self.prefix) is not None

    def without_api(self) -> "Endpoint":
        """Without OpenAI's /v1 and what follows it."""
        return replace(self, prefix=_OPENAI_PATH.sub("", self.prefix))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}{self.prefix}"


@dataclass(frozen=True, slots=True)
class Access:
    timeout_s: float = 30.0
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None


def parse_endpoint(text: str) -> Endpoint:
    # The text is not repeated, as it may hold a secret.
    if "@" in text or "?" in text:
        raise ValueError("an address takes no password or query; use --triton-header or --triton-bearer-token-file")
    wrong = ValueError(
        f"{text[:100]!r} is not an address; write http://HOST:PORT, https://, grpc://HOST:PORT or grpcs://"
    )
    try:
        parts = urlsplit(text)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise wrong from None
    if parts.scheme not in _DEFAULT_PORTS or not _HOST.fullmatch(host) or port == 0:
        raise wrong
    # People paste the address of a model, or of the health check.
    prefix = re.sub(r"/v2(/(models|health)(/.*)?)?$", "", parts.path.rstrip("/"))
    if not re.fullmatch(r"[!-~]*", prefix) or (prefix and parts.scheme.startswith("grpc")):
        raise wrong
    host = f"[{host}]" if ":" in host else host
    return Endpoint(parts.scheme, f"{host}:{port or _DEFAULT_PORTS[parts.scheme]}", prefix)


def tls_context(access: Access, kind: type[ssl.SSLContext] = ssl.SSLContext) -> ssl.SSLContext:
    context = kind(ssl.PROTOCOL_TLS_CLIENT)
    files = "--triton-ca-file"
    try:
        if access.ca_file:
            context.load_verify_locations(access.ca_file)
        else:
            context.load_default_certs()
        files = "--triton-cert-file or its key"
        if access.cert_file:
            context.load_cert_chain(access.cert_file, access.key_file, password="")
    except OSError as error:
        cause = "it must be PEM, without a password" if isinstance(error, ssl.SSLError) else error.strerror
        raise ServingError(f"cannot read {files}: {cause}") from error
    return context


def explain_connection(error: BaseException, endpoint: Endpoint, access: Access) -> ServingError | None:
    """None if the connection is not at fault."""
    # aiohttp wraps the cause.
    error = getattr(error, "certificate_error", None) or getattr(error, "os_error", error)
    if isinstance(error, TimeoutError):
        return timed_out(access)
    if isinstance(error, ssl.SSLCertVerificationError):
        return ServingError(f"its certificate is not trusted ({error.verify_message.rstrip('.')}); {_UNTRUSTED}")
    if isinstance(error, ssl.SSLError):
        return _tls_failed(error.reason or "no reason given", endpoint)
    if isinstance(error, socket.gaierror):
        return ServingError(_NO_HOST)
    if isinstance(error, ConnectionRefusedError):
        return ServingError(_NO_CONNECTION)
    if isinstance(error, ConnectionError) or re.search("closed|disconnected|not completed", str(error)):
        return _closed(endpoint)
    if isinstance(error, OSError):
        return ServingError(f"cannot connect ({error.strerror or error}); check the address")
    return None


def timed_out(access: Access) -> ServingError:
    limit = format_duration(access.timeout_s)
    return ServingError(f"no answer within {limit}; check the address, or raise --triton-timeout")


def not_triton(endpoint: Endpoint) -> ServingError:
    return NotTritonError(f"what answers there is not Triton; check the address, and {_ports(endpoint)}")


def explain_status(status: str | None, message: str, endpoint: Endpoint, access: Access) -> ServingError:
    """For an error of Triton's client."""
    if status == "StatusCode.DEADLINE_EXCEEDED":
        return timed_out(access)
    if status in _NO_ENTRY or "API is restricted" in message or "protocol is restricted" in message:
        return ServingError(DENIED)
    if status == "StatusCode.UNAVAILABLE" and re.search("failed to connect|DNS|resolving", message):
        if "refused" in message:
            return ServingError(_NO_CONNECTION)
        if "failed to connect" not in message:
            return ServingError(_NO_HOST)
        if re.search("CERTIFICATE_VERIFY|[Vv]erification|peer certificate", message):
            return ServingError(f"its certificate is not trusted; {_UNTRUSTED}")
        return _tls_failed("no handshake", endpoint) if endpoint.is_tls else not_triton(endpoint)
    if status == "StatusCode.UNAVAILABLE" and re.search("Socket closed|Stream removed|reset|Broken pipe", message):
        return _closed(endpoint)
    # The client's words for an answer that is not one of Triton's errors.
    if message.startswith(("an exception occurred in the client", "client received an empty")):
        if status in ("502", "503", "504"):
            return ServingError(f"a proxy answered HTTP {status}; check that a Triton behind it is ready")
        return RefusedError(f"HTTP {status}")
    return RefusedError(" ".join(message.split())[:300].rstrip("."))


def _closed(endpoint: Endpoint) -> ServingError:
    return ServingError(f"the connection was closed; check that the server is running, and {_ports(endpoint)}")


def _tls_failed(reason: str, endpoint: Endpoint) -> ServingError:
    return ServingError(
        f"TLS failed ({reason}); without TLS write {endpoint.scheme[:-1]}://, "
        "and if it wants a client's certificate give --triton-cert-file"
    )


def _ports(endpoint: Endpoint) -> str:
    return f"that the port speaks {endpoint.scheme} (by default 8000 is http://, and 8001 is grpc://)"
