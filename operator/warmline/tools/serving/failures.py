"""One line for whatever went wrong in a call to a server."""

import re
import socket
import ssl

from warmline.api.duration import format_duration
from warmline.tools.serving.endpoint import Access, Endpoint, NotTritonError, RefusedError, ServingError

DENIED = "access is denied; check --triton-header and --triton-bearer-token-file"
_NO_ENTRY = ("401", "403", "StatusCode.UNAUTHENTICATED", "StatusCode.PERMISSION_DENIED")
_NO_CONNECTION = "nothing listens there; check the address, and that the server has finished loading its models"
_NO_HOST = "the host's name is not known; check the address"
_UNTRUSTED = "check the host's name, or give its authority in --triton-ca-file"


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
