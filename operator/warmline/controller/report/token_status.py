"""A language model's parts of the status, and its findings."""

from typing import Literal

from warmline.api.duration import format_duration
from warmline.api.status import CapacityStatus, ObjectiveStatus
from warmline.controller.outcome import Finding
from warmline.core.token_report import TokenReport
from warmline.wording import significant


def percent(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 3)


def capacity_source(tokens: TokenReport) -> Literal["Learned", "PreviousFit"]:
    return "PreviousFit" if tokens.speed and tokens.speed.is_from_previous_template else "Learned"


def token_capacity(tokens: TokenReport, working_items_per_s: float | None) -> CapacityStatus | None:
    items_per_s, speed = significant(working_items_per_s or tokens.replica_items_per_s), tokens.speed
    if items_per_s is None:
        return None
    return CapacityStatus(
        items_per_second=items_per_s,
        source=capacity_source(tokens),
        prefill_tokens_per_second=significant(speed.prefill_tokens_per_s) if speed else None,
        decode_tokens_per_second=significant(speed.decode_tokens_per_s) if speed else None,
        least_time_per_output_token=format_duration(speed.least_token_gap_s)
        if speed and speed.least_token_gap_s
        else None,
    )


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
    """None until the model's speed is known."""
    if missed := [each for each in tokens.objectives if not each.is_attainable]:
        targets = " or ".join(f"slo.{each.name} of {format_duration(each.target_s)}" for each in missed)
        message = (
            f"even a lightly loaded replica does not hold {targets} for these requests, so no sensible count can; "
            "raise the target, shorten the requests, or give a replica more or faster GPUs"
        )
        return Finding("False", "ModelTooSlow", message)
    if tokens.replica_items_per_s is None:
        return None
    if unmeasured := _unmeasured(tokens):
        return Finding("Unknown", "ObjectiveNotMeasured", f"the server gives nothing to time {unmeasured} by")
    return Finding("True", "ModelFastEnough", "a replica can hold each time that the SLO names")


def unmeasured_objectives(tokens: TokenReport) -> Finding | None:
    if unmeasured := _unmeasured(tokens):
        message = (
            f"the server gives nothing to time {unmeasured} by, so the other signals decide; turn on its latency "
            "histograms and keep their series in Prometheus, or name a time that it does report"
        )
        return Finding("False", "ObjectiveNotMeasured", message)
    return None


def _unmeasured(tokens: TokenReport) -> str:
    return " or ".join(f"slo.{each.name}" for each in tokens.objectives if not each.is_measured)
