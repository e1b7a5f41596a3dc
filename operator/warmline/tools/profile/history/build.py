"""Fits a profile to a window of a fleet's counters."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, mode
from typing import NamedTuple

from warmline.api.spec import ScaleTargetRef
from warmline.core.observation import PodLoad
from warmline.kube.cluster import RunningWorkload, spell
from warmline.prometheus.history.names import template_in_name
from warmline.prometheus.source import Source
from warmline.prometheus.window.read import Question, Window, read_window
from warmline.prometheus.window.survey import WindowError
from warmline.prometheus.window.work import Work, total_of
from warmline.tools.profile.fit import fit_profile
from warmline.tools.profile.format import Batching, BatchProfile, Breakdown, Point, Stages
from warmline.tools.profile.history.pace import at_usual_speed
from warmline.tools.profile.history.shape import LOAD_RATIO, Loads, Shape, has_served, read_levels
from warmline.tools.window import now_of, reading_from, refuse_for_no_series, scope_of, spell_length
from warmline.wording import format_count, format_time

_FEWEST_BATCHES_A_POINT = 100
_BATCH_RATIO = 1.15
# The largest batch over the smallest. Below the first no slope is given, and below the second it is doubted.
_LEAST_SPAN, _SAFE_SPAN = 1.5, 3.0
_LARGEST_BATCH, _LONGEST_S = 65_536, 86_400


class _Band(NamedTuple):
    """Samples at much the same load."""

    loads: list[PodLoad]
    batch: float
    time_s: float


def profile_from_history(
    source: Source,
    namespace: str,
    target: ScaleTargetRef,
    running: RunningWorkload | str,
    *,
    length_s: int,
    model: str | None,
    steps: list[str],
    batching: Batching,
) -> BatchProfile:
    """`running` is the workload as the cluster has it now, or why that is not known."""
    scope, length = scope_of(source, namespace, target, running), spell_length(length_s)
    with reading_from(source):
        end_s = now_of(source)
        past = read_window(source.prometheus, Question(scope, end_s - length_s, end_s, model, steps), in_slices=True)
        if past is None:
            refuse_for_no_series(source, namespace, target, f"in the last {length}")
        templates = {pod: template_in_name(target, pod) for pod in past.pods}
        if isinstance(running, RunningWorkload):
            templates |= {replica.pod.name: replica.pod.template for replica in running.replicas}
        origin = f"the counters of {spell(target)} in {namespace}, over {length} to {format_time(end_s)}"
        return profile_of(past, templates, batching, origin)


def busiest_model(window: Window) -> str:
    """Of an ensemble's steps, the one that sets its capacity."""

    def busy_s(model: str) -> float:
        loads = (load for past in window.pods.values() for load in past.models[model].loads)
        return sum(load.busy_instances * load.duration_s for load in loads)

    return max(window.working_models, key=busy_s)


def profile_of(
    window: Window, templates: Mapping[str, str], batching: Batching, source: str, step: str | None = None
) -> BatchProfile:
    """`templates` go by pod, and `step` is by default the busiest. Raises WindowError if there is too little."""
    if window.server.kind.tells != "batches":
        raise WindowError(
            f"these pods run {window.server.type}, whose counters do not time an engine's steps by their size; "
            "give `warmline profile` a table of measured steps"
        )
    model = step or busiest_model(window)
    everything = {pod: past.models[model].loads for pod, past in window.pods.items()}
    newest = _of_newest_template({pod: own for pod, own in everything.items() if own}, templates, window.sample_s)
    chosen, notes = at_usual_speed(newest, window.sample_s, batching)
    if others := sum(map(bool, everything.values())) - len(newest):
        notes.insert(0, f"Left out {format_count(others, 'pod')} of other rollouts, which may have run another model.")
    levels = read_levels(chosen, window.sample_s)
    shape, batches_model = levels.fit(batching)
    served = [load for own in chosen.values() for load in own if has_served(load)]
    if (batches := sum(load.batches for load in served)) < _FEWEST_BATCHES_A_POINT:
        raise WindowError(
            f"{model!r} ran {batches:.0f} batches in that time, and a profile needs {_FEWEST_BATCHES_A_POINT}; "
            f"give a longer --since, or send it some load. {' '.join(notes)}".strip()
        )
    bands = _bands(served, shape)
    notes += _caveats(window, model, bands, shape, batching, served)
    if bands[-1].batch < _LEAST_SPAN * bands[0].batch:
        bands = [_band(served, shape)]
    points = [
        Point(batch_size=round(min(band.batch, _LARGEST_BATCH), 2), latency_s=min(band.time_s, _LONGEST_S))
        for band in bands
    ]
    # One instance is what is assumed anyway, and light load does not show a second.
    instances = batching.instances or (shape.instances if shape.instances > 1 else None)
    limit = shape.max_batch and min(shape.max_batch, _LARGEST_BATCH)
    fitted = fit_profile(
        points,
        source=source,
        notes=notes,
        under_load=True,
        gap_s=min(levels.gap_s(batches_model), _LONGEST_S) or None if batches_model else None,
        model=model,
        batching=batching.model_copy(update={"max_batch_size": limit, "instances": instances}),
        breakdowns=_breakdowns(window, chosen, bands),
    )
    # The fit's own caveat for one size would say the same again.
    return fitted.model_copy(update={"notes": tuple(notes)}) if len(points) == 1 else fitted


def _of_newest_template(loads: Loads, templates: Mapping[str, str], sample_s: float) -> Loads:
    """The template that most pods had at the end, so that a canary does not stand for the fleet."""
    lately_s = max((own[-1].end_s for own in loads.values()), default=0) - 3 * sample_s
    last = sorted((pod for pod in loads if loads[pod][-1].end_s >= lately_s), key=lambda pod: -loads[pod][0].start_s)
    template = mode([templates.get(pod, "") for pod in last] or [""])
    return {pod: own for pod, own in loads.items() if templates.get(pod, "") == template}


