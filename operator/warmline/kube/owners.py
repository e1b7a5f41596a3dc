"""Which of the pods that match a target's selector are its own. A Job or a canary may have the same labels."""

import re
from collections.abc import Iterable

from warmline.kube.client import KubeClient, Workload
from warmline.kube.pods import Owner, PodRecord, owner_of
from warmline.kube.transport import KubeError

_GROUPS = ("leaderworkerset.x-k8s.io", "LeaderWorkerSet")
_KNOWN_KINDS = {
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "ReplicaSet"),
    ("", "ReplicationController"),
    _GROUPS,
}


class Owners:
    """For one target."""

    def __init__(self, kube: KubeClient, namespace: str, workload: Workload) -> None:
        self._kube = kube
        self._namespace = namespace
        self.workload = workload
        self.is_known_kind = workload[:2] in _KNOWN_KINDS
        # The ReplicaSets that had to be read, and whether each is the target's.
        self._replica_sets: dict[str, bool] = {}
        # Why they cannot be read.
        self.refusal: str | None = None

    def own(self, records: Iterable[PodRecord]) -> list[PodRecord]:
        """Raises if the API server does not answer for an owner."""
        return list(filter(self._is_own, records))

    def forget_others(self) -> None:
        """The target may adopt a ReplicaSet, and a right may be granted."""
        self._replica_sets = (
            {} if self.refusal else {name: True for name, is_own in self._replica_sets.items() if is_own}
        )
        self.refusal = None

    def _is_own(self, record: PodRecord) -> bool:
        owner, workload = record.owner, self.workload
        if not self.is_known_kind:
            return owner is None or owner.kind != "Job"
        if owner is None:
            return False
        if workload.is_deployment and owner.kind == "ReplicaSet":
            # This is how a Deployment names the ReplicaSets that it makes, so most need not be read.
            return owner.name == f"{workload.name}-{record.labels.get('pod-template-hash')}" or self._owns(owner.name)
        if workload[:2] == _GROUPS and owner.kind == "StatefulSet":
            # One StatefulSet has the leaders, and each leader has one of its own name for its workers.
            return re.fullmatch(rf"{re.escape(workload.name)}(-\d+)?", owner.name) is not None
        return owner == (workload.kind, workload.name)

    def _owns(self, name: str) -> bool:
        if name not in self._replica_sets:
            try:
                owner = owner_of(self._kube.get_replica_set(self._namespace, name)["metadata"])
                self._replica_sets[name] = owner == Owner(self.workload.kind, self.workload.name)
            except KubeError as error:
                if error.is_transient:
                    raise
                self._replica_sets[name] = error.status != 404
                self.refusal = self.refusal if error.status == 404 else str(error)
        return self._replica_sets[name]
