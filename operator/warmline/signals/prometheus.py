"""Instant queries that either give a whole answer in time, or say what went wrong without showing a credential."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import requests
from prometheus_api_client import PrometheusConnect
from requests.auth import HTTPBasicAuth
from urllib3.util import Retry

from warmline.signals.settings import SignalSettings, read_secret

_HINTS = {
    401: "check the operator's Prometheus credentials",
    403: "check the operator's Prometheus credentials",
    404: "check the path in --prometheus-url",
}


class PrometheusError(Exception):
    """The message is fit to show in a policy's status."""


class Series(NamedTuple):
    labels: Mapping[str, str]
    value: float
    # On Prometheus's clock.
    evaluated_at_s: float


class Prometheus:
    def __init__(self, settings: SignalSettings) -> None:
        self._settings = settings
        self.queries_by_result: Counter[str] = Counter(success=0, error=0)
        session = requests.Session()
        session.verify = str(settings.prometheus_ca_file) if settings.prometheus_ca_file else True
        if settings.prometheus_cert_file:
            session.cert = (str(settings.prometheus_cert_file), str(settings.prometheus_key_file))
        session.hooks["response"].append(_check_response)
        self._client = PrometheusConnect(
            url=settings.prometheus_url,
            headers=settings.prometheus_headers,
            # The next tick is the retry.
            retry=Retry(total=0, read=False),
            auth=self._authorise,
            session=session,
            timeout=settings.prometheus_timeout_s,
        )

    def query(self, promql: str) -> list[Series]:
        try:
            series = self._query(promql)
        except PrometheusError:
            self.queries_by_result["error"] += 1
            raise
        self.queries_by_result["success"] += 1
        return series

    def _query(self, promql: str) -> list[Series]:
        timeout_s = self._settings.prometheus_timeout_s
        # Thanos leaves out stores that fail unless told not to.
        params = {"partial_response": "false", "timeout": f"{round(timeout_s * 1000)}ms"}
        try:
            rows = self._client.custom_query(promql, params=params)
            return [Series(row["metric"], float(row["value"][1]), float(row["value"][0])) for row in rows]
        except requests.Timeout:
            raise PrometheusError(f"Prometheus did not answer within {timeout_s:g}s") from None
        except requests.exceptions.SSLError:
            raise PrometheusError("TLS to Prometheus failed; check the CA bundle and the client certificate") from None
        except (ValueError, KeyError, TypeError, IndexError):
            raise PrometheusError("the answer is not Prometheus's; check --prometheus-url") from None
        except OSError:
            raise PrometheusError("cannot reach Prometheus; check that it runs, and --prometheus-url") from None

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Reads the files on every call, since mounted secrets rotate."""
        settings = self._settings
        try:
            if settings.prometheus_bearer_token_file:
                request.headers["Authorization"] = f"Bearer {read_secret(settings.prometheus_bearer_token_file)}"
            elif settings.prometheus_username and settings.prometheus_password_file:
                password = read_secret(settings.prometheus_password_file)
                HTTPBasicAuth(settings.prometheus_username.encode(), password.encode())(request)
        except ValueError as error:
            raise PrometheusError(f"no credentials for Prometheus: {error}") from None
        return request


def _check_response(response: requests.Response, **_: Any) -> None:
    if response.is_redirect:
        return
    if response.status_code != 200:
        hint = _HINTS.get(response.status_code, "check its logs")
        raise PrometheusError(f"Prometheus answered HTTP {response.status_code}; {hint}")
    # The client library drops warnings, and a partial answer is flagged nowhere else.
    if b'"warnings"' in response.content:
        warnings = response.json().get("warnings") or []
        if any(not str(warning).startswith("PromQL ") for warning in warnings):
            raise PrometheusError("Prometheus warned that its answer may be partial; check its stores and its logs")
