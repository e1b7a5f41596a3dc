"""Fits a profile to a window of a fleet's counters."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from warmline.core.observation import PodLoad
from warmline.prometheus.window.read import Window
from warmline.prometheus.window.survey import WindowError
from warmline.prometheus.window.totals import total_of
from warmline.prometheus.window.work import Work
from warmline.tools.profile.fit import fit_profile
from warmline.tools.profile.format import Batching, BatchProfile, Breakdown, Point
from warmline.tools.profile.history.choice import at_usual_speed, of_newest_template
from warmline.tools.profile.history.shape import LOAD_RATIO, Loads, Shape, has_served, read_levels, read_shape
from warmline.tools.profile.history.stages import breakdown_of

_FEWEST_BATCHES_A_POINT = 100
_BATCH_RATIO = 1.15
# The largest batch over the smallest. Below the first no slope is given, and below the second it is doubted.
_LEAST_SPAN, SAFE_SPAN = 1.5, 3.0
_LARGEST_BATCH, _LONGEST_S = 65_536, 86_400


class _Band(NamedTuple):
    """Samples at much the same load."""

    loads: list[PodLoad]
    batch: float
    time_s: float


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
    newest = of_newest_template(everything, templates, window.sample_s)
    chosen = at_usual_speed(newest.loads, read_shape(newest.loads, window.sample_s, batching))
    levels = read_levels(chosen.loads, window.sample_s)
    shape, batches_model = levels.fit(batching)
    served = [load for own in chosen.loads.values() for load in own if has_served(load)]
    notes = [*newest.notes, *chosen.notes]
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
        breakdowns=_breakdowns(window, chosen.loads, bands),
    )
    # The fit's own caveat for one size would say the same again.
    return fitted.model_copy(update={"notes": tuple(notes)}) if len(points) == 1 else fitted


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
    if window.share_read < 0.99:
        notes.append(f"Read {window.share_read:.0%} of the time, in slices that are spread over it.")
    low, high = bands[0].batch, bands[-1].batch
    if high < SAFE_SPAN * low and shape.max_batch != 1:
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
    if shape.requests_per_burst > 1:
        notes.append(f"Requests came in bursts of about {shape.requests_per_burst:.0f}, which makes the fit less sure.")
    other_share = sum(load.other_busy_share for load in served) / len(served)
    if other_share > 0.1 and not window.server.steps:
        notes.append(
            f"Other models ran on these pods for {min(1.0, other_share):.0%} of the time, and may have slowed it."
        )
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
            found.append(breakdown_of(f"{total.items_per_s:,.1f} items/s a pod", entry, work))
    return tuple(found)
