"""Whether each replica is there, serves, and answers without errors."""

from warmline.api.duration import format_duration
from warmline.tools.profile.history.pace import FEWEST_BATCHES, FEWEST_SAMPLES
from warmline.tools.validate.check import Check, Verdict
from warmline.tools.validate.fleet.evidence import Evidence, Finding, Member, stall_s, summarise

_LONGEST_START_S = 1800.0
_MOST_FAILED_SHARE, _FEWEST_FAILURES = 0.01, 5
_SERVING = "Ready, scraped and serving"
_UNKNOWNS = {
    "new": ("only just started", "Its first requests are slow, and are left out. Try again in a few minutes."),
    "idle": (
        f"under {FEWEST_BATCHES} batches, or work in under {FEWEST_SAMPLES} samples",
        "That is too little work to measure its speed. Send it some load, or give a longer --since.",
    ),
    "unscraped": (
        "Ready, but without recent series for the model",
        "Check that Prometheus scrapes it (its page of targets says why not), and that the model is loaded.",
    ),
    "not_ready": ("not Ready yet", "It is still starting."),
}


def check_replicas(evidence: Evidence) -> list[Check]:
    checks = summarise([Finding(_presence(evidence, member)) for member in evidence.members])
    wanted, found = evidence.wanted_replicas, len(evidence.members)
    if wanted is not None and found < wanted:
        cause = "The others have not been created. Unless it was just scaled, its events say why, such as a quota."
        checks.append(Check("replicas", evidence.name, f"only {found} pods", str(wanted), Verdict.CONDITIONAL, cause))
    return checks


def _presence(evidence: Evidence, member: Member) -> Check:
    def check(measured: str, verdict: Verdict, cause: str | None = None) -> Check:
        return Check("replicas", member.name, measured, _SERVING, verdict, cause)

    start, age_s = member.pod.start, evidence.window.end_s - member.pod.start.created_s
    if member.state == "stalled" and member.past:
        lasted_s = max(stall_s(each.loads) for each in member.past.models.values())
        cause = "The model or its GPU hangs, which a readiness probe does not notice. Read its log, and delete the pod."
        return check(f"requests wait, and none has finished for {format_duration(lasted_s)}", Verdict.FAULT, cause)
    if member.state == "not_ready" and (start.restarted or age_s > _LONGEST_START_S):
        cause = "Read its events and its log, and after a restart `kubectl logs --previous`."
        return check(f"not Ready, {format_duration(age_s)} after it was created", Verdict.FAULT, cause)
    if member.past and (restarts := member.past.models[evidence.window.server.model].restarts):
        cause = "Fine if the model was reloaded or the pod replaced. Otherwise read `kubectl logs --previous`."
        verdict = Verdict.CONDITIONAL if member.state == "measured" else Verdict.UNKNOWN
        return check("its counters were reset " + ("once" if restarts == 1 else f"{restarts} times"), verdict, cause)
    if member.state in _UNKNOWNS:
        measured, cause = _UNKNOWNS[member.state]
        return check(measured, Verdict.UNKNOWN, cause)
    return check("serving", Verdict.OK)


def failed_share(evidence: Evidence, member: Member) -> float | None:
    model = evidence.window.server.model
    if member.past is None or not member.past.models[model].counts_failures:
        return None
    failures = sum(load.failures for load in member.loads(model))
    return failures / ended if (ended := failures + member.total(model).requests) else None


def check_failures(evidence: Evidence) -> list[Check]:
    model, expected = evidence.window.server.model, f"at most {_MOST_FAILED_SHARE:.0%}"
    findings = []
    for member in evidence.scraped:
        failures, share = sum(load.failures for load in member.loads(model)), failed_share(evidence, member)
        if share is None:
            if member.state == "measured":
                cause = "Keep the server's failure counter in Prometheus."
                findings.append(Finding(Check("failures", member.name, "no series", expected, Verdict.UNKNOWN, cause)))
            continue
        verdict, why = Verdict.OK, None
        if share > _MOST_FAILED_SHARE and failures >= _FEWEST_FAILURES:
            verdict, why = Verdict.FAULT, "Read its log. Requests may have timed out in its queue, or had bad inputs."
        elif share > _MOST_FAILED_SHARE:
            verdict, why = Verdict.UNKNOWN, "That is too few to judge by. Give a longer --since."
        measured = f"{failures:,.0f} failed ({share:.1%})" if failures else "none failed"
        findings.append(Finding(Check("failures", member.name, measured, expected, verdict, why), share))
    return summarise(findings)
