"""Runs every check of a fleet."""

from collections.abc import Mapping
from dataclasses import dataclass

from warmline.prometheus.window.gpus import GpuWindow
from warmline.tools.validate.check import Check, Verdict
from warmline.tools.validate.fleet.balance import Share, check_balance, measure_shares
from warmline.tools.validate.fleet.evidence import Evidence, Member
from warmline.tools.validate.fleet.gpus import GpuRecord, check_gpu_records, describe, read_records
from warmline.tools.validate.fleet.presence import check_failures, check_replicas
from warmline.tools.validate.fleet.speed import Speeds, measure_speeds
from warmline.tools.validate.fleet.speed_checks import (
    Delivery,
    check_delivery,
    check_siblings,
    check_throughput,
    measure_delivery,
)
from warmline.tools.validate.fleet.stages import check_stages

_OF_SPEED = ("throughput", "siblings")


@dataclass(frozen=True, slots=True)
class Judgement:
    evidence: Evidence
    speeds: Speeds
    delivery: Delivery | None
    shares: Mapping[str, Share]
    gpus: Mapping[str, GpuRecord]
    checks: list[Check]

    @property
    def sound(self) -> list[Member]:
        """The measured replicas with no fault in their speed or their GPUs. One that is only overloaded is sound."""
        ill = {each.subject for each in self.checks if each.verdict is Verdict.FAULT and each.name in _OF_SPEED}
        return [each for each in self.evidence.measured if each.name not in ill and not self.gpus[each.name].fault]


def judge(evidence: Evidence, gpus: GpuWindow, namespace: str) -> Judgement:
    speeds, shares = measure_speeds(evidence), measure_shares(evidence)
    delivery, records = measure_delivery(evidence, speeds), read_records(evidence, gpus, namespace)
    gpu_faults = {name: describe(record.fault, name) for name, record in records.items() if record.fault}
    of_speed = [*check_throughput(evidence, speeds, gpu_faults), *check_siblings(evidence, speeds, gpu_faults)]
    slow = {check.subject for check in of_speed if check.verdict is Verdict.FAULT}
    presence = check_replicas(evidence)
    checks = [
        *of_speed,
        *check_delivery(evidence, speeds, delivery),
        *check_stages(evidence, slow),
        *check_balance(evidence, shares, slow),
        *check_failures(evidence),
        *check_gpu_records(evidence, gpus, records),
    ]
    if not evidence.measured:
        # That a fleet with no work has no failures is no pass.
        presence = [check for check in presence if check.verdict is not Verdict.CONDITIONAL]
        checks = [check for check in checks if check.verdict is Verdict.FAULT]
    return Judgement(evidence, speeds, delivery, shares, records, [*presence, *checks])
