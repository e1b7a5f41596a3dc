"""Parses a policy from the watch. It never raises: an invalid spec becomes its error message."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from warmline.api.spec import Spec
from warmline.api.status import SavedState, Status
from warmline.kube.client import PolicyRef, Workload


@dataclass(frozen=True, slots=True)
class Policy:
    ref: PolicyRef
    generation: int
    # The spec, or why it cannot be read.
    spec: Spec | str
    status: Status
    resource_version: str = ""
    created_at: str = ""

    @property
    def claim(self) -> tuple[str, Workload] | None:
        """The namespace and workload whose replicas this policy writes."""
        if isinstance(self.spec, str) or not self.spec.mode.sets_count:
            return None
        return self.ref.namespace, Workload.of(self.spec.scale_target_ref)


def read_policy(body: Mapping[str, Any]) -> Policy:
    metadata = body["metadata"]
    spec: Spec | str
    try:
        spec = Spec.model_validate(dict(body.get("spec") or {}))
    except ValidationError as error:
        spec = explain_faults(error)
    return Policy(
        PolicyRef(metadata["namespace"], metadata["name"], metadata["uid"]),
        metadata["generation"],
        spec,
        _read_status(dict(body.get("status") or {})),
        metadata.get("resourceVersion", ""),
        metadata.get("creationTimestamp", ""),
    )


def explain_faults(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, ('spec', *fault['loc'])))}: {fault['msg']}" for fault in error.errors())


def _read_status(stored: dict[str, Any]) -> Status:
    try:
        return Status.model_validate(stored, extra="ignore")
    except ValidationError:
        pass
    # A status from another version of Warmline is discarded, except for its saved state.
    try:
        return Status(saved_state=SavedState.model_validate(stored["savedState"], extra="ignore"))
    except (KeyError, ValidationError):
        return Status()
