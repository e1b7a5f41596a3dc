"""What a backtest's reader should know of the history, and of what the replay leaves out."""

from collections.abc import Iterator

import numpy as np

from warmline.api.duration import format_duration
from warmline.api.spec import Mode, Spec
from warmline.kube.follower import FOLLOWER_DELAY_S
from warmline.tools.backtest.backtest import Backtest
from warmline.tools.backtest.history import Basis
from warmline.tools.window import spell_length
from warmline.wording import format_count, format_number, listed

_DAY_S = 86_400


def spell_span(length_s: float) -> str:
    for unit, unit_s in (("days", _DAY_S), ("hours", 3600), ("minutes", 60)):
        if length_s >= 2 * unit_s:
            return f"{float(f'{length_s / unit_s:.2g}'):g} {unit}"
    return f"{length_s:.0f} seconds"


def notes_on(backtest: Backtest, basis: Basis) -> list[str]:
    record, spec = backtest.setup.record, backtest.setup.spec
    notes, is_uncounted = [], bool(np.isnan(record.replicas).all())
    if record.length_s + 4 * record.step_s < 0.98 * basis.flags.since_s:
        has_ended = basis.end_s - record.start_s - record.length_s > max(600, 0.01 * basis.flags.since_s)
        why = "they have had no series since" if has_ended else "the workload is newer, or Prometheus keeps no more"
        notes.append(
            f"The pods' series cover {spell_span(record.length_s)} of the {spell_length(basis.flags.since_s)} "
            f"asked for: {why}."
        )
    if gaps := int((np.diff(record.is_known.astype(int)) < 0).sum()):
        notes.append(
            f"The history has {format_count(gaps, 'gap')} with no series, of "
            f"{format_duration((~record.is_known).sum() * record.step_s)} in all. The replay holds the last load "
            "through a gap, and neither side counts its GPU-hours or requests."
            + " If the workload was at zero replicas then, the saving is too high."
            * is_uncounted
        )
    if record.restarts:
        notes.append(
            f"Counters began again {format_count(record.restarts, 'time')}, as on a restart. That is allowed for."
        )
    templates = backtest.setup.templates
    if canaries := templates.lives().keys() - set(templates.main()):
        notes.append(
            f"Some templates never had most of the pods, as with a canary: {listed(sorted(canaries))}. They count for "
            "what ran, and are left out of Warmline's replay."
        )
    if is_uncounted and any(life.first for life in record.lives):
        notes.append("Without kube-state-metrics, a pod that ran is paid for from one cold start before it served.")
    unserving = float(np.nansum(np.maximum(0, record.replicas - backtest.recorded.replicas)))
    if unserving > 0.02 * np.nansum(backtest.recorded.replicas):
        notes.append(
            f"kube-state-metrics counts {format_number(unserving * record.step_s / 3600)} more hours of pods that had "
            "no series: pending, crashing or not scraped. They are left out, with any requests that they served."
        )
    failed = float((record.failures_per_s * record.is_known).sum() * record.step_s / record.requests.sum())
    if failed > 0.1 * spec.slo.miss_budget:
        notes.append(
            f"{failed:.2%} of the real requests failed, and count as misses. In the replay, only waiting fails a "
            "request, so Warmline's attainment is too high if they had another cause."
        )
    at_most = max(float(np.mean(each.replicas >= spec.max_replicas - 0.01)) for each in backtest.warmline)
    if at_most > 0.01 and spec.max_replicas > spec.min_warm_replicas:
        notes.append(f"Warmline was at maxReplicas, {spec.max_replicas:,}, for {at_most:.0%} of the time.")
    if backtest.setup.replicas.ends[-1].capacity_requests_per_s == 0:
        notes.append("Even an idle replica misses the SLO, so no count of replicas can hold it.")
    return [*notes, *_not_replayed(spec), *backtest.setup.replicas.notes, *basis.notes]


def _not_replayed(spec: Spec) -> Iterator[str]:
    if spec.mode is Mode.PUBLISH:
        yield (
            f"In Publish, each start is replayed {format_duration(FOLLOWER_DELAY_S)} longer, for the follower's delay. "
            "The extra replicas of steps within an HPA's tolerance are left out."
        )
    if spec.uses_activator and not spec.min_warm_replicas:
        yield (
            "The replay has no activator. It wakes by a gateway's counter, which is slower, and requests at zero "
            "count against attainment."
        )
