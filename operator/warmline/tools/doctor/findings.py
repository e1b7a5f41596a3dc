"""The checks' names, what each expects, and the ways in which one ends."""

from dataclasses import dataclass

from warmline.kube.transport import KubeError
from warmline.tools.validate.check import Check, Verdict

EXPECTED = {
    "crds": "both CRDs, no older than the operator",
    "rights": "the rights that the operator needs",
    "operator": "one operator, with a Ready pod that leads",
    "prometheus": "answers to the operator's queries",
    "status": "a current report from the operator, with no fault of its own",
    "owner": "the target that its owner has for scaling, and an owner that leaves the count",
    "target": "a workload with Ready pods, or at zero",
    "gateway": "the gateway has series for the service",
    "scrape": "series from each Ready pod, under the operator's labels",
    "model": "the policy's models among those that the pods report",
    "series": "each series that the decision needs",
    "interval": "a scrape every 60s or sooner",
    "gpus": "GPU activity that joins to the pods, if there is any",
    "slo": "an SLO that a replica is fast enough for",
    "gauge": "the published count in Prometheus",
    "follower": "one HPA or ScaledObject, set to follow the published count exactly",
    "followed": "a count that follows the published one",
    "wake": "a way back from zero",
    "probes": "a readiness probe, a preStop pause and time to finish",
    "autoscalers": "no other writer of an Active policy's replicas",
}


@dataclass(frozen=True, slots=True)
class Subject:
    text: str

    def ok(self, name: str, measured: str) -> Check:
        return Check(name, self.text, measured, EXPECTED[name], Verdict.OK)

    def fault(self, name: str, measured: str, fix: str) -> Check:
        return Check(name, self.text, measured, EXPECTED[name], Verdict.FAULT, fix)

    def told(self, name: str, message: str) -> Check:
        """A fault in the operator's words, which give the cause and then the fix."""
        cause, _, fix = message.partition("; ")
        return self.fault(name, cause, fix or "see the operator's log")

    def unknown(self, name: str, why: str, fix: str | None = None) -> Check:
        return Check(name, self.text, why, EXPECTED[name], Verdict.UNKNOWN, fix)

    def refused(self, name: str, asking: str, error: KubeError) -> Check:
        return self.unknown(name, f"you may not {asking}" if error.status == 403 else f"cannot {asking}: {error}")


def first_fault(*checks: Check) -> Check | None:
    return next((check for check in checks if check.verdict is Verdict.FAULT), None)


def waits_for(fault: Check) -> str:
    return f"not checked until the fault in {fault.name} is fixed"
