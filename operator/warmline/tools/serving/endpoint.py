"""Where a server is, and how to be let in."""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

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
