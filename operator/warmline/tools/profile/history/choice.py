"""The samples that show the model as it runs today: not an earlier rollout's, a slow spell's or a sick pod's."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from warmline.core.observation import PodLoad
from warmline.servers.reading.server import list_names
from warmline.tools.profile.history.pace import MAX_SLOWDOWN, Pace, against_siblings, compare, measure_pace
from warmline.tools.profile.history.shape import Loads, Shape
from warmline.wording import format_minute

_MOST_PERIODS, _FEWEST_SAMPLES_A_PERIOD = 24, 20
_SPEED_CHANGE = 1.12


@dataclass(frozen=True, slots=True)
class Choice:
    loads: Loads
    notes: tuple[str, ...]


def of_newest_template(loads: Loads, templates: Mapping[str, str], sample_s: float) -> Choice:
    """The template that most pods had at the end, so that a canary does not stand for the fleet."""
    ends_s = {pod: own[-1].end_s for pod, own in loads.items() if own}
    if not ends_s:
        return Choice(loads, ())
    lately_s = max(ends_s.values()) - 3 * sample_s
    last = sorted((pod for pod in ends_s if ends_s[pod] >= lately_s), key=lambda pod: -loads[pod][0].start_s)
    template = Counter(templates.get(pod, "") for pod in last).most_common(1)[0][0]
    kept = {pod: loads[pod] for pod in ends_s if templates.get(pod, "") == template}
    others = len(ends_s) - len(kept)
    note = f"Left out {others} pod{'s' * (others > 1)} of other rollouts, which may have run another model or image."
    return Choice(kept, (note,) if others else ())


def at_usual_speed(loads: Loads, shape: Shape) -> Choice:
    periods, sick = _periods(loads), set()
    for period in periods:
        paces = {pod: pace for pod, own in period.items() if (pace := measure_pace(own, shape))}
        for pod, slowdown in against_siblings(paces).items():
            if slowdown.least > MAX_SLOWDOWN:
                sick.add(pod)
    # A pod is left out for good, since it falls ill and recovers within periods. But all may have had their turn.
    if len(sick) == len(loads):
        sick.clear()
    periods = [{pod: own for pod, own in period.items() if pod not in sick} for period in periods]
    notes = [f"Left out as slower than their siblings: {list_names(sick)}."] if sick else []
    odd = _odd_periods([measure_pace([load for own in period.values() for load in own], shape) for period in periods])
    if odd_ends_s := [own[-1].end_s for index in odd for own in periods[index].values()]:
        when = f"{format_minute(max(odd_ends_s))} UTC"
        notes.append(
            f"Left out {len(odd) / len(periods):.0%} of the time, up to {when}, "
            "when the whole fleet ran at another speed than it does at the end."
        )
    kept: defaultdict[str, list[PodLoad]] = defaultdict(list)
    for index, period in enumerate(periods):
        for pod, own in period.items():
            kept[pod] += own if index not in odd else ()
    return Choice(kept, tuple(notes))


def _periods(loads: Loads) -> list[dict[str, list[PodLoad]]]:
    """In order, each with as many samples."""
    samples = sorted(((load, pod) for pod, own in loads.items() for load in own), key=lambda each: each[0].end_s)
    longest = max(map(len, loads.values()), default=0)
    count = max(1, min(_MOST_PERIODS, longest // _FEWEST_SAMPLES_A_PERIOD))
    periods: list[dict[str, list[PodLoad]]] = [{} for _ in range(count)]
    for index, (load, pod) in enumerate(samples):
        periods[index * count // len(samples)].setdefault(pod, []).append(load)
    return periods


def _odd_periods(paces: list[Pace | None]) -> set[int]:
    """Goes back in time, holding each period against the later one whose batches are most like its own."""
    usual: list[Pace] = []
    odd: set[int] = set()
    is_odd = False
    for index, pace in reversed(list(enumerate(paces))):
        if pace is not None and usual:
            batch = pace.line.batch
            slowdown = compare(pace, min(usual, key=lambda other: abs(math.log(other.line.batch / batch))))
            is_like = slowdown.least > 1 / _SPEED_CHANGE and slowdown.most < _SPEED_CHANGE
            # One that cannot be told goes with the period after it.
            is_odd = slowdown.least > _SPEED_CHANGE or slowdown.most < 1 / _SPEED_CHANGE or (is_odd and not is_like)
        if is_odd:
            odd.add(index)
        elif pace is not None:
            usual.append(pace)
    # The change itself fell within a neighbour. The last period stays, as all were judged by it.
    return odd | {near for index in odd for near in (index - 1, index + 1) if 0 <= near < len(paces) - 1}
