"""The wake sources, and the condition on whether a policy can wake."""

from warmline.api.reasons import ConditionType
from warmline.api.spec import Spec
from warmline.controller.outcome import Finding
from warmline.core.decision import Decision
from warmline.core.wake_reading import WakeReading


class Waking:
    def reading(self, namespace: str, spec: Spec) -> WakeReading | None:
        return None

    def findings(self, spec: Spec, decision: Decision) -> dict[ConditionType, Finding]:
        return {}