def _band(loads: list[PodLoad], shape: Shape) -> _Band:
    total = total_of(loads)
    batch = sum(load.requests * shape.own_batch(load) for load in loads) / total.requests
    return _Band(loads, batch, total.mean_compute_s)


def _bands(served: Sequence[PodLoad], shape: Shape) -> list[_Band]:
    """By load and not by batch size: a batch that is slow by chance makes the next larger, which would add to alpha."""
    by_load: defaultdict[int, list[PodLoad]] = defaultdict(list)
    for load in served:
        by_load[round(math.log(max(1e-3, load.arrivals_per_s * load.items / load.requests), LOAD_RATIO))].append(load)
    # A few odd samples at either end must not make a point that weighs as much as the others.
    enough = max(_FEWEST_BATCHES_A_POINT, min(1000.0, 0.02 * sum(load.batches for load in served)))
    bands: list[_Band] = []
    waiting: list[PodLoad] = []
    for _, loads in sorted(by_load.items()):
        waiting += loads
        if sum(load.batches for load in waiting) >= enough:
            bands.append(_band(waiting, shape))
            waiting = []
    if waiting:
        bands.append(_band(bands.pop().loads + waiting, shape))
    groups: list[list[_Band]] = []
    for band in sorted(bands, key=lambda band: band.batch):
        if not groups or band.batch >= _BATCH_RATIO * groups[-1][0].batch:
            groups.append([])
        groups[-1].append(band)
    return [_band([load for band in group for load in band.loads], shape) for group in groups]


def _caveats(
    window: Window, model: str, bands: list[_Band], shape: Shape, batching: Batching, served: Sequence[PodLoad]
) -> list[str]:
    notes = []
    if window.server.steps:
        notes.append(f"{window.server.model} is an ensemble. The batch times are those of its step {model}.")
    low, high = bands[0].batch, bands[-1].batch
    if high < _SAFE_SPAN * low and shape.max_batch != 1:
        sizes = f"stayed near {low:.1f}" if high < 1.05 * low else f"ranged only from {low:.1f} to {high:.1f}"
        worth = "so alpha is rough"
        if high < _LEAST_SPAN * low:
            worth = "too narrow a range to tell alpha from beta, so a larger batch is taken to gain nothing"
        notes.append(f"Batch sizes {sizes}, {worth}. Take in quiet and busy hours, or profile a live server.")
    if batching.max_batch_size is None:
        limit = "was never reached, so it is unknown" if shape.max_batch is None else f"seems to be {shape.max_batch}"
        notes.append(f"The batch limit {limit}; the model's config.pbtxt has it.")
    if batching.instances is None and shape.instances > 1:
        notes.append(f"The counters point to {shape.instances} instances of the model on a pod.")
    if fmean(load.other_busy_share for load in served) > 0.1 and not window.server.steps:
        notes.append("Other models also ran on these pods, and may have slowed this one.")
    return [*notes, "Counters give only means, so the spread of batch times is unknown."]


def _breakdowns(window: Window, chosen: Loads, bands: list[_Band]) -> tuple[Breakdown, ...]:
    """At the lightest load and at the heaviest."""
    found = []
    for band in bands[:1] + bands[1:][-1:]:
        own = set(map(id, band.loads))
        moments = {(pod, load.end_s) for pod, loads in chosen.items() for load in loads if id(load) in own}
        work: dict[str, list[Work]] = {model: [] for model in (window.server.model, *window.server.steps)}
        for pod in chosen:
            for model, past in window.pods[pod].models.items():
                work[model] += (each for each in past.work if (pod, each.load.end_s) in moments)
        entry = work.pop(window.server.model)
        total = total_of([each.load for each in entry])
        if total.duration_s:
            load, steps = f"{total.items_per_s:,.1f} items/s a pod", {name: mean_stages(work[name]) for name in work}
            found.append(Breakdown(load=load, stages=ensemble_stages(entry, work), steps=steps))
    return tuple(found)


def mean_stages(work: Sequence[Work]) -> Stages:
    total = total_of([each.load for each in work])
    if total.requests <= 0:
        return Stages()
    parts = [(each.load.requests, *each.input_output_s) for each in work if each.input_output_s]
    input_s = output_s = None
    if len(parts) == len(work):
        input_s, output_s = (sum(part[0] * part[index] for part in parts) / total.requests for index in (1, 2))
    compute_s = total.mean_compute_s - (input_s or 0.0) - (output_s or 0.0)
    return _stages(total.mean_queue_s, input_s, compute_s, output_s, total.overhead_s / total.requests)


def ensemble_stages(entry: Sequence[Work], steps: Mapping[str, Sequence[Work]]) -> Stages:
    """An ensemble's own counters have its steps' compute, but leave their waiting in the rest."""
    own, requests = mean_stages(entry), sum(each.load.requests for each in entry)
    if own.queue_s is None or own.rest_s is None:
        return own
    waited_s = sum(each.load.requests * each.load.mean_queue_s for work in steps.values() for each in work)
    # Steps that run side by side wait at the same time.
    queue_s = min(own.rest_s, waited_s / requests)
    return _stages(own.queue_s + queue_s, own.input_s, own.compute_s, own.output_s, own.rest_s - queue_s)


def _stages(*times_s: float | None) -> Stages:
    tidy = (None if time_s is None else round(min(_LONGEST_S, max(0.0, time_s)), 7) for time_s in times_s)
    return Stages(**dict(zip(Stages.model_fields, tidy, strict=True)))
