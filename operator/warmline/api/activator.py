"""What the activator's pods tell the operator, and how their EndpointSlices are known."""

import hashlib

from pydantic import BaseModel

from warmline.api.base import GROUP

MANAGED_BY_LABEL, MANAGER = "endpointslice.kubernetes.io/managed-by", "activator.warmline.dev"
SERVICE_LABEL = "kubernetes.io/service-name"
# On the activator's pods and slices, with `id_of` it, since two releases may share a cluster.
ACTIVATOR_LABEL = f"{GROUP}/activator"
POD_LABEL = f"{GROUP}/activator-pod"
LEAVING_LABEL = f"{GROUP}/leaving"
REPORT_PATH = "/report"
# The longest that a long poll for a report waits for a change.
LONGEST_POLL_S = 5.0


def id_of(activator: str) -> str:
    """For its NAMESPACE/NAME, which may be too long for a label."""
    return hashlib.sha256(activator.encode()).hexdigest()[:16]


class Held(BaseModel):
    """One policy's connections. Times are ages, since the two ends' clocks may differ."""

    connections: int = 0
    asked_ago_s: float | None = None
    requests_per_s: float = 0.0
    # Since a held connection last reached a pod.
    released_ago_s: float | None = None
    # Since the pod started.
    passed_on: int = 0
    total_wait_s: float = 0.0
    longest_wait_s: float = 0.0
    refused: int = 0
    abandoned: int = 0

    def note_wait(self, wait_s: float) -> None:
        self.passed_on += 1
        self.total_wait_s += wait_s
        self.longest_wait_s = max(self.longest_wait_s, wait_s)


class PolicyReport(BaseModel):
    generation: int
    # Why the activator cannot serve this Service.
    refusal: str | None = None
    selector: dict[str, str] = {}
    # How long its slice has been in the Service.
    placed_for_s: float | None = None
    held: Held


class Report(BaseModel):
    # It changes when a policy's first connection is held.
    version: int
    is_leaving: bool
    # By the policy's UID.
    policies: dict[str, PolicyReport]
