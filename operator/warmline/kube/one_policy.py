"""One policy, as a command reads it: once, or at each change."""

import json
import time
from collections.abc import Iterator

from kubernetes import client
from urllib3.exceptions import HTTPError

from warmline.api.base import GROUP, PLURAL, VERSION
from warmline.kube.cluster import Cluster
from warmline.kube.transport import Body, KubeError

# Each watch ends after this long, so that a dead connection or a stale status is noticed.
_WATCH_S = 30
_RETRY_S = 1.0


class PolicyReader:
    def __init__(self, cluster: Cluster, namespace: str, name: str) -> None:
        self._call = cluster.transport.call
        self._api = client.ApiClient(cluster.configuration)
        self._namespace, self._name = namespace, name
        self._path = f"/apis/{GROUP}/{VERSION}/namespaces/{namespace}/{PLURAL}"

    def read(self) -> Body:
        return self._call("GET", f"{self._path}/{self._name}")

    def neighbours(self) -> list[Body]:
        """Some of the namespace's policies, to suggest when a name is mistyped."""
        return list(self._call("GET", self._path, query={"limit": "100"}).get("items") or ())

    def events(self, uid: str) -> list[Body]:
        query = {"fieldSelector": f"involvedObject.uid={uid}", "limit": "2000"}
        return list(self._call("GET", f"/api/v1/namespaces/{self._namespace}/events", query=query).get("items") or ())

    def follow(self, uid: str) -> Iterator[Body | KubeError]:
        """Yields the policy at each change and every 30s, or a transient error. Ends when the policy is deleted."""
        query = {"fieldSelector": f"metadata.name={self._name}"}
        while True:
            try:
                # Listing anew finds a deletion that fell between two watches, and no version is ever too old.
                listing = self._call("GET", self._path, query=query)
                found = [body for body in listing.get("items") or () if body["metadata"]["uid"] == uid]
                if not found:
                    return
                yield found[0]
                for event in self._watch(query | {"resourceVersion": listing["metadata"]["resourceVersion"]}):
                    if event.get("type") == "DELETED":
                        return
                    if event.get("type") == "MODIFIED":
                        yield event["object"]
            except KubeError as error:
                if not error.is_transient:
                    raise
                yield error
            time.sleep(_RETRY_S)

    def _watch(self, query: dict[str, str]) -> Iterator[Body]:
        try:
            request = self._api.param_serialize(
                "GET",
                self._path,
                query_params=[*query.items(), ("watch", "true"), ("timeoutSeconds", str(_WATCH_S))],
                header_params={"Accept": "application/json"},
                auth_settings=["BearerToken"],
            )
            with self._api.call_api(*request, _request_timeout=(4.0, _WATCH_S + 5.0)).response as stream:
                # 410 is a version that is too old after all.
                if stream.status not in (200, 410):
                    raise KubeError(stream.status, f"the API server answered HTTP {stream.status} to a watch")
                unread = b""
                while chunk := stream.read1(65_536):
                    *lines, unread = (unread + chunk).split(b"\n")
                    yield from map(json.loads, lines)
        # The next listing tells whether the API server is still there.
        except (HTTPError, OSError, ValueError, client.ApiException):
            return
