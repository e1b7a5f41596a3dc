"""The Prometheus client. A query returns a complete result in time, or raises an error that holds no credential."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np
import requests
import urllib3
from numpy.typing import NDArray
from pydantic_core import from_json
from requests.adapters import HTTPAdapter

from warmline.prometheus.credentials import Credentials, CredentialsError
from warmline.prometheus.settings import SignalSettings

LARGEST_ANSWER_BYTES = 64 << 20
_CONNECTIONS = 16
# Thanos and VictoriaMetrics leave out stores that fail, unless told not to.
_WHOLE_ANSWERS = {"partial_response": "false", "deny_partial_response": "1"}
# VictoriaMetrics answers from 30 s ago, and says that it is now, unless its cache is off.
_NO_CACHE = {"nocache": "1"}
_HINTS = {
    401: "check the credentials for Prometheus",
    403: "check the credentials for Prometheus",
    404: "check the path in --prometheus-url",
    405: "let POST requests through to /api/v1/query and /api/v1/query_range",
    422: "the query may exceed --query.max-samples (Prometheus) or -search.maxQueryLen (VictoriaMetrics); check "
    "its logs",
}

_Row = TypeVar("_Row")
_Form = dict[str, str]


class PrometheusError(Exception):
    """The message is fit to show in a policy's status."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        # The HTTP status of a refusal.
        self.status = status


class Series(NamedTuple):
    labels: Mapping[str, str]
    value: float
    # On Prometheus's clock.
    evaluated_at_s: float


class Samples(NamedTuple):
    labels: Mapping[str, str]
    # Rising, on Prometheus's clock.
    times_s: NDArray[np.float64]
    values: NDArray[np.float64]


