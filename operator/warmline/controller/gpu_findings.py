"""The condition on the health of a target's GPUs."""

from warmline.api.reasons import ConditionType
from warmline.api.spec import Spec
from warmline.controller.outcome import Finding
from warmline.core.decision import Decision


def gpu_findings(spec: Spec, decision: Decision) -> dict[ConditionType, Finding]:
    return {}
