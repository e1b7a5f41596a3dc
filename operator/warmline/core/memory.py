"""The part of a policy's state that is small and slow to learn, and so is kept across restarts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warmline.core.attainment import ObjectiveLog
from warmline.core.capacity.evidence import Evidence
from warmline.core.capacity.learner import Learner
from warmline.core.capacity.speeds import Group, Speeds
from warmline.core.cold_start import Start, StartLog
from warmline.core.decide import State
from warmline.core.demand import Burstiness
from warmline.core.limits.idle import IdleState
from warmline.core.limits.state import LimitState
from warmline.core.observation import Pod
from warmline.core.shape import Shape


@dataclass(frozen=True, slots=True)
class Memory:
    evidence: Evidence
    shape: Shape | None
    # The slowness of the typical pod, and the pods grouped by speed.
    slowness: float
    groups: tuple[Group, ...]
    burstiness: Burstiness
    attainment: tuple[ObjectiveLog, ...]
    starts: tuple[Start, ...]
    # Pods that were Ready by then have been counted.
    starts_until_s: float | None
    # Set while Warmline itself has scaled the target to zero. It is None if someone else did.
    asleep_at_s: float | None


def remember(state: State) -> Memory:
    learner = state.learner
    return Memory(
        evidence=learner.evidence,
        shape=learner.shape,
        slowness=learner.speeds.usual,
        groups=learner.speeds.groups,
        burstiness=state.burstiness,
        attainment=state.attainment,
        starts=state.starts.starts,
        starts_until_s=state.starts.updated_at_s,
        asleep_at_s=state.limits.sleep.asleep_at_s,
    )


def resume(state: State, memory: Memory, pods: Sequence[Pod]) -> State:
    until_s = memory.starts_until_s
    counted = frozenset(
        pod.uid
        for pod in pods
        if pod.start.ready_s is not None and until_s is not None and pod.start.ready_s <= until_s
    )
    return replace(
        restart_limits(state, memory.asleep_at_s),
        # `updated_at_s` is left unset: a pod that started during the restart may since have turned unready and Ready
        # again, and its Ready time would then overstate its start.
        starts=StartLog(memory.starts, recorded=counted),
        learner=Learner(memory.evidence, Speeds(memory.slowness, groups=memory.groups), memory.shape),
        burstiness=memory.burstiness,
        attainment=memory.attainment,
    )


def restart_limits(state: State, asleep_at_s: float | None = None) -> State:
    """For an operator that has not been setting the count: scale-downs wait until it has seen a lead time."""
    return replace(state, limits=LimitState(sleep=IdleState(asleep_at_s=asleep_at_s)))
