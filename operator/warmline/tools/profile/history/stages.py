"""Where requests' time went, from counters."""

from collections.abc import Mapping, Sequence

from warmline.prometheus.window.totals import total_of
from warmline.prometheus.window.work import Work
from warmline.tools.profile.format import Breakdown, Stages

_LONGEST_S = 86_400.0


def mean_stages(work: Sequence[Work]) -> Stages:
    total = total_of([each.load for each in work])
    if total.requests <= 0:
        return Stages()
    parts = [(each.load.requests, *each.input_output_s) for each in work if each.input_output_s]
    input_s = output_s = None
    if len(parts) == len(work):
        input_s, output_s = (sum(part[0] * part[index] for part in parts) / total.requests for index in (1, 2))
    compute_s = total.mean_compute_s - (input_s or 0.0) - (output_s or 0.0)
    return _stages(total.mean_queue_s, input_s, compute_s, output_s, total.mean_overhead_s)


def ensemble_stages(entry: Sequence[Work], steps: Mapping[str, Sequence[Work]]) -> Stages:
    """An ensemble's own counters have its steps' compute, but leave their waiting in the rest."""
    own, requests = mean_stages(entry), sum(each.load.requests for each in entry)
    if own.queue_s is None or own.rest_s is None:
        return own
    waited_s = sum(each.load.requests * each.load.mean_queue_s for work in steps.values() for each in work)
    # Steps that run side by side wait at the same time.
    queue_s = min(own.rest_s, waited_s / requests)
    return _stages(own.queue_s + queue_s, own.input_s, own.compute_s, own.output_s, own.rest_s - queue_s)


def breakdown_of(load: str, entry: Sequence[Work], steps: Mapping[str, Sequence[Work]]) -> Breakdown:
    by_step = {name: mean_stages(work) for name, work in steps.items()}
    return Breakdown(load=load, stages=ensemble_stages(entry, steps), steps=by_step)


def _stages(*times_s: float | None) -> Stages:
    tidy = (None if time_s is None else round(min(_LONGEST_S, max(0.0, time_s)), 7) for time_s in times_s)
    return Stages(**dict(zip(Stages.model_fields, tidy, strict=True)))
