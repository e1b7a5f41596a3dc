"""What the run came to, as the client and the cluster saw it rather than as Warmline reports it."""

from collections.abc import Sequence
from itertools import pairwise

from e2e.demo import scenario, wording
from e2e.demo.watch import Moment
from e2e.testbed.load import Request, attainment, percentile_s


def summary(moments: Sequence[Moment], requests: Sequence[Request]) -> str:
    within_percent = 100 * attainment(requests, scenario.SLO_S)
    verdict = "met" if within_percent >= scenario.PERCENTILE else "missed"
    failed = sum(not request.succeeded for request in requests)
    tail = wording.latency(percentile_s(requests, scenario.PERCENTILE))

    peak = max(moment.replicas for moment in moments)
    used_s = sum(before.replicas * (after.elapsed_s - before.elapsed_s) for before, after in pairwise(moments))
    fixed_s = peak * (moments[-1].elapsed_s - moments[0].elapsed_s)
    scalings = sum(note.scaled for moment in moments for note in moment.notes)

    rows = {
        "Requests": f"{len(requests):,} sent, {failed:,} failed, p{scenario.PERCENTILE} {tail} at the client",
        "SLO": f"{verdict}: {within_percent:.2f}% within {wording.latency(scenario.SLO_S)}, "
        f"for a target of {scenario.PERCENTILE}%",
        "Replicas": f"{moments[0].replicas} -> {peak} -> {moments[-1].replicas}, in {scalings} steps",
        "Cost": f"{used_s / 60:.1f} replica-minutes, against {fixed_s / 60:.1f} with {peak} kept throughout",
    }
    return "\n".join(f"{name:<10}{text}" for name, text in rows.items())