class Prometheus:
    """Any number of threads may share one."""

    def __init__(
        self,
        settings: SignalSettings,
        largest_answer_bytes: int = LARGEST_ANSWER_BYTES,
        adapter: HTTPAdapter | None = None,
    ) -> None:
        """`adapter` carries the requests, where they do not go straight to the address."""
        self._settings = settings
        self.queries_by_result: Counter[str] = Counter(success=0, error=0)
        self._counting = threading.Lock()
        self._largest_bytes = largest_answer_bytes
        self._takes_options = True
        self._session = session = requests.Session()
        session.auth = Credentials(settings)
        if settings.prometheus_cert_file:
            session.cert = (str(settings.prometheus_cert_file), str(settings.prometheus_key_file))
        # Compressing costs both ends more than it saves inside a cluster.
        session.headers.update({"Accept-Encoding": "identity"} | settings.prometheus_headers)
        session.hooks["response"].append(_keep_body_on_redirect)
        session.mount(settings.prometheus_url, adapter or HTTPAdapter(pool_maxsize=_CONNECTIONS))

    def query(self, promql: str, at_s: float | None = None) -> list[Series]:
        """`at_s` is on Prometheus's clock."""
        form = {"query": promql} | ({} if at_s is None else {"time": f"{at_s:.3f}"})
        return self._ask("query", form, _NO_CACHE, _to_series)

    def query_samples(self, promql: str) -> list[Samples]:
        """The stored samples of a range selector, such as `up[5m]`."""
        return self._ask("query", {"query": promql}, {}, _to_samples)

    def query_range(self, promql: str, start_s: float, end_s: float, step_s: int) -> list[Samples]:
        form = {"query": promql, "start": str(round(start_s)), "end": str(round(end_s)), "step": str(step_s)}
        # With its cache on, VictoriaMetrics also moves the steps to multiples of their length.
        return self._ask("query_range", form, _NO_CACHE, _to_samples)

    def _ask(self, path: str, form: _Form, options: _Form, convert: Callable[[Any], list[_Row]]) -> list[_Row]:
        result = "error"
        try:
            rows = convert(self._post_with_options(path, form, options)["data"]["result"])
            result = "success"
            return rows
        except CredentialsError as error:
            raise PrometheusError(f"no credentials for Prometheus: {error}") from None
        except (requests.Timeout, urllib3.exceptions.TimeoutError):
            timeout_s = self._settings.prometheus_timeout_s
            raise PrometheusError(f"Prometheus did not answer within {timeout_s:g}s") from None
        except requests.exceptions.SSLError:
            raise PrometheusError("TLS to Prometheus failed; check the CA bundle and the client certificate") from None
        except (ValueError, KeyError, TypeError, IndexError, AttributeError):
            raise PrometheusError("the response is not from a Prometheus API; check --prometheus-url") from None
        except (OSError, urllib3.exceptions.HTTPError):
            raise PrometheusError("cannot reach Prometheus; check that it runs, and --prometheus-url") from None
        finally:
            with self._counting:
                self.queries_by_result[result] += 1

    def _post_with_options(self, path: str, form: _Form, options: _Form) -> Any:
        """Most stores ignore a parameter that they do not know. Google's refuses the query, also behind a proxy."""
        if self._takes_options:
            timeout = {"timeout": f"{round(self._settings.prometheus_timeout_s * 1000)}ms"}
            try:
                return self._post(path, form | options | timeout | _WHOLE_ANSWERS)
            except PrometheusError as error:
                if error.status != 400:
                    raise
        document = self._post(path, form)
        self._takes_options = False
        return document

    def _post(self, path: str, form: _Form) -> Any:
        settings = self._settings
        deadline_s = time.monotonic() + settings.prometheus_timeout_s
        with self._session.post(
            f"{settings.prometheus_url}/api/v1/{path}",
            data=form,
            stream=True,
            timeout=urllib3.Timeout(total=settings.prometheus_timeout_s),  # type: ignore[arg-type]
            verify=str(settings.prometheus_ca_file or "") or True,
        ) as response:
            if response.status_code != 200:
                hint = _HINTS.get(response.status_code, "check its logs")
                raise PrometheusError(f"Prometheus answered HTTP {response.status_code}; {hint}", response.status_code)
            # Twice as fast as the standard library, since it makes one string of a label that repeats.
            document = from_json(self._read(response.raw, deadline_s))
        warnings = document.get("warnings") or ()
        if document.get("isPartial") or any(not str(warning).startswith("PromQL ") for warning in warnings):
            raise PrometheusError(
                "Prometheus warned that its response may be partial, so Warmline does not use it; check its "
                "stores and its logs"
            )
        return document

    def _read(self, raw: urllib3.HTTPResponse, deadline_s: float) -> bytearray:
        is_late = threading.Event()

        def cut_off() -> None:
            is_late.set()
            with suppress(OSError, RuntimeError, ValueError):
                raw.shutdown()

        # A socket's timeout is for each read, so it never ends an answer that trickles.
        timer = threading.Timer(deadline_s - time.monotonic(), cut_off)
        timer.daemon = True
        timer.start()
        body = bytearray()
        try:
            while not is_late.is_set() and (chunk := raw.read(1 << 20, decode_content=True)):
                body += chunk
                if len(body) > self._largest_bytes:
                    size = f"{self._largest_bytes / (1 << 20):g} MiB"
                    raise PrometheusError(
                        f"Prometheus's response is over {size}, which is too large to read; drop series that "
                        "nothing needs"
                    )
        except urllib3.exceptions.HTTPError:
            if not is_late.is_set():
                raise
        finally:
            timer.cancel()
        if is_late.is_set():
            raise requests.Timeout
        return body


def by_step(answer: Iterable[Samples]) -> dict[float, list[Series]]:
    """A range query's answer, as the instant answer at each of its steps, in order."""
    steps: defaultdict[float, list[Series]] = defaultdict(list)
    for labels, times_s, values in answer:
        for at_s, value in zip(times_s.tolist(), values.tolist(), strict=True):
            steps[at_s].append(Series(labels, value, at_s))
    return dict(sorted(steps.items()))


def _to_series(rows: Any) -> list[Series]:
    # A NamedTuple's own constructor is a call in Python, and a tick reads up to 200,000 rows.
    new = tuple.__new__
    return [new(Series, (row["metric"], float(value), float(at_s))) for row in rows for at_s, value in (row["value"],)]


def _to_samples(rows: Any) -> list[Samples]:
    return [
        Samples(
            row["metric"],
            np.fromiter((at_s for at_s, _ in row["values"]), np.float64, len(row["values"])),
            np.fromiter((float(value) for _, value in row["values"]), np.float64, len(row["values"])),
        )
        for row in rows
    ]


def _keep_body_on_redirect(response: requests.Response, **_: Any) -> None:
    if response.is_redirect:
        # After a 301 or a 302, requests would go on with a GET and no query.
        response.status_code = 307
        response.close()
