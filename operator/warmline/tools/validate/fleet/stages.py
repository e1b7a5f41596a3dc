"""Where a replica's time goes: to waiting, to input and output, or to batches that are too small."""

from collections.abc import Callable
from statistics import fmean

from warmline.api.duration import format_duration
from warmline.tools.validate.check import Check, Verdict
from warmline.tools.validate.fleet.evidence import Evidence, Finding, Member, summarise

# A batching server that keeps up waits for half a batch. One that does not batch waits for three at 86% of its limit.
_MOST_BATCHES_WAITED = 3.0
_LEAST_FELT_S = 0.002
_MOST_COPYING_SHARE = 0.5
_MOST_WAITING_SHARE, _FEWEST_WAITING = 0.25, 2.0
_OVERLOADED = "It gets more than it can serve. Unless it is slow, or gets more than its share, add replicas."


def check_stages(evidence: Evidence) -> list[Check]:
    if evidence.window.server.generates_tokens:
        return summarise([_token_queueing(evidence, member) for member in evidence.measured])
    largest = max((member.total(evidence.model).items_per_batch for member in evidence.measured), default=1.0)
    return [
        *_of_worst_step(evidence, _queueing),
        *_of_worst_step(evidence, _copying),
        *summarise([_batch(evidence, member, largest) for member in evidence.measured]),
    ]


def _of_worst_step(evidence: Evidence, judge: Callable[[Evidence, Member, str], Finding]) -> list[Check]:
    def badness(finding: Finding) -> tuple[int, float]:
        return list(Verdict).index(finding.check.verdict), finding.weight

    by_member = ([judge(evidence, member, model) for model in member.paces] for member in evidence.measured)
    return summarise([max(findings, key=badness) for findings in by_member])


def _queueing(evidence: Evidence, member: Member, model: str) -> Finding:
    total, profile = member.total(model), evidence.profile if model == evidence.model else None
    delay_s = profile.batching.max_queue_delay_s if profile else None
    most_s = _MOST_BATCHES_WAITED * total.mean_compute_s + (delay_s or 0.0) + _LEAST_FELT_S
    measured = f"{format_duration(total.mean_queue_s)} waiting and {format_duration(total.mean_compute_s)} running"
    verdict, cause = Verdict.OK, None
    if total.mean_queue_s > most_s:
        busy_wait_s = sum(load.requests * load.mean_queue_s for load in member.loads(model) if load.is_backlogged)
        if busy_wait_s > total.queue_s / 2:
            verdict, cause = Verdict.FAULT, _OVERLOADED
        else:
            verdict = Verdict.CONDITIONAL
            cause = "It is not busy, so the wait comes from bursts or max_queue_delay_microseconds, which may be fine."
    expected = f"at most {format_duration(most_s)} waiting"
    check = Check("queueing", member.name, measured + evidence.of_step(model), expected, verdict, cause)
    return Finding(check, total.mean_queue_s / most_s)


def _copying(evidence: Evidence, member: Member, model: str) -> Finding:
    stages, most = member.step_stages.get(model, member.stages), _MOST_COPYING_SHARE
    for known in evidence.profile.breakdowns if evidence.profile else ():
        usual = known.steps.get(model, known.stages)
        if usual.compute_s is not None and (copying_s := (usual.input_s or 0.0) + (usual.output_s or 0.0)):
            copying_s *= evidence.max_slowdown
            most = max(most, copying_s / (copying_s + usual.compute_s))
    expected = f"at most {most:.0%}"
    if stages.input_s is None or stages.output_s is None:
        fix = "Keep Triton's nv_inference_compute_input and _output series in Prometheus."
        return Finding(Check("input_output", member.name, "no series", expected, Verdict.UNKNOWN, fix))
    # A step that is over in no time holds nothing up, however its time divides.
    least_s = 0.25 * (member.stages.compute_s or 0.0) if member.step_stages else 0.0
    share = (stages.input_s + stages.output_s) / max(member.total(model).mean_compute_s, least_s)
    verdict, cause = Verdict.OK, None
    if share > most:
        verdict = Verdict.FAULT
        cause = "The GPU waits for data. Send smaller tensors (UINT8, or encoded images), or add a model instance."
    measured = f"{share:.0%} of a batch's time{evidence.of_step(model)}"
    return Finding(Check("input_output", member.name, measured, expected, verdict, cause), share)


def _batch(evidence: Evidence, member: Member, largest: float) -> Finding:
    """A batcher takes all that wait, up to its limit. By Little's law, the queue's time gives how many those are."""
    model = evidence.model
    total, given = member.total(model), evidence.profile.batching.max_batch_size if evidence.profile else None
    items_per_request = max(1.0, total.items / total.requests)
    waiting, limit = total.queue_s / total.duration_s * items_per_request, given or largest
    measured = f"a mean batch of {total.items_per_batch:.1f} with {waiting:.1f} waiting{evidence.of_step(model)}"
    # With this much waiting, a batcher would have put two requests together now and then.
    never_batches = total.requests < 1.005 * total.batches and waiting > 0.5 * items_per_request
    if never_batches and limit >= 2 * items_per_request:
        cause = "It never batches. Add dynamic_batching to its config.pbtxt."
        return Finding(Check("batch", member.name, measured, f"batches of up to {limit:.0f}", Verdict.FAULT, cause))
    # Sample by sample, since a spell of overload leaves a long mean queue beside small batches.
    served = [load for load in member.loads(model) if load.batches and load.requests]
    could = [min(limit, load.mean_queue_s * load.items / load.duration_s) for load in served]
    least = max(
        1.0, total.items / sum(load.items / max(1.0, each) for load, each in zip(served, could, strict=True)) / 2
    )
    verdict, why = Verdict.OK, None
    if total.items_per_batch < least:
        verdict = Verdict.FAULT
        why = "Its batches stay small while requests wait. Check max_batch_size, and that inputs have one shape."
    check = Check("batch", member.name, measured, f"at least {least:.1f}", verdict, why)
    return Finding(check, least / total.items_per_batch)


def _token_queueing(evidence: Evidence, member: Member) -> Finding:
    loads = member.loads(evidence.model)
    tokens = [load.tokens for load in loads if load.tokens]
    waiting, running = fmean(load.waiting for load in loads), fmean(each.running or 0.0 for each in tokens)
    most = max(_FEWEST_WAITING, _MOST_WAITING_SHARE * running)
    verdict, cause = Verdict.OK, None
    if waiting > most:
        verdict, cause = Verdict.FAULT, _OVERLOADED
    measured = f"{waiting:.1f} requests waiting and {running:.1f} running"
    check = Check("queueing", member.name, measured, f"at most {most:.1f} waiting", verdict, cause)
    return Finding(check, waiting / most)
