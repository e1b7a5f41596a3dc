"""What a policy has learned, and how certain it is, in words."""

from warmline.api.duration import format_duration
from warmline.api.status import ActivatorStatus, CapacityStatus, ColdStartStatus, ObjectiveStatus, SloStatus
from warmline.core.explain import figure
from warmline.tools.explain.explanation import Explanation, seconds_of
from warmline.wording import format_count

Row = tuple[str, str]

_CAPACITY_SOURCES = {
    "Learned": "learned from live traffic",
    "Policy": "from spec.profile",
    "PreviousFit": "learned before a rollout, and adjusted to the speed of the new pods",
}
_START_SOURCES = {
    "Measured": "measured from {starts}",
    "MeasuredWithNewNode": "measured from {starts} that waited for a new node",
    "WithSpareNode": "with no wait for a node, since the budget has a spare one",
    "LowerBound": "or longer: a pod was deleted after that time, and was still not Ready",
    "Fixed": "set by spec.coldStart.fixed",
    "Guess": "from spec.coldStart.initial, until a start is measured",
    "Default": "assumed, until a start is measured",
}
# A range that is wider than this can cost replicas.
_WIDE_RANGE = 1.3


def learned_rows(told: Explanation) -> list[Row]:
    status = told.status
    if status.last_decision is None or status.desired_replicas is None:
        return []
    rows = _capacity_rows(told, status.capacity) if status.capacity else [("capacity", "not known yet")]
    return rows + _slo_rows(told) + ([("activator", _held_in_words(status.activator))] if status.activator else [])


def _capacity_rows(told: Explanation, capacity: CapacityStatus) -> list[Row]:
    text = f"{figure(capacity.items_per_second)} {told.unit} per replica, {_CAPACITY_SOURCES[capacity.source]}"
    if told.status.slo and told.status.slo.binding:
        text += f"; set by {told.status.slo.binding}"
    rows = [("capacity", text)]
    low, high = capacity.low_items_per_second, capacity.high_items_per_second
    if low is not None and high is not None and figure(low) != figure(high):
        text = f"between {figure(low)} and {figure(high)} {told.unit}"
        if high > _WIDE_RANGE * low and capacity.max_batch_size is None:
            text += " per replica; set spec.profile.maxBatchSize and instances to narrow this"
        rows.append(("range", text))
    if capacity.alpha and capacity.beta:
        limit = f"batch limit {capacity.max_batch_size}" if capacity.max_batch_size else "batch limit not reached yet"
        instances = format_count(capacity.instances or 1, "instance")
        rows.append(("speed", f"a batch takes {capacity.beta} plus {capacity.alpha} per item; {limit}; {instances}"))
    if capacity.prefill_tokens_per_second and capacity.decode_tokens_per_second:
        read, written = figure(capacity.prefill_tokens_per_second), figure(capacity.decode_tokens_per_second)
        rows.append(("speed", f"a replica can read {read} tokens/s, or write {written}"))
    return rows


def _slo_rows(told: Explanation) -> list[Row]:
    slo = told.status.slo
    if slo is None or told.spec is None:
        return []
    aim = told.spec.slo
    wanted = f"the target is {aim.percentile:g}%"
    if told.policy_age_s >= aim.window_s:
        wanted += f" over {format_duration(aim.window_s)}"
    if slo.objectives:
        return [("SLO", wanted), *(("", f"{each.name}: {_attained(each, each.target)}") for each in slo.objectives)]
    return [("SLO", f"{_attained(slo, format_duration(aim.longest_s))}; {wanted}")]


def _attained(slo: SloStatus | ObjectiveStatus, target: str) -> str:
    if slo.attainment_percent is None:
        return "no request has been measured yet"
    least, most = slo.low_attainment_percent, slo.high_attainment_percent
    bounds = f" (between {least:g}% and {most:g}%)" if least is not None and most is not None and least != most else ""
    how = "estimated" if slo.estimated else "measured"
    return f"{slo.attainment_percent:g}% of requests within {target}, {how}{bounds}"


def cold_start_rows(told: Explanation, start: ColdStartStatus) -> list[Row]:
    source = _START_SOURCES[start.source].format(starts=format_count(start.samples, "start"))
    rows = [("total", f"{start.duration}, {source}")]
    if start.follower_delay:
        rows.append(("follower", f"{start.follower_delay} more, until the HPA or KEDA follows a new count"))
    if start.stages is None:
        return rows
    stages = {"node": start.stages.node, "image": start.stages.image, "model load": start.stages.model_load}
    longest = max(stages, key=lambda name: seconds_of(stages[name]) or 0.0)
    if not seconds_of(stages[longest]):
        return rows
    return [*rows, *stages.items(), ("if faster", _saving(told, start, longest))]


def _saving(told: Explanation, start: ColdStartStatus, stage: str) -> str:
    halving = f"halving the {stage} time"
    replicas, gpus = start.halving_saves_replicas, told.status.gpus
    if replicas is None:
        return f"too early to say what {halving} would save"
    basis = f"a rough estimate from the last {start.demand_history} of load"
    if replicas == 0:
        at_zero = " besides the wait at each wake" if told.spec and told.spec.min_warm_replicas == 0 else ""
        return f"{halving} would save little or nothing{at_zero}; {basis}"
    # The estimate has been off by over half a replica, so a fraction would promise too much.
    size = "less than one replica" if replicas < 1 else f"about {format_count(round(replicas), 'replica')}"
    each = f" (one costs {24 * gpus.per_replica:g} GPU-hours a day)" if gpus and gpus.per_replica else ""
    return f"{halving} might save {size}{each}; {basis}"


def _held_in_words(held: ActivatorStatus) -> str:
    parts = [f"{format_count(held.held_connections, 'connection')} held now", f"{held.passed_on:,} passed on"]
    if held.mean_wait and held.longest_wait:
        parts[-1] += f" after a mean wait of {held.mean_wait} (longest {held.longest_wait})"
    parts += [f"{held.refused:,} refused", f"{held.abandoned:,} closed by the client"]
    return f"{', '.join(parts)}; these waits do not count against the SLO"
