"""Where Prometheus is and how its series are labelled. These belong to the operator, never to a policy."""

import re
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from warmline.api.duration import Duration
from warmline.api.wake import SourceName
from warmline.servers.reading.gateways import PRESETS, Gateway, LabelName

# Each may cost a query a tick.
MOST_WAKE_SOURCES = 10


def amazon_region_in(url: str) -> str | None:
    """None unless the address is that of Amazon's managed service."""
    host = r"(?:.+\.)?aps-workspaces(?:-fips)?\.([a-z0-9-]+)\.(?:(?:vpce\.)?amazonaws\.com(?:\.cn)?|api\.aws)"
    found = re.fullmatch(host, urlsplit(url).hostname or "")
    return found and found[1]


def read_secret(path: Path) -> str:
    """The file's one line, without the byte-order mark and line ending that editors add."""
    try:
        raw = path.read_bytes()
        secret = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").strip()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not text; save it as UTF-8") from None
    if not secret or not secret.isprintable():
        raise ValueError(f"{path} must hold the secret alone, on one line")
    return secret


def _check_readable(path: Path) -> Path:
    try:
        path.open("rb").close()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    return path


ReadableFile = Annotated[Path, AfterValidator(_check_readable)]


class SignalSettings(BaseModel):
    """Each field is named after its flag, so that an error can name the flag."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, hide_input_in_errors=True)

    prometheus_url: str
    prometheus_timeout_s: Duration = Field(default="10s", gt=0, le=60)  # type: ignore[assignment]
    prometheus_bearer_token_file: Path | None = None
    prometheus_username: str | None = None
    prometheus_password_file: Path | None = None
    prometheus_cloud: Literal["google", "aws"] | None = None
    prometheus_ca_file: ReadableFile | None = None
    prometheus_cert_file: ReadableFile | None = None
    prometheus_key_file: ReadableFile | None = None
    prometheus_headers: dict[str, str] = Field(default_factory=dict, repr=False)
    prometheus_matchers: dict[LabelName, str] = Field(default_factory=dict)
    namespace_label: LabelName = "namespace"
    pod_label: LabelName = "pod"
    gpu_namespace_label: LabelName | None = None
    gpu_pod_label: LabelName | None = None
    wake_sources: dict[SourceName, Gateway] = Field(default_factory=dict, max_length=MOST_WAKE_SOURCES)

    @property
    def gateways(self) -> Mapping[str, Gateway]:
        """The operator's own come first, and replace a preset of the same name."""
        return {**self.wake_sources, **PRESETS, **self.wake_sources}

    @field_validator("wake_sources", mode="before")
    @classmethod
    def _fill_from_presets(cls, sources: object) -> object:
        """One that has a preset's name and no metric changes only the fields that it gives."""
        if not isinstance(sources, dict):
            return sources
        return {
            name: PRESETS[name].model_dump(by_alias=True) | own
            if name in PRESETS and isinstance(own, dict) and "metric" not in own
            else own
            for name, own in sources.items()
        }

    @property
    def cloud(self) -> str | None:
        """The cloud whose credentials are used.

        A managed service's URL implies it, unless other credentials are set.
        """
        if self.prometheus_cloud or self._has_own_credentials or not self.prometheus_url.startswith("https://"):
            return self.prometheus_cloud
        if urlsplit(self.prometheus_url).hostname == "monitoring.googleapis.com":
            return "google"
        return "aws" if amazon_region_in(self.prometheus_url) else None

    @property
    def _has_own_credentials(self) -> bool:
        has_header = "authorization" in map(str.lower, self.prometheus_headers)
        return bool(self.prometheus_bearer_token_file or self.prometheus_username or has_header)

    @field_validator("prometheus_url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        # Anywhere, since a / or a # in a password ends what a parser takes for the host.
        if "@" in url:
            raise ValueError("credentials in the address would show in logs; use --prometheus-username instead")
        try:
            parts = urlsplit(url.strip())
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            # Its message quotes the address.
            is_sound = False
        if not is_sound or parts.query or parts.fragment:
            raise ValueError("give an http or https address with no query, such as http://prometheus.monitoring:9090")
        return url.strip().rstrip("/").removesuffix("/api/v1/query").removesuffix("/api/v1")

    @field_validator("prometheus_bearer_token_file", "prometheus_password_file")
    @classmethod
    def _check_secret(cls, path: Path | None) -> Path | None:
        if path is not None:
            read_secret(path)
        return path

    @field_validator("prometheus_ca_file")
    @classmethod
    def _check_ca(cls, path: Path | None) -> Path | None:
        try:
            if path is not None:
                ssl.create_default_context(cafile=path)
        except ssl.SSLError:
            raise ValueError(f"{path} holds no PEM certificate") from None
        return path

    @field_validator("prometheus_headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not name.isascii() or not name.replace("-", "").replace("_", "").isalnum():
                raise ValueError("a header's name may hold only letters, digits and hyphens")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"the value of {name} must be one line of ASCII")
        return {name: value.strip() for name, value in headers.items()}

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        for first, second in (
            ("prometheus_username", "prometheus_password_file"),
            ("prometheus_cert_file", "prometheus_key_file"),
            ("gpu_namespace_label", "gpu_pod_label"),
        ):
            if (getattr(self, first) is None) != (getattr(self, second) is None):
                raise ValueError(f"--{first} and --{second} go together; give both or neither".replace("_", "-"))
        if self.prometheus_bearer_token_file and self.prometheus_username:
            raise ValueError("give --prometheus-bearer-token-file or --prometheus-username, not both")
        if self.prometheus_cloud and self._has_own_credentials:
            raise ValueError("--prometheus-cloud brings its own credentials; leave out the token, password or header")
        if self.namespace_label == self.pod_label:
            raise ValueError("--namespace-label and --pod-label must differ")
        if self.prometheus_cert_file:
            try:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                context.load_cert_chain(self.prometheus_cert_file, self.prometheus_key_file, password="")
            except ssl.SSLError:
                raise ValueError(
                    "--prometheus-cert-file and --prometheus-key-file must be a PEM certificate and its unencrypted key"
                ) from None
        return self
