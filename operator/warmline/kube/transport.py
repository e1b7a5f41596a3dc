"""One call to the API server, with a timeout. Plain JSON in and out: the generated models cost memory."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from kubernetes import client
from urllib3.exceptions import HTTPError

# Shorter than the time from a leader's last write to its Lease's expiry, so a delayed write cannot land after that.
_TIMEOUT_S = 4

Body = dict[str, Any]


class KubeError(Exception):
    def __init__(self, status: int | None, message: str) -> None:
        super().__init__(message)
        # None where the API server did not answer.
        self.status = status

    @property
    def is_transient(self) -> bool:
        """Whether the same call may well succeed later."""
        return self.status is None or self.status == 429 or self.status >= 500

    def fix(self, right: str) -> str:
        """Advice for a command's user. `right` is the permission that the call needs."""
        return {
            None: "check --kubeconfig and --context",
            401: "log in to the cluster again",
            403: f"you need permission to {right}, which the built-in role view gives",
            404: "check the name, and --namespace",
        }.get(self.status, "try again")


class Transport:
    def __init__(self, configuration: client.Configuration, before_write: Callable[[], None] = lambda: None) -> None:
        """`before_write` runs last before each write is sent. Nothing below it retries."""
        self._api = client.ApiClient(configuration)
        self._before_write = before_write
        self.requests_by_result: Counter[str] = Counter(success=0, error=0)

    def call(self, method: str, path: str, *, query: Mapping[str, str] | None = None, body: Body | None = None) -> Body:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            request = self._api.param_serialize(
                method,
                path,
                query_params=[*(query or {}).items(), ("timeout", f"{_TIMEOUT_S}s")],
                header_params={"Accept": "application/json", "Content-Type": content_type},
                body=body,
                auth_settings=["BearerToken"],
            )
            if method != "GET":
                self._before_write()
            response = self._api.call_api(*request, _request_timeout=float(_TIMEOUT_S))
            content = response.read()
        except (HTTPError, OSError, client.ApiException) as error:
            self.requests_by_result["error"] += 1
            cause = type(getattr(error, "reason", None) or error).__name__
            raise KubeError(None, f"the API server did not answer ({cause})") from None
        succeeded = 200 <= response.status < 300
        self.requests_by_result["success" if succeeded else "error"] += 1
        try:
            answer: Body = json.loads(content)
            if not isinstance(answer, dict):
                raise ValueError
        except ValueError:
            if succeeded:
                raise KubeError(None, f"the API server's answer for {path} was cut off, or is not JSON") from None
            raise KubeError(response.status, f"the API server answered HTTP {response.status} for {path}") from None
        if not succeeded:
            raise KubeError(response.status, str(answer.get("message", f"HTTP {response.status}")))
        return answer
