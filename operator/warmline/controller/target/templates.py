"""Reads what the watched pods lack: the template's GPUs, the GPUs of DRA claims, and a spare node's requirements."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from warmline.kube.client import KubeClient, PolicyRef, Scale
from warmline.kube.gpus import DeviceClaim, Template, claimed_gpus, read_template
from warmline.kube.pods import PodRecord
from warmline.kube.spares import Shape, read_shape
from warmline.kube.transport import KubeError

_log = logging.getLogger(__name__)


class TemplateReader:
    """/scale carries the workload's version, so a workload that has not changed is not read again."""

    def __init__(self, kube: KubeClient, policy: PolicyRef, pause_ticks: int) -> None:
        self._kube = kube
        self._policy = policy
        self._pause_ticks = pause_ticks
        self._template = Template()
        self._uid = self._version = self._error = ""
        self._next_tick = 0
        # Each claim's GPUs, and the tick at which that was last confirmed.
        self._claims: dict[DeviceClaim, tuple[float | None, int]] = {}

    def count_claim(self, claim: DeviceClaim, tick: int) -> float | None:
        """A claim cannot be edited, but it can be replaced. One that has been deleted still counts for its pods."""
        gpus, read_at = self._claims.get(claim, (None, None))
        if claim.is_generated and gpus is not None:
            self._claims[claim] = gpus, tick
        elif read_at is None or tick - read_at >= self._pause_ticks:
            with suppress(KubeError):
                gpus = claimed_gpus(self._kube.get_claim(self._policy.namespace, claim))
            in_use = {each: known for each, known in self._claims.items() if tick - known[1] <= 2 * self._pause_ticks}
            self._claims = in_use | {claim: (gpus, tick)}
        return gpus

    def read(self, scale: Scale, tick: int) -> Template:
        if scale.uid != self._uid:
            self._template, self._uid, self._version, self._next_tick = Template(), scale.uid, "", 0
        # A rollout changes the version with each pod's status. At zero, the next write depends on the answer.
        is_due = tick >= self._next_tick or not (scale.live_pods or self._error)
        if scale.resource_version == self._version or not is_due:
            return self._template
        self._next_tick = tick + self._pause_ticks
        try:
            self._template = read_template(self._kube.get_workload(scale), lambda each: self.count_claim(each, tick))
        except KubeError as error:
            if str(error) != self._error:
                hint = "; add the kind to the chart's rbac.extraScaleTargets" if error.status == 403 else ""
                _log.warning(
                    "cannot read the target's pod template for its GPUs: %s%s",
                    error,
                    hint,
                    extra=self._policy.log_fields,
                )
            self._error = str(error)
        else:
            self._version, self._error = scale.resource_version, ""
        return self._template


class ShapeReader:
    """A running pod shows what webhooks have added to the template, and that some node can take it."""

    def __init__(self, kube: KubeClient, namespace: str) -> None:
        self._kube, self._namespace = kube, namespace
        self._template: str | None = None
        self._shape: Shape | str = "none of its pods has been Ready since the operator started"

    def read(self, pods: Sequence[PodRecord]) -> Shape | str:
        newest = max(pods, key=lambda record: record.pod.start.created_s, default=None)
        if newest is None or newest.pod.template == self._template:
            return self._shape
        if newest.group_size > 1:
            return "a replica is several pods"
        ready = next(
            (each.pod for each in pods if each.pod.template == newest.pod.template and each.pod.is_ready), None
        )
        with suppress(KubeError):
            if ready and (spec := self._kube.get_pod_spec(self._namespace, ready.name)):
                self._template, self._shape = ready.template, read_shape(spec)
        return self._shape
