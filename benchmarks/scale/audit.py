"""The operator's requests, as the API server's audit log has them."""

import json
from datetime import datetime
from pathlib import Path

import yaml

from benchmarks.scale.record import Request
from e2e.testbed.api_client import Json


def server_flags(directory: Path, user: str) -> list[str]:
    """Logs this user's requests alone, with bodies only where `read_request` needs them."""
    with_bodies = [
        {"group": "autoscaling.warmline.dev"},
        {"group": "apps", "resources": ["deployments/scale"]},
        {"group": "", "resources": ["events"]},
        {"group": "events.k8s.io"},
    ]
    rules = [
        {"level": "RequestResponse", "users": [user], "verbs": ["create", "update", "patch"], "resources": with_bodies},
        {"level": "Metadata", "users": [user]},
        {"level": "None"},
    ]
    kind = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy"}
    lean = {"omitStages": ["RequestReceived", "ResponseStarted"], "omitManagedFields": True}
    (directory / "audit.yaml").write_text(yaml.safe_dump(kind | lean | {"rules": rules}))
    return [
        f"--audit-policy-file={directory / 'audit.yaml'}",
        f"--audit-log-path={directory / 'audit.log'}",
        "--audit-log-maxsize=100000",
    ]


class AuditLog:
    def __init__(self, directory: Path) -> None:
        self._path = directory / "audit.log"
        self._offset = 0
        self.requests: list[Request] = []

    def read_new(self) -> list[Request]:
        with self._path.open("rb") as log:
            log.seek(self._offset)
            whole_lines = log.read().split(b"\n")[:-1]
        self._offset += sum(len(line) + 1 for line in whole_lines)
        new = [read_request(json.loads(line)) for line in whole_lines]
        self.requests += new
        return new


def read_request(event: Json) -> Request:
    reference = event.get("objectRef", {})
    resource = "/".join(filter(None, (reference.get("resource"), reference.get("subresource"))))
    code = event.get("responseStatus", {}).get("code", 0)
    stored = event.get("responseObject", {}) if 200 <= code < 300 else {}
    name = reference.get("name")
    if resource == "events":
        sent = event.get("requestObject", {}) | stored
        name = (sent.get("involvedObject") or sent.get("regarding") or {}).get("name")
    elif not resource.startswith(("inferenceautoscalers", "deployments")):
        name = None
    return Request(
        at_s=datetime.fromisoformat(event["stageTimestamp"]).timestamp(),
        verb=event["verb"],
        resource=resource,
        code=code,
        # A policy and its Deployment have the same name.
        policy=f"{reference['namespace']}/{name}" if name else None,
        replicas=stored["spec"].get("replicas", 0) if stored and resource == "deployments/scale" else None,
        state=_state(stored["status"]) if stored and resource == "inferenceautoscalers/status" else None,
    )


def _state(status: Json) -> str:
    conditions = sorted(f"{each['type']}={each['status']}/{each['reason']}" for each in status.get("conditions", ()))
    count = f"{status.get('currentReplicas')}->{status.get('desiredReplicas')}"
    return " ".join([count, str(status.get("lastDecision", {}).get("reason")), *conditions])
