"""A language model's parts of the status, and its findings."""

from warmline.api.duration import format_duration
from warmline.api.status import ObjectiveStatus
from warmline.controller.outcome import Finding
from warmline.core.token_report import TokenReport
from warmline.wording import significant


def percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 3)


def objectives(tokens: TokenReport) -> tuple[ObjectiveStatus, ...]:
    return tuple(
        ObjectiveStatus(
            name=each.name,
            target=format_duration(each.target_s),
            attainment_percent=percent(each.share),
            low_attainment_percent=percent(each.least_share),
            high_attainment_percent=percent(each.most_share),
            estimated=None if each.share is None else each.is_estimate,
            capacity_items_per_second=significant(each.replica_items_per_s),
        )
        for each in tokens.objectives
    )


def objectives_attainable(tokens: TokenReport) -> Finding | None:
    """None if every objective is measured and can be met."""
    if missed := [each for each in tokens.objectives if not each.is_attainable]:
        targets = " or ".join(f"slo.{each.name} of {format_duration(each.target_s)}" for each in missed)
        message = (
            f"even a lightly loaded replica misses {targets} for these requests, so more replicas cannot fix it. "
            "Raise the target, shorten the requests, or give each replica more or faster GPUs"
        )
        return Finding("False", "ModelTooSlow", message)
    if unmeasured := _unmeasured(tokens):
        return Finding(
            "Unknown",
            "ObjectiveNotMeasured",
            f"the server has no metric for {unmeasured}, so Warmline cannot tell whether it can be met",
        )
    return None


def unmeasured_objectives(tokens: TokenReport) -> Finding | None:
    if unmeasured := _unmeasured(tokens):
        message = (
            f"the server has no metric for {unmeasured}, so Warmline scales without it. Turn on the server's latency "
            "histograms and keep them in Prometheus, or set an SLO on a time that the server reports"
        )
        return Finding("False", "ObjectiveNotMeasured", message)
    return None


def _unmeasured(tokens: TokenReport) -> str:
    return " or ".join(f"slo.{each.name}" for each in tokens.objectives if not each.is_measured)
